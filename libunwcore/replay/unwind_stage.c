/* SPDX-License-Identifier: MIT */
/*
 * Samples are unwound in groups, each into a buffer of the usual size, and then copied to their
 * batch. The rare chain that needs more room is unwound again into a buffer of the largest size
 * for its kind. Only those sizes are used, so a chain never depends on the batch that it is in.
 */
#include "replay/unwind_stage.h"

#include <stdlib.h>

#include "base/pages.h"
#include "input/perfdata/batch.h"
#include "unwind/chain_details.h"

#define GROUP_SAMPLES 64
/*
 * A buffer is then 273 cache lines long. That is odd and far from a power of two, so the buffers
 * of a group spread over the sets of the CPU's caches.
 */
#define USUAL_CHAIN_FRAMES 364
/* A dump of the largest size holds at most half as many frames. */
#define MAX_CHAIN_FRAMES 32768
/* A core has whole stacks, and one of the usual 8 MiB holds at most half as many. */
#define MAX_CORE_CHAIN_FRAMES (1 << 20)
/* Beyond this, a core's further deep threads get only MAX_CHAIN_FRAMES. Its batches never vary. */
#define MAX_CORE_BATCH_FRAMES (1 << 22)
/* More frames than any one candidate chain has. */
#define CANDIDATE_ROOM 32
#define LEAST_PAGE_BYTES 4096

struct uwc_unwind_stage {
	const struct uwc_replay_settings *settings;
	unwcore_worker *worker;
	size_t count;	    /* of the samples in the group */
	bool has_postponed; /* a sample of the batch */
	struct uwc_replay_sample *samples[GROUP_SAMPLES];
	struct unwcore_sample raws[GROUP_SAMPLES];
	struct unwcore_result results[GROUP_SAMPLES];
	struct unwcore_request requests[GROUP_SAMPLES];
	struct unwcore_frame frames[GROUP_SAMPLES][USUAL_CHAIN_FRAMES];
};

int uwc_unwind_stage_new(unwcore_store *store, const struct uwc_replay_settings *settings,
			 struct uwc_unwind_stage **stage)
{
	/* The history stage makes chains strict. Only `inspect` sees a chain before that. */
	bool is_strict = settings->flags & UNWCORE_REPLAY_STRICT && settings->inspect;
	struct unwcore_worker_options options = { .size = sizeof(options),
						  .flags = is_strict ? UNWCORE_WORKER_STRICT : 0 };

	/* It is large, and most of it is never touched, so it is not zeroed. */
	*stage = malloc(sizeof(**stage));
	if (!*stage)
		return UNWCORE_E_NO_MEMORY;
	(*stage)->settings = settings;
	(*stage)->worker = NULL;
	(*stage)->count = 0;
	return unwcore_worker_new(store, &options, &(*stage)->worker);
}

void uwc_unwind_stage_free(struct uwc_unwind_stage *stage)
{
	if (stage)
		unwcore_worker_free(stage->worker);
	uwc_free_pages(stage, sizeof(*stage));
}

/* Notes what the chain was unwound from, be that now or before it was stored. */
static void describe_dump(struct uwc_replay_sample *sample, const struct unwcore_sample *raw)
{
	struct uwc_dump_facts dump = uwc_dump_facts_of(raw);
	struct uwc_chain_details details;

	sample->is_stored =
		raw->details_size && uwc_details_read(raw->details, raw->details_size, &details);
	sample->skew = sample->is_stored ? details.skew : raw->skew;
	sample->sp = dump.sp;
	sample->dump_bytes = dump.size;
	sample->reg_mask = dump.reg_mask;
	sample->flags = dump.flags;
	sample->is_dump_cut = dump.size < sample->event->dump_size &&
			      (!dump.size || (dump.sp + dump.size) % LEAST_PAGE_BYTES == 0);
}

/* The worker silently leaves out candidates that do not fit, so a nearly full buffer counts too. */
static bool may_have_lacked_room(const struct unwcore_request *request)
{
	const struct unwcore_result *result = request->result;

	return result->end == UNWCORE_END_TOO_DEEP ||
	       (request->sample->skew &&
		result->frame_count + result->rival_frame_count + CANDIDATE_ROOM >
			request->capacity);
}

/* Appends the request's chain to the batch, and copies its result to the sample. */
static int keep_chain(struct uwc_unwind_batch *batch, unwcore_worker *worker,
		      struct uwc_replay_sample *sample, const struct unwcore_request *request)
{
	const struct unwcore_sample *raw = request->sample;
	struct unwcore_result *result = request->result;
	bool needs_more_room = may_have_lacked_room(request);
	size_t room = (size_t)result->frame_count + result->rival_frame_count;

	if (needs_more_room)
		room = raw->memory && batch->frames.count < MAX_CORE_BATCH_FRAMES
			       ? MAX_CORE_CHAIN_FRAMES
			       : MAX_CHAIN_FRAMES;
	if (!UWC_ARRAY_RESERVE(NULL, batch->frames, room))
		return UNWCORE_E_NO_MEMORY;

	struct unwcore_frame *frames = batch->frames.items + batch->frames.count;

	if (needs_more_room) {
		int error = unwcore_unwind(worker, request->space, raw, frames, room,
					   sizeof(*frames), result);

		if (error < 0)
			return error;
	} else {
		memcpy(frames, request->frames, room * sizeof(*frames));
	}
	sample->first_frame = (uint32_t)batch->frames.count;
	batch->frames.count += (size_t)result->frame_count + result->rival_frame_count;
	sample->frames = frames;
	sample->frame_count = result->frame_count;
	sample->rival_frame_count = result->rival_frame_count;
	sample->sure_frame_count = result->sure_frame_count;
	sample->end = result->end;
	sample->repair = result->repair;
	sample->skid = result->skid;
	describe_dump(sample, raw);
	return 0;
}

static int unwind_group(struct uwc_unwind_stage *stage, struct uwc_unwind_batch *batch)
{
	const struct uwc_replay_settings *settings = stage->settings;
	int error = 0;

	unwcore_unwind_many(stage->worker, stage->requests, stage->count, sizeof(*stage->requests),
			    sizeof(struct unwcore_frame));
	for (size_t i = 0; error >= 0 && i < stage->count; i++) {
		struct uwc_replay_sample *sample = stage->samples[i];
		const struct unwcore_request *request = &stage->requests[i];

		error = request->status ? request->status
					: keep_chain(batch, stage->worker, sample, request);
		sample->is_postponed = error == UNWCORE_E_PENDING;
		if (sample->is_postponed) {
			stage->has_postponed = true;
			error = 0;
		} else if (error >= 0 && sample->is_selected && settings->inspect) {
			settings->inspect(settings->context, stage->worker, sample,
					  &stage->raws[i]);
		}
	}
	stage->count = 0;
	return error;
}

/* The sample has been decoded into the group's next place. */
static inline void add_to_group(struct uwc_unwind_stage *stage, struct uwc_unwind_batch *batch,
				size_t index)
{
	size_t member = stage->count;
	struct uwc_replay_sample *sample = &batch->samples.items[index];
	struct unwcore_sample *raw = &stage->raws[member];

	if (batch->skids.count) {
		raw->one_late_percent = batch->skids.items[index].one_late_percent;
		raw->max_skid = batch->skids.items[index].max_skid;
	}
	stage->samples[stage->count++] = sample;
	stage->results[member].size = sizeof(stage->results[member]);
	stage->requests[member] = (struct unwcore_request){ .space = sample->record.space,
							    .sample = raw,
							    .frames = stage->frames[member],
							    .result = &stage->results[member],
							    .capacity = USUAL_CHAIN_FRAMES };
}

/* Decodes the batch's next sample, and adds it to the group if its chain is needed. */
static int decode_sample(struct uwc_unwind_stage *stage, struct uwc_unwind_batch *batch)
{
	const struct uwc_replay_settings *settings = stage->settings;
	size_t index = batch->samples.count;
	struct uwc_replay_sample *sample = &batch->samples.items[index];
	struct unwcore_sample *raw = &stage->raws[stage->count];

	raw->size = sizeof(*raw);
	*sample = (struct uwc_replay_sample){ .end = UNWCORE_END_NO_STACK,
					      .skid = UNWCORE_SKID_UNKNOWN,
					      .number = batch->first_number + index,
					      .start_time = batch->start_time,
					      .record.size = sizeof(sample->record),
					      .batch = batch->recorded,
					      .index_in_batch = index };

	int error = unwcore_batch_get(batch->recorded, index, &sample->record, raw);

	if (error < 0)
		return error;
	if (sample->record.event >= batch->events.count)
		return UNWCORE_E_INVALID;
	sample->event = batch->events.events[sample->record.event];
	if (batch->holds_spaces)
		unwcore_space_ref(sample->record.space);
	batch->samples.count++;

	enum uwc_selection selection =
		settings->select ? settings->select(settings->context, sample, raw) : UWC_SELECTED;

	sample->is_selected = selection == UWC_SELECTED;
	if (selection != UWC_SKIPPED)
		add_to_group(stage, batch, index);
	return 0;
}

static int decode_again(struct uwc_unwind_stage *stage, struct uwc_unwind_batch *batch,
			size_t index)
{
	struct unwcore_sample *raw = &stage->raws[stage->count];

	raw->size = sizeof(*raw);

	int error = unwcore_batch_get(batch->recorded, index, NULL, raw);

	if (error >= 0)
		add_to_group(stage, batch, index);
	return error;
}

int uwc_unwind_stage_run(struct uwc_unwind_stage *stage, struct uwc_unwind_batch *batch)
{
	if (!UWC_ARRAY_RESERVE(NULL, batch->samples, batch->count - batch->samples.count) ||
	    !UWC_ARRAY_RESERVE(NULL, batch->frames, USUAL_CHAIN_FRAMES))
		return UNWCORE_E_NO_MEMORY;
	batch->holds_spaces = stage->settings->keeps_spaces;
	stage->has_postponed = false;
	for (size_t i = 0; i < batch->count; i++) {
		int error = 0;

		if (i == batch->samples.count)
			error = decode_sample(stage, batch);
		else if (batch->samples.items[i].is_postponed)
			error = decode_again(stage, batch, i);
		if (error >= 0 && (stage->count == GROUP_SAMPLES || i + 1 == batch->count))
			error = unwind_group(stage, batch);
		if (error < 0)
			return error;
	}
	if (stage->has_postponed)
		return UNWCORE_E_PENDING;
	/* The frames may have moved as their array grew. */
	for (size_t i = 0; i < batch->count; i++) {
		struct uwc_replay_sample *sample = &batch->samples.items[i];

		sample->frames = batch->frames.items + sample->first_frame;
	}
	if (!stage->settings->keeps_batches) {
		batch->fields = uwc_batch_take_fields(batch->recorded);
		unwcore_batch_free(batch->recorded);
		batch->recorded = NULL;
	}
	return 0;
}
