/* SPDX-License-Identifier: MIT */
/* The public calls that unwind samples. */
#include <stdlib.h>

#include "base/sized.h"
#include "walk/explain.h"
#include "walk/sample.h"

#define EXPLAINED_FRAMES 16384
#define LANES 64

/* One request in progress. */
struct uwc_lane {
	struct uwc_unwinding unwinding;
	struct unwcore_sample copy; /* of a sample with another size than ours */
};

/* Checks a request, and makes the lane ready to begin it. */
static int accept(struct uwc_lane *lane, unwcore_worker *worker,
		  const struct unwcore_request *request)
{
	if (!worker || !request->frames || !request->result)
		return UNWCORE_E_INVALID;
	lane->unwinding.chain =
		(struct uwc_chain){ .frames = request->frames,
				    .capacity = UWC_MIN(request->capacity, INT32_MAX) };
	return uwc_walk_init(&lane->unwinding.walk, worker, request->space, request->sample,
			     &lane->copy);
}

static int unwind_alone(unwcore_worker *worker, const struct unwcore_request *request,
			size_t stride)
{
	struct uwc_lane lane;
	struct uwc_chain *chain = &lane.unwinding.chain;
	const struct unwcore_result *found = &lane.unwinding.result;
	bool is_restrided = stride != sizeof(*chain->frames);
	int error = stride ? accept(&lane, worker, request) : UNWCORE_E_INVALID;

	if (error)
		return error;
	if (is_restrided) {
		if (!UWC_RESERVE(worker->spare_frames, worker->spare_capacity, chain->capacity + 1))
			return UNWCORE_E_NO_MEMORY;
		chain->frames = worker->spare_frames;
	}
	uwc_worker_refresh(worker);
	error = uwc_unwinding_do(&lane.unwinding);
	if (error)
		return error;
	for (size_t i = 0; is_restrided && i < chain->count + found->rival_frame_count; i++)
		uwc_restride((char *)request->frames + i * stride, stride, &chain->frames[i],
			     sizeof(*chain->frames));
	return uwc_sized_copy(request->result, found, sizeof(*found));
}

int unwcore_unwind(unwcore_worker *worker, const unwcore_space *space,
		   const struct unwcore_sample *sample, struct unwcore_frame *frames,
		   size_t capacity, size_t stride, struct unwcore_result *result)
{
	struct unwcore_request request = {
		space, sample, frames, result, UWC_MIN(capacity, INT32_MAX), 0
	};

	return unwind_alone(worker, &request, stride);
}

/* False if memory ran out, perhaps only because the lanes share one pool of rules. */
static bool unwind_abreast(unwcore_worker *worker, struct unwcore_request *const *requests,
			   size_t count)
{
	struct unwcore_worker_counters before = worker->counters;
	struct uwc_lane *lanes = worker->lanes;
	struct uwc_run *runs[LANES];
	size_t run_count = 0;

	uwc_worker_refresh(worker);
	for (size_t i = 0; i < count; i++) {
		requests[i]->status = accept(&lanes[i], worker, requests[i]);
		if (!requests[i]->status && uwc_unwinding_begin(&lanes[i].unwinding))
			runs[run_count++] = &lanes[i].unwinding.run;
	}
	uwc_runs_finish_abreast(runs, run_count);
	for (size_t i = 0; i < count; i++)
		if (!requests[i]->status && !uwc_unwinding_end(&lanes[i].unwinding))
			requests[i]->status =
				uwc_sized_copy(requests[i]->result, &lanes[i].unwinding.result,
					       sizeof(struct unwcore_result));
	if (worker->account.out_of_memory)
		worker->counters = before;
	return !worker->account.out_of_memory;
}

static bool has_lanes(unwcore_worker *worker)
{
	if (!worker->lanes)
		worker->lanes = malloc(LANES * sizeof(*worker->lanes));
	return worker->lanes != NULL;
}

static void unwind_group(unwcore_worker *worker, struct unwcore_request *const *requests,
			 size_t count, size_t stride)
{
	if (worker && stride == sizeof(struct unwcore_frame) && has_lanes(worker) &&
	    unwind_abreast(worker, requests, count))
		return;
	for (size_t i = 0; i < count; i++)
		requests[i]->status = unwind_alone(worker, requests[i], stride);
}

/* A later request must go on being read from a caller's shorter one. */
_Static_assert(sizeof(struct unwcore_request) == offsetof(struct unwcore_request, status) + 4,
	       "the first release's requests end with their status");

static bool has_unknown_field(const struct unwcore_request *request, size_t stride)
{
	for (size_t at = sizeof(*request); at < stride; at++)
		if (((const char *)request)[at])
			return true;
	return false;
}

static struct unwcore_request *request_at(struct unwcore_request *requests, size_t index,
					  size_t stride)
{
	return (void *)((char *)requests + index * stride);
}

int unwcore_unwind_many(unwcore_worker *worker, struct unwcore_request *requests, size_t count,
			size_t stride, size_t frame_stride)
{
	struct unwcore_request *group[LANES];
	size_t size = 0;
	int error = 0;

	if ((count && !requests) || stride < sizeof(*requests) ||
	    stride % _Alignof(struct unwcore_request))
		return UNWCORE_E_INVALID;
	for (size_t i = 0; i < count; i++) {
		struct unwcore_request *request = request_at(requests, i, stride);

		if (has_unknown_field(request, stride))
			request->status = UNWCORE_E_UNSUPPORTED;
		else
			group[size++] = request;
		if (size == LANES || i + 1 == count) {
			unwind_group(worker, group, size, frame_stride);
			size = 0;
		}
	}
	for (size_t i = 0; i < count && !error; i++)
		error = request_at(requests, i, stride)->status;
	return error;
}

int unwcore_explain(unwcore_worker *worker, const unwcore_space *space,
		    const struct unwcore_sample *sample,
		    void (*note)(void *context, uint32_t frame, const char *topic,
				 const char *text),
		    void *context)
{
	struct uwc_lane lane;
	struct uwc_unwinding *unwinding = &lane.unwinding;
	struct unwcore_frame *frames = malloc(EXPLAINED_FRAMES * sizeof(*frames));
	struct unwcore_request request = {
		space, sample, frames, &unwinding->result, EXPLAINED_FRAMES, 0
	};

	if (!frames)
		return UNWCORE_E_NO_MEMORY;

	int error = note ? accept(&lane, worker, &request) : UNWCORE_E_INVALID;

	if (!error) {
		unwinding->walk.note = note;
		unwinding->walk.note_context = context;
		uwc_worker_refresh(worker);
		error = uwc_unwinding_do(unwinding);
	}
	if (!error)
		uwc_explain_end(&unwinding->walk, &unwinding->chain);
	free(frames);
	return error;
}
