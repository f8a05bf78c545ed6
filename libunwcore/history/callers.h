/* SPDX-License-Identifier: MIT */
/* Who called the function at each depth of each thread's stack: the table behind stitching. */
#pragma once

#include "history/nodes.h"

#define UWC_MAX_LESSONS 16

/* A chain whose new frames are noted, but not yet learnt. */
struct uwc_lesson {
	uint64_t time;
	uint32_t count;
	uint32_t end; /* enum unwcore_end */
	bool has_end; /* if not, its outermost frame is an old one */
};

/* A zeroed table is empty. */
struct uwc_callers {
	struct uwc_nodes nodes;
	uint64_t latest; /* the time of the last chain that was learnt */
	struct uwc_lesson lessons[UWC_MAX_LESSONS];
	size_t lesson_count;
	struct uwc_sighting *sightings; /* the lessons' frames, each lesson's outermost first */
	size_t sighting_count;
	size_t sighting_capacity;
};

/* Fetches the nodes that a cut chain will need, one with each step. Zeroed, it does nothing. */
struct uwc_scout {
	uint32_t hash;
	uint16_t node;
	uint8_t steps_left;
};

#define UWC_SCOUT_STEPS 8

void uwc_callers_clear(struct uwc_callers *callers);
/*
 * Notes the callers of the chain's first `end` frames, and how the chain ends if that is all of
 * them. What does not fit in memory is not noted.
 */
void uwc_callers_note(struct uwc_callers *callers, const struct unwcore_chain *chain, size_t end,
		      uint64_t now);
/* Learns all that was noted. The cache misses of several chains overlap. */
void uwc_callers_learn(struct uwc_callers *callers);

struct uwc_scout uwc_scout_for(uint64_t thread, const struct unwcore_frame *frame);
void uwc_scout_step(const struct uwc_callers *callers, struct uwc_scout *scout);
/* The node of a frame if the table says what lies beyond it at that time, or else 0. */
uint32_t uwc_callers_find(struct uwc_callers *callers, uint64_t thread,
			  const struct unwcore_frame *frame, uint64_t now);
/* Appends the frames beyond a node, and returns why they end. */
enum unwcore_end uwc_callers_extend(struct uwc_callers *callers, uint32_t node, uint64_t now,
				    struct uwc_frames *frames);
/*
 * Writes up to `capacity` of the callers that a frame had when it was last seen, whether or not
 * they have been stable. Returns how many.
 */
size_t uwc_callers_recall(const struct uwc_callers *callers, uint64_t thread,
			  const struct unwcore_frame *frame, struct unwcore_frame *found,
			  size_t capacity);
