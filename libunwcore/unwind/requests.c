/* SPDX-License-Identifier: MIT */
/* The public calls that unwind samples. */
#include <stdlib.h>

#include "base/cpu.h"
#include "base/interrupt.h"
#include "base/sized.h"
#include "skew/skew.h"
#include "unwind/unwind.h"
#include "walk/explain.h"

#define EXPLAINED_FRAMES 16384
/* For a sample with more memory than a dump. An overflow of an 8 MiB stack has half as many. */
#define EXPLAINED_DEEP_FRAMES (1 << 20)
#define MAX_INTERLEAVED 64

/* One request in progress. */
struct uwc_request_state {
	struct uwc_unwinding unwinding;
	struct unwcore_sample copy; /* of a sample with another size than ours */
};

/* Checks a request, and makes its state ready to begin. */
static int accept(struct uwc_request_state *state, unwcore_worker *worker,
		  const struct unwcore_request *request)
{
	if (!worker || !request->frames || !request->result)
		return UNWCORE_E_INVALID;
	state->unwinding.chain =
		(struct uwc_chain){ .frames = request->frames,
				    .capacity = UWC_MIN(request->capacity, INT32_MAX) };
	return uwc_walk_init(&state->unwinding.walk, worker, request->space, request->sample,
			     &state->copy);
}

/* Each sample is an operation of its own, so that one's pending file is not another's error. */
static int run(struct uwc_unwinding *unwinding)
{
	unwcore_worker *worker = unwinding->walk.worker;
	struct uwc_operation operation;

	uwc_operation_begin(&operation, worker->job);
	uwc_worker_refresh(worker);
	return uwc_operation_end(&operation, uwc_must_stop() ? UNWCORE_E_NO_MEMORY
							     : uwc_unwinding_run(unwinding));
}

static UWC_ALWAYS_INLINE int accept_and_run(struct uwc_request_state *state, unwcore_worker *worker,
					    const struct unwcore_request *request,
					    bool is_restrided)
{
	struct uwc_chain *chain = &state->unwinding.chain;
	int error = accept(state, worker, request);

	if (error)
		return error;
	if (is_restrided) {
		if (!UWC_RESERVE(NULL, worker->spare_frames, worker->spare_capacity,
				 chain->capacity + 1))
			return UNWCORE_E_NO_MEMORY;
		chain->frames = worker->spare_frames;
	}
	return run(&state->unwinding);
}

static int unwind_alone(unwcore_worker *worker, const struct unwcore_request *request,
			size_t stride)
{
	struct uwc_request_state state;
	struct uwc_chain *chain = &state.unwinding.chain;
	const struct unwcore_result *found = &state.unwinding.result;
	bool is_restrided = stride != sizeof(*chain->frames);
	int error =
		stride ? accept_and_run(&state, worker, request, is_restrided) : UNWCORE_E_INVALID;

	/* A file has come during the sample, which may also have used answers from before that. */
	if (UWC_RARELY(!error && worker->is_outdated)) {
		worker->counters.samples--;
		worker->counters.frames -= chain->count;
		error = accept_and_run(&state, worker, request, is_restrided);
	}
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

/*
 * False if a file has come meanwhile; or if memory ran out, perhaps only because all the requests
 * share one pool of rules.
 */
static bool unwind_interleaved(unwcore_worker *worker, struct unwcore_request *const *requests,
			       size_t count)
{
	struct unwcore_worker_counters before = worker->counters;
	struct uwc_request_state *states = worker->states;
	struct uwc_fast_walk *walks[MAX_INTERLEAVED];
	size_t walk_count = 0;

	uwc_worker_refresh(worker);
	for (size_t i = 0; i < count; i++) {
		requests[i]->status = accept(&states[i], worker, requests[i]);
		if (!requests[i]->status && states[i].unwinding.walk.sample->skew)
			uwc_skew_prefetch(&states[i].unwinding.walk);
	}
	for (size_t i = 0; i < count; i++)
		if (!requests[i]->status && uwc_unwinding_begin(&states[i].unwinding))
			walks[walk_count++] = &states[i].unwinding.fast;
	uwc_fast_interleave(walks, walk_count);
	for (size_t i = 0; i < count; i++)
		if (!requests[i]->status && !uwc_unwinding_end(&states[i].unwinding))
			requests[i]->status =
				uwc_sized_copy(requests[i]->result, &states[i].unwinding.result,
					       sizeof(struct unwcore_result));
	if (!worker->account.out_of_memory && !worker->is_outdated)
		return true;
	worker->counters = before;
	return false;
}

static bool has_states(unwcore_worker *worker)
{
	if (!worker->states)
		worker->states = malloc(MAX_INTERLEAVED * sizeof(*worker->states));
	return worker->states != NULL;
}

static void unwind_group(unwcore_worker *worker, struct unwcore_request *const *requests,
			 size_t count, size_t stride)
{
	struct uwc_operation operation;

	uwc_operation_begin(&operation, worker ? worker->job : NULL);

	bool is_done = worker && stride == sizeof(struct unwcore_frame) && !uwc_must_stop() &&
		       has_states(worker) && unwind_interleaved(worker, requests, count);

	uwc_operation_end(&operation, 0);
	for (size_t i = 0; !is_done && i < count; i++)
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
	struct unwcore_request *group[MAX_INTERLEAVED];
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
		if (size == MAX_INTERLEAVED || i + 1 == count) {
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
	struct uwc_request_state state;
	struct uwc_unwinding *unwinding = &state.unwinding;
	bool has_memory =
		sample &&
		sample->size >= offsetof(struct unwcore_sample, memory) + sizeof(void *) &&
		sample->memory;
	uint32_t capacity = has_memory ? EXPLAINED_DEEP_FRAMES : EXPLAINED_FRAMES;
	struct unwcore_frame *frames = malloc(capacity * sizeof(*frames));
	struct unwcore_request request = { space, sample, frames, &unwinding->result, capacity, 0 };

	if (!frames)
		return UNWCORE_E_NO_MEMORY;

	int error = note ? accept(&state, worker, &request) : UNWCORE_E_INVALID;

	if (!error) {
		unwinding->walk.explain = note;
		unwinding->walk.explain_context = context;
		error = run(unwinding);
	}
	if (!error)
		uwc_explain_end(&unwinding->walk, &unwinding->chain);
	free(frames);
	return error;
}
