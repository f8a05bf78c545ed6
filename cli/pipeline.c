/* SPDX-License-Identifier: MIT */
/*
 * Schedules the stages:
 *
 *   read (serial) -> unwind -> history (serial) -> format -> emit (serial)
 *
 * Every thread can do every stage, but a stage's tables should stay in one CPU's cache, and each
 * thread that unwinds has to learn the code for itself. So unwinding is the last choice of the
 * first thread, and the first choice of the others. The serial stages see the samples in order,
 * which makes the output independent of the number of threads.
 */
#include "cli/pipeline.h"
#include "cli/job.h"
#include "cli/meters.h"
#include "cli/parcel.h"
#include "cli/progress.h"
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

/* The reader bounds the bytes of a job, and PARCEL_FRAMES those of a parcel. */
#define QUEUED_BEYOND_THREADS 4
/* About what a worker takes to learn a large program's code. Repair has more to learn. */
#define PATIENCE_NANOSECONDS 100000000
#define PATIENCE_NANOSECONDS_WITH_SKEW 250000000
#define MAX_THREADS 64
#define MAX_QUEUED_FRAMES (((size_t)16 << 20) / sizeof(struct unwcore_frame))

struct pipeline {
	struct run *run;
	unwcore_store *store;
	size_t queue_limit;
	struct thread *threads;

	/* Each of these belongs to the thread that is in its stage. */
	unwcore_reader *reader;
	struct event_map events;
	struct meters meters;
	uint64_t samples_read;
	struct window window;
	size_t pushed; /* samples of `pushing` that are in the window */

	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t changed;
	size_t wanted_threads, started_threads;
	unsigned sleepers;
	bool is_reading, is_pushing, is_emitting;
	bool has_read_all, has_pushed_all;
	int read_result;

	struct job *oldest_job, *newest_job, *spare_jobs;
	struct job *waiting; /* the first job that no thread has begun to unwind, or NULL */
	size_t waiting_jobs; /* from that one on */
	struct job *pushing; /* the first job that is not wholly in the window, or NULL */
	size_t queued_jobs;  /* from that one on */
	size_t queued_frames;
	struct parcel *oldest_parcel, *newest_parcel, *spare_parcels;
	struct parcel *unformatted; /* the first parcel that no thread has taken, or NULL */
	size_t queued_parcels;
};

struct thread {
	struct pipeline *pipeline;
	pthread_t id;
	struct unwinder *unwinder;
	struct site_finder *finder;
	int64_t waited; /* nanoseconds */
};

static bool can_emit(const struct pipeline *pipeline)
{
	return !pipeline->is_emitting && pipeline->oldest_parcel &&
	       pipeline->oldest_parcel->is_formatted;
}

static bool can_push(const struct pipeline *pipeline)
{
	return !pipeline->is_pushing && !pipeline->has_pushed_all &&
	       pipeline->queued_parcels < pipeline->queue_limit &&
	       (pipeline->pushing ? pipeline->pushing->is_unwound
				  : pipeline->has_read_all && !pipeline->is_reading);
}

static bool can_read(const struct pipeline *pipeline)
{
	return !pipeline->is_reading && !pipeline->has_read_all &&
	       pipeline->waiting_jobs < pipeline->started_threads &&
	       pipeline->queued_jobs < pipeline->queue_limit &&
	       pipeline->queued_frames < MAX_QUEUED_FRAMES;
}

/* Leaves the lock to work on a stage, and wakes another thread if there is more to do. */
static void leave(struct pipeline *pipeline)
{
	bool wakes = pipeline->sleepers &&
		     (can_emit(pipeline) || pipeline->unformatted || can_push(pipeline) ||
		      pipeline->waiting || can_read(pipeline));

	pthread_mutex_unlock(&pipeline->lock);
	if (wakes)
		pthread_cond_signal(&pipeline->changed);
}

static void enter(struct pipeline *pipeline)
{
	pthread_mutex_lock(&pipeline->lock);
}

/* Returns 1 with a batch that has samples, or the reader's last result. */
static int read_batch(struct pipeline *pipeline, struct job *job)
{
	struct run *run = pipeline->run;
	struct unwcore_reader_info info = { .size = sizeof(info) };
	int result;

	while ((result = unwcore_reader_next(pipeline->reader, &job->batch)) > 0 &&
	       !(job->count = unwcore_batch_count(job->batch)))
		unwcore_batch_free(job->batch);
	must(unwcore_reader_get_info(pipeline->reader, &info));
	events_update(&run->events, &run->options->filter, pipeline->reader, info.event_count,
		      &pipeline->events);
	if (result <= 0)
		return result;
	job->events = pipeline->events;
	job->first_number = pipeline->samples_read;
	job->bytes_read = info.bytes_read;
	job->bytes_total = info.bytes_total;
	pipeline->samples_read += job->count;
	if (!run->options->force_skew)
		meters_measure(&pipeline->meters, job);
	return result;
}

static void queue_job(struct pipeline *pipeline, struct job *job)
{
	job->next = NULL;
	if (pipeline->oldest_job)
		pipeline->newest_job->next = job;
	else
		pipeline->oldest_job = job;
	pipeline->newest_job = job;
	if (!pipeline->pushing)
		pipeline->pushing = job;
	pipeline->queued_jobs++;
	if (!pipeline->waiting)
		pipeline->waiting = job;
	pipeline->waiting_jobs++;
}

static void *work(void *argument);

/* A recording of one batch needs no other thread. Where the system grants fewer, they do it all. */
static void start_threads(struct pipeline *pipeline, const struct job *job)
{
	if (job->bytes_total && job->bytes_read >= job->bytes_total && !job->first_number)
		return;
	for (; pipeline->started_threads < pipeline->wanted_threads; pipeline->started_threads++) {
		struct thread *thread = &pipeline->threads[pipeline->started_threads];

		thread->pipeline = pipeline;
		if (pthread_create(&thread->id, NULL, work, thread))
			break;
	}
	pipeline->wanted_threads = pipeline->started_threads;
}

static void read_job(struct pipeline *pipeline)
{
	struct job *job = pipeline->spare_jobs ? pipeline->spare_jobs : allocate(1, sizeof(*job));

	pipeline->spare_jobs = job->next;
	pipeline->is_reading = true;
	leave(pipeline);
	int result = read_batch(pipeline, job);

	enter(pipeline);
	pipeline->is_reading = false;
	if (result <= 0) {
		pipeline->has_read_all = true;
		pipeline->read_result = result;
		job_free(job);
		return;
	}
	queue_job(pipeline, job);
	start_threads(pipeline, job);
}

static void unwind(struct pipeline *pipeline, struct thread *thread)
{
	const struct run *run = pipeline->run;
	struct job *job = pipeline->waiting;

	pipeline->waiting = job->next;
	pipeline->waiting_jobs--;
	leave(pipeline);
	if (!thread->unwinder)
		thread->unwinder = unwinder_new(run, pipeline->store);
	job_unwind(job, run, thread->unwinder);
	enter(pipeline);
	job->is_unwound = true;
	pipeline->queued_frames += job->frame_count;
}

/* Pushes the rest of a job, or with none empties the window. False if the parcel fills first. */
static bool fill_parcel(struct pipeline *pipeline, struct job *job, struct parcel *parcel)
{
	while (window_pop(&pipeline->window, !job, parcel)) {
		if (!job || pipeline->pushed == job->count)
			return true;
		if (pipeline->pushed + SAMPLES_AHEAD < job->count)
			fetch_frames(&job->samples[pipeline->pushed + SAMPLES_AHEAD]);
		window_push(&pipeline->window, &job->samples[pipeline->pushed++]);
	}
	return false;
}

static void queue_parcel(struct pipeline *pipeline, struct parcel *parcel)
{
	if (!parcel->count) {
		parcel->next = pipeline->spare_parcels;
		pipeline->spare_parcels = parcel;
		return;
	}
	parcel->next = NULL;
	if (pipeline->oldest_parcel)
		pipeline->newest_parcel->next = parcel;
	else
		pipeline->oldest_parcel = parcel;
	pipeline->newest_parcel = parcel;
	if (!pipeline->unformatted)
		pipeline->unformatted = parcel;
	pipeline->queued_parcels++;
}

static void push(struct pipeline *pipeline)
{
	struct job *job = pipeline->pushing;
	struct parcel *parcel =
		pipeline->spare_parcels ? pipeline->spare_parcels : allocate(1, sizeof(*parcel));

	pipeline->spare_parcels = parcel->next;
	pipeline->is_pushing = true;
	leave(pipeline);
	bool is_through = fill_parcel(pipeline, job, parcel);

	enter(pipeline);
	pipeline->is_pushing = false;
	queue_parcel(pipeline, parcel);
	if (is_through && job) {
		pipeline->pushing = job->next;
		pipeline->pushed = 0;
		pipeline->queued_jobs--;
		pipeline->queued_frames -= job->frame_count;
	} else if (is_through) {
		pipeline->has_pushed_all = true;
	}
}

static void format(struct pipeline *pipeline, struct thread *thread)
{
	struct parcel *parcel = pipeline->unformatted;

	pipeline->unformatted = parcel->next;
	leave(pipeline);
	if (!thread->finder)
		thread->finder = site_finder_new(pipeline->run->sites);
	parcel_format(parcel, pipeline->run, thread->finder);
	enter(pipeline);
	parcel->is_formatted = true;
}

/* Recycles the jobs whose samples all come before number `end`. */
static void retire_jobs(struct pipeline *pipeline, uint64_t end)
{
	for (struct job *job; (job = pipeline->oldest_job) && job != pipeline->pushing &&
			      job->first_number + job->count <= end;) {
		pipeline->oldest_job = job->next;
		job_reset(job, pipeline->run);
		job->next = pipeline->spare_jobs;
		pipeline->spare_jobs = job;
	}
}

static void emit(struct pipeline *pipeline)
{
	struct parcel *parcel = pipeline->oldest_parcel;
	const struct job *job = pipeline->oldest_job;
	uint64_t end = parcel->samples[parcel->count - 1]->number + 1;
	struct run *run = pipeline->run;

	pipeline->is_emitting = true;
	leave(pipeline);
	parcel_emit(parcel, run);
	/* What comes through a pipe is written as it comes. */
	if (!job->bytes_total && run->format->render)
		output_flush(&run->output);
	progress_update(run->summary.seen, job->bytes_read, job->bytes_total);
	enter(pipeline);
	pipeline->is_emitting = false;
	pipeline->oldest_parcel = parcel->next;
	pipeline->queued_parcels--;
	queue_parcel(pipeline, parcel);
	retire_jobs(pipeline, end);
	if (run->only_sample && end > *run->only_sample)
		pipeline->has_read_all = true;
}

/* Reading a pipe can block, so a thread that is alone first passes on what it has. */
static bool is_alone_with_work(const struct pipeline *pipeline)
{
	return pipeline->started_threads == 1 && (can_emit(pipeline) || pipeline->unformatted ||
						  can_push(pipeline) || pipeline->waiting);
}

/* The first thread joins in unwinding only once waiting has cost as much as learning will. */
static bool may_unwind(const struct pipeline *pipeline, const struct thread *thread)
{
	return pipeline->started_threads == 1 ||
	       thread->waited > (pipeline->waiting->has_skids ? PATIENCE_NANOSECONDS_WITH_SKEW
							      : PATIENCE_NANOSECONDS);
}

static void await_work(struct pipeline *pipeline, struct thread *thread)
{
	struct timespec start, end;

	if (pipeline->waiting)
		pthread_cond_signal(&pipeline->changed);
	clock_gettime(CLOCK_MONOTONIC, &start);
	pipeline->sleepers++;
	pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	pipeline->sleepers--;
	clock_gettime(CLOCK_MONOTONIC, &end);
	thread->waited +=
		(end.tv_sec - start.tv_sec) * INT64_C(1000000000) + end.tv_nsec - start.tv_nsec;
}

static void *work(void *argument)
{
	struct thread *thread = argument;
	struct pipeline *pipeline = thread->pipeline;

	enter(pipeline);
	while (!pipeline->has_pushed_all || pipeline->oldest_parcel) {
		if (pipeline->waiting && thread != pipeline->threads) {
			unwind(pipeline, thread);
		} else if (can_read(pipeline) && !is_alone_with_work(pipeline)) {
			read_job(pipeline);
		} else if (can_emit(pipeline)) {
			emit(pipeline);
		} else if (pipeline->unformatted) {
			format(pipeline, thread);
		} else if (can_push(pipeline)) {
			push(pipeline);
		} else if (pipeline->waiting && may_unwind(pipeline, thread)) {
			unwind(pipeline, thread);
		} else {
			await_work(pipeline, thread);
		}
	}
	pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
	unwinder_free(thread->unwinder);
	site_finder_free(thread->finder);
	return NULL;
}

static void free_buffers(struct pipeline *pipeline)
{
	retire_jobs(pipeline, UINT64_MAX);
	for (struct job *job; (job = pipeline->spare_jobs); job_free(job))
		pipeline->spare_jobs = job->next;
	for (struct parcel *parcel; (parcel = pipeline->spare_parcels); parcel_free(parcel))
		pipeline->spare_parcels = parcel->next;
}

int pipeline_run(struct run *run, unwcore_store *store, unwcore_reader *reader)
{
	size_t wanted = run->options->jobs < MAX_THREADS ? run->options->jobs : MAX_THREADS;
	struct thread *threads = allocate(wanted, sizeof(*threads));
	struct pipeline pipeline = {
		.run = run,
		.store = store,
		.reader = reader,
		.meters.store = store,
		.queue_limit = wanted + QUEUED_BEYOND_THREADS,
		.threads = threads,
		.wanted_threads = wanted,
		.started_threads = 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};

	window_open(&pipeline.window, run->options);
	threads[0].pipeline = &pipeline;
	work(&threads[0]);
	for (size_t i = 1; i < pipeline.started_threads; i++)
		pthread_join(threads[i].id, NULL);
	free(threads);
	free_buffers(&pipeline);
	meters_free(&pipeline.meters);
	window_close(&pipeline.window);
	return pipeline.read_result;
}
