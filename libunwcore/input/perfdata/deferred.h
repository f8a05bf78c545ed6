/* SPDX-License-Identifier: MIT */
/*
 * Deferred user chains. A sample in the kernel ends in a cookie, and its user chain follows in a
 * record with that cookie when the thread returns to user mode, which can be much later. The sample
 * stays in the queue until that record is read, or until it is plain that none will come.
 * A sample can also follow its chain, if it is taken during the rest of the way out of the kernel.
 */
#pragma once

#include "base/map.h"
#include "input/perfdata/queue.h"

struct uwc_deferred_chain {
	size_t count;
	uint8_t entries[]; /* as recorded */
};

/* The chains in the queue, and the latest of each thread that has left it. Zeroed, it is empty. */
struct uwc_deferred {
	struct uwc_map chains;	/* by cookie */
	struct uwc_map threads; /* by tid */
	size_t bytes;		/* of the chains */
	uint64_t given_up;	/* samples that could not wait any longer */
};

/* The cookie of a sample's chain, or 0. */
static inline uint64_t uwc_deferred_cookie(const struct uwc_sample_parts *parts, bool big_endian)
{
	if (parts->chain_count < 2)
		return 0;

	const uint8_t *end = parts->chain + parts->chain_count * UWC_WORD;

	return uwc_load64(end - 2 * UWC_WORD, big_endian) == UWC_CONTEXT_USER_DEFERRED
		       ? uwc_load64(end - UWC_WORD, big_endian)
		       : 0;
}

/* Whether the record shows that its thread has left the kernel, by returning or by exiting. */
static inline bool uwc_ends_deferral(const struct uwc_record *record)
{
	return record->type == UWC_RECORD_CALLCHAIN_DEFERRED || record->type == UWC_RECORD_EXIT;
}

/*
 * Such a record enters and leaves the queue. No unread record is older than `floor`. The first
 * sets the entry's cookie and tid, and is false if out of memory.
 */
bool uwc_deferred_add(struct uwc_deferred *deferred, struct uwc_timed_record *entry,
		      uint64_t floor);
void uwc_deferred_remove(struct uwc_deferred *deferred, const struct uwc_timed_record *entry);

/* Whether the chain of a sample with a cookie has yet to be read, and may still come. */
bool uwc_deferred_is_awaited(const struct uwc_deferred *deferred,
			     const struct uwc_timed_record *sample, uint64_t floor);
/* NULL if there is none. It lasts until a record leaves the queue. */
const struct uwc_deferred_chain *uwc_deferred_find(const struct uwc_deferred *deferred,
						   uint64_t cookie);
void uwc_deferred_clear(struct uwc_deferred *deferred);
