/* SPDX-License-Identifier: MIT */
/* The unwind stage. */
#include "cli/job.h"
#include <stdlib.h>

#define LEAST_PAGE_BYTES 4096
/* Odd, so that a group's chains do not crowd one set of the CPU's cache. */
#define USUAL_CHAIN_FRAMES 341
/* More frames than any one rival has. */
#define RIVAL_ROOM 32
/* Buffers that a burst of deep stacks has left larger than this are not kept. */
#define MAX_KEPT_FRAMES 65536
#define GROUP_SAMPLES 64

struct unwinder {
	unwcore_worker *worker;
	size_t count;
	struct sample *samples[GROUP_SAMPLES];
	struct unwcore_sample raws[GROUP_SAMPLES];
	struct unwcore_result results[GROUP_SAMPLES];
	struct unwcore_request requests[GROUP_SAMPLES];
	struct unwcore_frame *frames; /* USUAL_CHAIN_FRAMES for each */
	size_t frame_capacity;
};

struct unwinder *unwinder_new(const struct run *run, unwcore_store *store)
{
	struct unwcore_worker_options options = {
		.size = sizeof(options),
		.flags = run->options->strict && run->format->inspect ? UNWCORE_WORKER_STRICT : 0,
	};
	struct unwinder *unwinder = allocate(1, sizeof(*unwinder));

	RESERVE(unwinder->frames, unwinder->frame_capacity,
		(size_t)GROUP_SAMPLES * USUAL_CHAIN_FRAMES);
	must(unwcore_worker_new(store, &options, &unwinder->worker));
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	unwcore_worker_free(unwinder->worker);
	free(unwinder->frames);
	free(unwinder);
}

static uint64_t stack_pointer(const struct unwcore_sample *raw)
{
	unsigned sp = raw->arch == UNWCORE_ARCH_X86_64 ? UNWCORE_X86_64_RSP
		      : raw->arch == UNWCORE_ARCH_ARM  ? UNWCORE_ARM_SP
						       : UNWCORE_AARCH64_SP;

	return raw->arch != UNWCORE_ARCH_UNKNOWN && raw->reg_mask >> sp & 1 ? raw->regs[sp] : 0;
}

/* Rivals that do not fit are left out without a sign. */
static bool may_have_lacked_room(const struct unwcore_request *request)
{
	const struct unwcore_result *result = request->result;

	return result->end == UNWCORE_END_TOO_DEEP ||
	       (request->sample->skew &&
		result->frame_count + result->rival_frame_count + RIVAL_ROOM > request->capacity);
}

/* The capacity is one of two constants, so that no chain depends on the batch that it is in. */
static void keep_chain(struct job *job, unwcore_worker *worker, struct sample *sample,
		       const struct unwcore_request *request)
{
	const struct unwcore_sample *raw = request->sample;
	struct unwcore_result *result = request->result;
	size_t count = (size_t)result->frame_count + result->rival_frame_count;

	if (may_have_lacked_room(request)) {
		RESERVE(job->frames, job->frame_capacity, job->frame_count + MAX_CHAIN_FRAMES);
		must(unwcore_unwind(worker, request->space, raw, job->frames + job->frame_count,
				    MAX_CHAIN_FRAMES, sizeof(*job->frames), result));
	} else {
		RESERVE(job->frames, job->frame_capacity, job->frame_count + count);
		memcpy(job->frames + job->frame_count, request->frames,
		       count * sizeof(*job->frames));
	}
	sample->frames = job->frames + job->frame_count;
	sample->frame_count = result->frame_count;
	sample->rival_frame_count = result->rival_frame_count;
	sample->end = result->end;
	sample->repair = result->repair;
	sample->skid = result->skid;
	sample->skew = raw->skew;
	sample->sp = stack_pointer(raw);
	sample->is_dump_cut =
		raw->stack_size < sample->event->dump_size &&
		(!raw->stack_size || (sample->sp + raw->stack_size) % LEAST_PAGE_BYTES == 0);
	job->frame_count += (size_t)result->frame_count + result->rival_frame_count;
}

static void unwind_group(struct job *job, const struct run *run, struct unwinder *unwinder)
{
	must(unwcore_unwind_many(unwinder->worker, unwinder->requests, unwinder->count,
				 sizeof(*unwinder->requests), sizeof(struct unwcore_frame)));
	for (size_t i = 0; i < unwinder->count; i++) {
		struct sample *sample = unwinder->samples[i];

		keep_chain(job, unwinder->worker, sample, &unwinder->requests[i]);
		if (sample->is_chosen && run->format->inspect)
			run->format->inspect(run->state, unwinder->worker, sample,
					     &unwinder->raws[i]);
	}
	unwinder->count = 0;
}

/* Decodes a sample, and adds it to the group if its chain is needed. */
static void take_sample(struct job *job, size_t index, const struct run *run,
			struct unwinder *unwinder)
{
	const struct filter *filter = &run->options->filter;
	struct sample *sample = &job->samples[index];
	size_t place = unwinder->count;
	struct unwcore_sample *raw = &unwinder->raws[place];

	raw->size = sizeof(*raw);
	*sample = (struct sample){ .end = UNWCORE_END_NO_STACK,
				   .skid = UNWCORE_SKID_UNKNOWN,
				   .number = job->first_number + index,
				   .record.size = sizeof(sample->record),
				   .batch = job->batch,
				   .index_in_batch = index };
	must(unwcore_batch_get(job->batch, index, &sample->record, raw));
	if (sample->record.event >= job->events.count)
		must(UNWCORE_E_INVALID);
	if (job->has_skids) {
		raw->one_late_percent = job->skids[index].one_late_percent;
		raw->max_skid = job->skids[index].max_skid;
	}
	sample->event = job->events.events[sample->record.event];
	sample->is_chosen = sample->event->is_chosen &&
			    filter_takes_record(filter, &sample->record) &&
			    (!run->only_sample || sample->number == *run->only_sample);
	if (run->format->keeps_spaces)
		unwcore_space_ref(sample->record.space);
	/* The history learns from a thread's other samples, even if they are not written. */
	if (!sample->is_chosen && !filter_takes_thread(filter, &sample->record))
		return;
	unwinder->samples[unwinder->count++] = sample;
	unwinder->results[place].size = sizeof(unwinder->results[place]);
	unwinder->requests[place] =
		(struct unwcore_request){ .space = sample->record.space,
					  .sample = raw,
					  .frames = unwinder->frames + place * USUAL_CHAIN_FRAMES,
					  .result = &unwinder->results[place],
					  .capacity = USUAL_CHAIN_FRAMES };
}

void job_unwind(struct job *job, const struct run *run, struct unwinder *unwinder)
{
	RESERVE(job->samples, job->sample_capacity, job->count);
	RESERVE(job->frames, job->frame_capacity, USUAL_CHAIN_FRAMES);
	job->frame_count = 0;
	for (size_t i = 0; i < job->count; i++) {
		take_sample(job, i, run, unwinder);
		if (unwinder->count == GROUP_SAMPLES || i + 1 == job->count)
			unwind_group(job, run, unwinder);
	}

	/* The buffer may have moved as it grew. */
	const struct unwcore_frame *frames = job->frames;

	for (struct sample *sample = job->samples; sample < job->samples + job->count; sample++) {
		sample->frames = frames;
		frames += sample->frame_count + sample->rival_frame_count;
	}
	if (!run->format->keeps_batches) {
		unwcore_batch_free(job->batch);
		job->batch = NULL;
	}
}

void job_reset(struct job *job, const struct run *run)
{
	if (run->format->keeps_spaces)
		for (size_t i = 0; i < job->count; i++)
			unwcore_space_unref(job->samples[i].record.space);
	unwcore_batch_free(job->batch);
	job->batch = NULL;
	job->is_unwound = false;
	if (job->frame_capacity > MAX_KEPT_FRAMES) {
		free(job->frames);
		job->frames = NULL;
		job->frame_capacity = 0;
	}
}

void job_free(struct job *job)
{
	free(job->skids);
	free(job->samples);
	free(job->frames);
	free(job);
}
