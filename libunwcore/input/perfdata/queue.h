/* SPDX-License-Identifier: MIT */
/* A priority queue of records by time, which is cheap when they come in sorted runs. */
#pragma once

#include "base/arena.h"
#include "input/perfdata/event.h"
#include "input/perfdata/stream.h"

struct uwc_timed_record {
	uint64_t time;
	uint64_t serial; /* breaks ties by arrival */
	struct uwc_timed_record *next;
	const struct uwc_perf_event *event;
	struct uwc_record record;
	uint64_t sp;	 /* of a sample, or UWC_NO_SP; read while the record is in the cache */
	uint64_t cookie; /* of a deferred chain, in it and in its samples; or 0 */
	int32_t tid;	 /* only where deferred.h needs it */
	uint16_t stream;
};

/* Zeroed, it is empty. */
struct uwc_queue {
	struct uwc_sorted_run {
		struct uwc_timed_record *first;
	} * runs; /* a heap */
	size_t run_count;
	size_t run_capacity;
	struct uwc_timed_record *newest; /* the end of the run that is growing */
	struct uwc_timed_record *spare;
	size_t count;
	uint64_t serial;
	struct uwc_arena arena;
};

/* Returns an entry with that time for the caller to fill in, or NULL if out of memory. */
struct uwc_timed_record *uwc_queue_push(struct uwc_queue *queue, uint64_t time);
/* Removes the oldest entry, which lasts until the next push. There must be one. */
struct uwc_timed_record *uwc_queue_pop(struct uwc_queue *queue);
void uwc_queue_clear(struct uwc_queue *queue);

static inline const struct uwc_timed_record *uwc_queue_oldest(const struct uwc_queue *queue)
{
	return queue->run_count ? queue->runs[0].first : NULL;
}
