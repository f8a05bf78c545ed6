/* SPDX-License-Identifier: MIT */
/*
 * Spreads the stages of a replay (see replay/sample.h) over threads, with bounded queues between:
 *
 *     read (serial) -> unwind -> history (serial) -> format -> emit (serial)
 *
 * The format stage finds the locations and renders text, and the emit stage writes or adds up. The
 * serial stages see the samples in order, so the output does not depend on the number of threads.
 *
 * Every thread can do every stage. But a stage's tables should stay in one CPU's cache, and each
 * thread that unwinds has to fill a worker's caches first. So unwinding is the last choice of the
 * first thread, and the first choice of the others.
 */
#include "cli/pipeline.h"

#include <pthread.h>
#include <stdlib.h>

#include "cli/clock.h"
#include "cli/frames/frame_filter.h"
#include "cli/open.h"
#include "cli/progress.h"
#include "cli/resources.h"
#include "replay/history_stage.h"
#include "replay/read_stage.h"
#include "replay/unwind_stage.h"
#include "replay/waits/wait_stage.h"

/* A queue holds this many batches more than there are threads. */
#define QUEUED_BEYOND_THREADS 4
#define MAX_QUEUED_FRAMES (((size_t)16 << 20) / sizeof(struct unwcore_frame))
/* About how long a worker takes to fill its caches for a large program. */
#define WARM_UP_NANOSECONDS 100000000
#define WARM_UP_NANOSECONDS_WITH_SKEW 250000000
#define MAX_THREADS 64

/* An output batch on its way through the last two stages. */
struct queued_output {
	struct queued_output *next;
	struct uwc_output_batch batch;
	struct uwc_text text;
	bool is_formatted;
};

struct pipeline {
	struct command_run *run;
	size_t queue_limit;
	struct pipeline_thread *threads;
	/* Each of these belongs to the thread that is in its stage. */
	struct uwc_read_stage read;
	struct uwc_history_stage history;
	struct uwc_wait_stage waits; /* under a weight of time, it runs the history stage */

	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t changed;
	size_t wanted_threads, started_threads;
	bool is_reading, is_pushing, is_emitting;
	bool has_read_all, has_pushed_all;

	struct uwc_batch_queue batches;
	size_t unpushed_count; /* of the batches from batches.unpushed on */
	size_t unpushed_frames;
	struct uwc_unwind_batch
		*waiting;     /* the first that no thread has begun to unwind, or NULL */
	size_t waiting_count; /* from that one on */

	struct queued_output *oldest_output, *newest_output, *spare_outputs;
	struct queued_output *unformatted; /* the first that no thread has taken, or NULL */
	size_t output_count;
};

struct pipeline_thread {
	struct pipeline *pipeline;
	pthread_t id;
	struct uwc_unwind_stage *unwind;
	struct uwc_location_finder finder;
	int64_t waited; /* nanoseconds */
};

static pthread_mutex_t monitor_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t monitor_changed = PTHREAD_COND_INITIALIZER;

void pipeline_monitor(enum uwc_monitor_action action)
{
	if (action == UWC_MONITOR_ENTER)
		pthread_mutex_lock(&monitor_lock);
	else if (action == UWC_MONITOR_LEAVE)
		pthread_mutex_unlock(&monitor_lock);
	else if (action == UWC_MONITOR_WAIT)
		pthread_cond_wait(&monitor_changed, &monitor_lock);
	else
		pthread_cond_broadcast(&monitor_changed);
}

static bool can_emit(const struct pipeline *pipeline)
{
	return !pipeline->is_emitting && pipeline->oldest_output &&
	       pipeline->oldest_output->is_formatted;
}

static bool can_push(const struct pipeline *pipeline)
{
	const struct uwc_unwind_batch *next = pipeline->batches.unpushed;

	return !pipeline->is_pushing && !pipeline->has_pushed_all &&
	       pipeline->output_count < pipeline->queue_limit &&
	       (next ? next->is_unwound : pipeline->has_read_all && !pipeline->is_reading);
}

static bool can_read(const struct pipeline *pipeline)
{
	return !pipeline->is_reading && !pipeline->has_read_all &&
	       pipeline->waiting_count < pipeline->started_threads &&
	       pipeline->unpushed_count < pipeline->queue_limit &&
	       pipeline->unpushed_frames < MAX_QUEUED_FRAMES;
}

/* Whether some batch that has been read is ready for its next stage. */
static bool has_ready_batch(const struct pipeline *pipeline)
{
	return can_emit(pipeline) || pipeline->unformatted || can_push(pipeline) ||
	       pipeline->waiting;
}

/* Unlocks in order to work on a stage, and wakes another thread if there is more to do. */
static void unlock(struct pipeline *pipeline)
{
	bool wakes = has_ready_batch(pipeline) || can_read(pipeline);

	pthread_mutex_unlock(&pipeline->lock);
	if (wakes)
		pthread_cond_signal(&pipeline->changed);
}

static void *work(void *argument);

/* musl's default stack is smaller than the library needs, and glibc's follows `ulimit -s`. */
static bool start_thread(struct pipeline_thread *thread)
{
	const size_t stack_bytes = 2 << 20;
	pthread_attr_t attributes;

	if (pthread_attr_init(&attributes))
		return false;

	bool has_started = !pthread_attr_setstacksize(&attributes, stack_bytes) &&
			   !pthread_create(&thread->id, &attributes, work, thread);

	pthread_attr_destroy(&attributes);
	return has_started;
}

/* A recording of one batch needs no other thread. If the system grants fewer, those do it all. */
static void start_threads(struct pipeline *pipeline, const struct uwc_unwind_batch *batch)
{
	if (batch->bytes_total && batch->bytes_read >= batch->bytes_total && !batch->first_number)
		return;
	for (; pipeline->started_threads < pipeline->wanted_threads; pipeline->started_threads++) {
		struct pipeline_thread *thread = &pipeline->threads[pipeline->started_threads];

		thread->pipeline = pipeline;
		if (!start_thread(thread))
			break;
	}
	pipeline->wanted_threads = pipeline->started_threads;
}

/* The function of each stage is called with the lock, and drops it while it works. */
static void read_batch(struct pipeline *pipeline)
{
	struct uwc_unwind_batch *batch = uwc_batch_queue_take_spare(&pipeline->batches);

	must_allocate(batch);
	pipeline->is_reading = true;
	unlock(pipeline);
	bool has_samples = must_decode(uwc_read_stage_next(&pipeline->read, batch));

	pthread_mutex_lock(&pipeline->lock);
	pipeline->is_reading = false;
	if (!has_samples) {
		pipeline->has_read_all = true;
		uwc_batch_queue_give_back(&pipeline->batches, batch);
		return;
	}
	uwc_batch_queue_append(&pipeline->batches, batch);
	pipeline->unpushed_count++;
	if (!pipeline->waiting_count++)
		pipeline->waiting = batch;
	start_threads(pipeline, batch);
}

static void unwind(struct pipeline *pipeline, struct pipeline_thread *thread)
{
	struct uwc_unwind_batch *batch = pipeline->waiting;

	pipeline->waiting = batch->next;
	pipeline->waiting_count--;
	unlock(pipeline);
	if (!thread->unwind)
		must(uwc_unwind_stage_new(pipeline->read.store, &pipeline->run->settings,
					  &thread->unwind));
	must_decode(uwc_unwind_stage_run(thread->unwind, batch));
	pthread_mutex_lock(&pipeline->lock);
	batch->is_unwound = true;
	pipeline->unpushed_frames += batch->frames.count;
}

static void recycle_output(struct pipeline *pipeline, struct queued_output *output)
{
	uwc_output_batch_reset(&output->batch);
	output->text.size = 0;
	output->is_formatted = false;
	output->next = pipeline->spare_outputs;
	pipeline->spare_outputs = output;
}

static void queue_output(struct pipeline *pipeline, struct queued_output *output)
{
	output->next = NULL;
	if (pipeline->output_count++)
		pipeline->newest_output->next = output;
	else
		pipeline->oldest_output = output;
	pipeline->newest_output = output;
	if (!pipeline->unformatted)
		pipeline->unformatted = output;
}

static bool finish_samples(struct pipeline *pipeline, struct uwc_unwind_batch *input,
			   struct uwc_output_batch *output)
{
	if (!pipeline->run->settings.weight)
		return must(uwc_history_stage_run(&pipeline->history, input, output));

	int result = uwc_wait_stage_run(&pipeline->waits, input, output);

	/* A recording that cannot be read to its end is reported as that. */
	if (result == UNWCORE_E_NOT_FOUND && (input || pipeline->read.reader_result >= 0))
		waiting_fail(pipeline->run);
	return result == UNWCORE_E_NOT_FOUND || must(result);
}

static void push_to_history(struct pipeline *pipeline)
{
	struct uwc_unwind_batch *batch = pipeline->batches.unpushed;
	struct queued_output *output =
		pipeline->spare_outputs ? pipeline->spare_outputs : allocate(1, sizeof(*output));

	pipeline->spare_outputs = output->next;
	pipeline->is_pushing = true;
	unlock(pipeline);
	bool is_done = finish_samples(pipeline, batch, &output->batch);

	pthread_mutex_lock(&pipeline->lock);
	pipeline->is_pushing = false;
	/* Even without timed samples, an output lets the batches before it retire. */
	if (output->batch.samples.count || pipeline->run->settings.weight)
		queue_output(pipeline, output);
	else
		recycle_output(pipeline, output);
	if (is_done && batch) {
		pipeline->batches.unpushed = batch->next;
		pipeline->unpushed_count--;
		pipeline->unpushed_frames -= batch->frames.count;
	} else if (is_done) {
		pipeline->has_pushed_all = true;
	}
}

static void format(struct pipeline *pipeline, struct pipeline_thread *thread)
{
	const struct format *format = pipeline->run->format;
	struct queued_output *output = pipeline->unformatted;
	struct uwc_output_batch *batch = &output->batch;

	pipeline->unformatted = output->next;
	unlock(pipeline);
	must(uwc_locations_find(&thread->finder, batch->samples.items, batch->samples.count,
				&batch->locations));
	if (pipeline->run->locations.describer.sift)
		filter_frames(&pipeline->run->options->filter, &thread->finder, batch);
	for (size_t i = 0; format->render && i < batch->samples.count; i++)
		if (batch->samples.items[i]->is_selected)
			format->render(pipeline->run->options, batch->samples.items[i],
				       &output->text);
	must_allocate(!output->text.out_of_memory);
	pthread_mutex_lock(&pipeline->lock);
	output->is_formatted = true;
}

static void collect(struct command_run *run, struct uwc_replay_sample *const *samples, size_t count)
{
	const struct format *format = run->format;

	if (format->profile)
		must(uwc_profile_add(&run->profile, samples, count));
	for (size_t i = 0; i < count; i++) {
		summary_add(&run->summary, samples[i]);
		filter_hints_add(&run->hints, &run->options->filter, samples[i]);
		if (format->collect && (samples[i]->is_selected || format->keeps_batches))
			format->collect(run, samples[i]);
	}
}

static void emit(struct pipeline *pipeline)
{
	struct queued_output *output = pipeline->oldest_output;
	const struct uwc_unwind_batch *oldest = pipeline->batches.oldest;
	uint64_t end = output->batch.end;
	struct command_run *run = pipeline->run;

	pipeline->is_emitting = true;
	unlock(pipeline);
	collect(run, output->batch.samples.items, output->batch.samples.count);
	output_write(&run->output, output->text.bytes, output->text.size);
	/* What comes through a pipe is written as it comes. */
	if (oldest && !oldest->bytes_total && run->format->render)
		output_flush(&run->output);
	if (oldest)
		progress_update(run->summary.seen, oldest->bytes_read, oldest->bytes_total);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->is_emitting = false;
	pipeline->oldest_output = output->next;
	pipeline->output_count--;
	recycle_output(pipeline, output);
	uwc_batch_queue_retire(&pipeline->batches, end);
	if (run->only_sample && end > *run->only_sample)
		pipeline->has_read_all = true;
}

/* The first thread joins in unwinding only once it has waited as long as its warm-up will take. */
static bool may_unwind(const struct pipeline *pipeline, const struct pipeline_thread *thread)
{
	return pipeline->started_threads == 1 ||
	       thread->waited > (pipeline->waiting->skids.count ? WARM_UP_NANOSECONDS_WITH_SKEW
								: WARM_UP_NANOSECONDS);
}

static void await_work(struct pipeline *pipeline, struct pipeline_thread *thread)
{
	int64_t start = monotonic_nanoseconds();

	if (pipeline->waiting)
		pthread_cond_signal(&pipeline->changed);
	pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	thread->waited += monotonic_nanoseconds() - start;
}

static void *work(void *argument)
{
	struct pipeline_thread *thread = argument;
	struct pipeline *pipeline = thread->pipeline;

	thread->finder.locations = &pipeline->run->locations;
	pthread_mutex_lock(&pipeline->lock);
	while (!pipeline->has_pushed_all || pipeline->oldest_output) {
		/*
		 * Reading a pipe can block, so a thread that is alone first passes on what it has.
		 */
		bool puts_off_reading = pipeline->started_threads == 1 && has_ready_batch(pipeline);

		if (pipeline->waiting && thread != pipeline->threads)
			unwind(pipeline, thread);
		else if (can_read(pipeline) && !puts_off_reading)
			read_batch(pipeline);
		else if (can_emit(pipeline))
			emit(pipeline);
		else if (pipeline->unformatted)
			format(pipeline, thread);
		else if (can_push(pipeline))
			push_to_history(pipeline);
		else if (pipeline->waiting && may_unwind(pipeline, thread))
			unwind(pipeline, thread);
		else
			await_work(pipeline, thread);
	}
	pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
	uwc_unwind_stage_free(thread->unwind);
	uwc_location_finder_free(&thread->finder);
	return NULL;
}

int pipeline_run(struct command_run *run, unwcore_store *store, unwcore_reader *reader)
{
	size_t wanted =
		UWC_MIN(UWC_MIN(run->options->jobs, memory_plan()->most_threads), MAX_THREADS);
	struct pipeline_thread threads[MAX_THREADS] = { 0 };
	struct pipeline pipeline = {
		.run = run,
		.queue_limit = wanted + QUEUED_BEYOND_THREADS,
		.threads = threads,
		.read = { &run->settings, reader, &run->events, .store = store },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.wanted_threads = wanted,
		.started_threads = 1,
	};

	must(uwc_history_stage_init(&pipeline.history, &run->settings));
	if (run->settings.weight)
		must(uwc_wait_stage_init(&pipeline.waits, &run->settings, &pipeline.history,
					 &run->events));
	threads[0].pipeline = &pipeline;
	work(&threads[0]);
	for (size_t i = 1; i < pipeline.started_threads; i++)
		pthread_join(threads[i].id, NULL);
	for (struct queued_output *output; (output = pipeline.spare_outputs); free(output)) {
		pipeline.spare_outputs = output->next;
		uwc_output_batch_free(&output->batch);
		uwc_text_free(&output->text);
	}
	uwc_batch_queue_free(&pipeline.batches);
	uwc_read_stage_free(&pipeline.read);
	uwc_wait_stage_free(&pipeline.waits);
	uwc_history_stage_free(&pipeline.history);
	summary_end_samples(run);
	return pipeline.read.reader_result;
}
