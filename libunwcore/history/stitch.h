/* SPDX-License-Identifier: MIT */
/* Who called the function at each depth of each thread's stack: the table behind stitching. */
#pragma once

#include "history/activations.h"

#define UWC_MAX_QUEUED_CHAINS 16

/* A chain whose new frames are queued, but not yet learnt. */
struct uwc_queued_chain {
	uint64_t time;
	uint32_t count;
	uint32_t end; /* enum unwcore_end */
	bool has_end; /* if not, its outermost frame is an old one */
};

/* A zeroed table is empty. */
struct uwc_stitcher {
	struct uwc_activations table;
	uint64_t latest; /* the time of the last chain that was learnt */
	struct uwc_queued_chain chains[UWC_MAX_QUEUED_CHAINS];
	size_t chain_count;
	struct uwc_queued_frame *frames; /* of the queued chains, each from its outermost frame */
	size_t frame_count;
	size_t frame_capacity;
};

/*
 * Fetches the activations that a truncated chain will need, one with each step. Zeroed, it does
 * nothing.
 */
struct uwc_stitch_prefetch {
	uint32_t hash;
	uint16_t number;
	uint8_t steps_left;
};

#define UWC_PREFETCH_STEPS 8

void uwc_stitcher_clear(struct uwc_stitcher *stitcher);

/* Makes sure that a chain of so many frames can be queued and learnt. False if out of memory. */
bool uwc_stitcher_reserve(struct uwc_stitcher *stitcher, size_t frame_count);
/*
 * Queues the callers of the chain's first `end` frames, and how the chain ends if that is all of
 * them.
 */
void uwc_stitcher_queue(struct uwc_stitcher *stitcher, const struct unwcore_chain *chain,
			size_t end, uint64_t now);
/* Learns all that was queued. The cache misses of several chains overlap. */
void uwc_stitcher_learn(struct uwc_stitcher *stitcher);

struct uwc_stitch_prefetch uwc_stitch_prefetch_for(uint64_t thread,
						   const struct unwcore_frame *frame);
void uwc_stitch_prefetch_step(const struct uwc_stitcher *stitcher,
			      struct uwc_stitch_prefetch *prefetch);
/* The activation of a frame if the table says what lies beyond it at that time, or else 0. */
uint32_t uwc_stitcher_find(struct uwc_stitcher *stitcher, uint64_t thread,
			   const struct unwcore_frame *frame, uint64_t now);
/*
 * Appends the frames beyond an activation, and returns why they end. Sets *is_trusted to whether
 * all their links were trusted when they were last judged.
 */
enum unwcore_end uwc_stitcher_extend(struct uwc_stitcher *stitcher, uint32_t activation,
				     uint64_t now, struct uwc_frame_array *frames,
				     bool *is_trusted);
/*
 * Writes up to `capacity` of the callers that a frame had when it was last seen, whether or not
 * they have been stable. Returns how many.
 */
size_t uwc_stitcher_last_callers(const struct uwc_stitcher *stitcher, uint64_t thread,
				 const struct unwcore_frame *frame, struct unwcore_frame *found,
				 size_t capacity);
