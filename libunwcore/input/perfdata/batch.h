/* SPDX-License-Identifier: MIT */
/* The inside of a batch: undecoded samples, and references to all that they need. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/array.h"
#include "input/perfdata/header.h"
#include "input/perfdata/queue.h"
#include "input/process/tasks.h"

#define UWC_BATCH_SAMPLES 256

typedef UWC_ARRAY(uint8_t) uwc_buffer;

struct uwc_batch_sample {
	const uint8_t *bytes;
	const struct uwc_perf_event *event;
	struct uwc_task_state task;
	uint16_t size;
	uint16_t chain_room;
	uint16_t misc;
	uint16_t deferred_count; /* the user chain that came in a record of its own */
	const uint8_t *deferred;
	uint64_t *chain; /* room for the decoded chains, once it is needed */
	size_t kept_end; /* the kept records up to here precede the sample */
};

struct unwcore_batch {
	uint64_t serial; /* from 1 */
	struct uwc_metadata metadata;
	bool forces_skew;
	uint32_t skew;
	size_t count;
	size_t record_bytes;
	size_t chunk_bytes;
	size_t chunk_count;
	uwc_buffer kept; /* the other records, for a writer */

	struct uwc_arena chains; /* of the decoded samples */
	/* The latest choice of an architecture, and what it was made for. */
	const struct uwc_arch *arch;
	uint64_t arch_mask;
	uint32_t arch_word_size;

	struct uwc_batch_sample samples[UWC_BATCH_SAMPLES];
	struct uwc_regs regs[UWC_BATCH_SAMPLES]; /* of the decoded samples */
	struct uwc_chunk *chunks[2 * UWC_BATCH_SAMPLES];
};

/* NULL if out of memory. */
unwcore_batch *uwc_batch_new(uint64_t serial);
/* The batch must not be full. `deferred` may be NULL. */
void uwc_batch_add(unwcore_batch *batch, const struct uwc_timed_record *timed,
		   const struct uwc_task_state *task, const struct uwc_record *deferred);
bool uwc_batch_is_full(const unwcore_batch *batch);

/* `size` must not be 0. False if out of memory. */
bool uwc_buffer_append(uwc_buffer *buffer, const void *bytes, size_t size);

static inline struct uwc_task_id uwc_sample_task(const struct uwc_perf_event *event,
						 const uint8_t *bytes)
{
	if (!event->tid_at)
		return (struct uwc_task_id){ -1, -1 };
	return (struct uwc_task_id){
		(int32_t)uwc_load32(bytes + event->tid_at, event->big_endian),
		(int32_t)uwc_load32(bytes + event->tid_at + sizeof(int32_t), event->big_endian),
	};
}
