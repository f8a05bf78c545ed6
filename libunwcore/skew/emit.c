/* SPDX-License-Identifier: MIT */
/* Writing the best reading of a sample as its chain, with the doubts and the rivals. */
#include <inttypes.h>
#include <stdio.h>

#include "skew/search.h"

enum {
	LONG_SKID = 16, /* instructions */
	MAX_RIVALS = 24,
	MAX_RIVAL_FRAMES = 12,
};

/* Shares of the total score. */
#define REAL_DOUBT_AFTER 0.04
#define REAL_DOUBT_LATE 0.07
#define LEAST_RIVAL 0.0005
#define LEAST_OPEN_RIVAL 0.003
#define WEIGHT_SCALE 65535

/* A reading beside the chain that was written. */
struct rival {
	struct unwcore_frame frames[MAX_RIVAL_FRAMES];
	size_t count;
	size_t parting; /* the first frame that differs; 0 if none does */
	size_t joining; /* the place of the rival's last frame in the chain; 0 if it has none */
};

static size_t place_in_chain(const struct unwcore_frame *frames, size_t count,
			     const struct unwcore_frame *frame)
{
	for (size_t i = 1; i < UWC_MIN(count, 2 * MAX_RIVAL_FRAMES); i++)
		if (frames[i].ip == frame->ip && frames[i].cfa == frame->cfa)
			return i;
	return 0;
}

/* Frames up to `own` are the best reading's own; beyond them, its chain is what the dump says. */
static void compare(const struct uwc_skew_reading *reading, const struct unwcore_frame *frames,
		    size_t count, size_t own, struct rival *rival)
{
	memcpy(rival->frames, reading->frames, reading->count * sizeof(reading->frames[0]));
	rival->count = reading->count;
	rival->parting = rival->joining = 0;
	for (const struct uwc_joint *joint = reading->joint;
	     joint && joint->stepped && !rival->joining && rival->count < MAX_RIVAL_FRAMES;
	     joint = joint->caller) {
		struct unwcore_frame *frame = &rival->frames[rival->count++];

		*frame = uwc_spot_frame(&joint->spot, joint->state.method);
		frame->cfa = joint->cfa;
		rival->joining = place_in_chain(frames, count, frame);
		if (rival->joining < own)
			rival->joining = 0;
	}
	for (size_t i = 1; i < UWC_MIN(rival->count, count) && !rival->parting; i++)
		if (rival->frames[i].ip != frames[i].ip)
			rival->parting = i;
	/* Recursion repeats return addresses. */
	if (!rival->parting && rival->joining && rival->joining != rival->count - 1)
		rival->parting = UWC_MIN(rival->joining, rival->count - 1);
}

/* Marks the frames that rivals with real weight dispute. */
static void mark_doubts(const struct uwc_search *search, const struct uwc_skew_reading *best,
			struct unwcore_frame *frames, size_t count)
{
	double doubts[2 * MAX_RIVAL_FRAMES] = { 0 };
	double real_doubt = search->walk->sample->skew == UNWCORE_SKEW_AFTER ? REAL_DOUBT_AFTER
									     : REAL_DOUBT_LATE;
	double doubt = 0;
	struct rival rival;

	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];

		if (reading == best || reading->score < LEAST_RIVAL)
			continue;
		compare(reading, frames, count, best->count, &rival);
		if (!rival.parting)
			continue;
		doubt += reading->score;
		for (size_t at = rival.parting; at == rival.parting || at < rival.joining; at++)
			doubts[at] += reading->score;
	}
	for (size_t i = 1; i < UWC_MIN(count, UWC_COUNT(doubts)); i++)
		if (doubt > real_doubt && doubts[i] > real_doubt / 2)
			frames[i].method = UNWCORE_METHOD_INFERRED;
}

static uint32_t weight_of(const struct uwc_skew_reading *reading)
{
	return (uint32_t)(reading->score * WEIGHT_SCALE) + 1;
}

/* Whether fewer than MAX_RIVALS readings are better. */
static bool is_front_runner(const struct uwc_search *search, const struct uwc_skew_reading *reading)
{
	size_t better = 0;

	for (const struct uwc_skew_reading *other = search->readings;
	     other < search->readings + search->reading_count; other++)
		better += other->score > reading->score ||
			  (other->score == reading->score && other < reading);
	return reading->score >= LEAST_RIVAL && better <= MAX_RIVALS;
}

static size_t write_rivals(const struct uwc_search *search, const struct uwc_skew_reading *best,
			   struct uwc_chain *chain, size_t leaf)
{
	struct unwcore_frame *frames = chain->frames + leaf;
	size_t used = chain->count;
	struct rival rival;

	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];

		if (reading == best || !is_front_runner(search, reading))
			continue;
		compare(reading, frames, chain->count - leaf, best->count, &rival);
		if (!rival.parting || !rival.joining || rival.count > chain->capacity - used)
			continue;
		rival.frames[rival.count - 1] = frames[rival.joining];
		for (size_t at = rival.parting; at == rival.parting || at + 1 < rival.count; at++)
			rival.frames[at].method = UNWCORE_METHOD_INFERRED;
		rival.frames[0].flags |= UNWCORE_FRAME_RIVAL;
		rival.frames[0].weight = weight_of(reading);
		memcpy(chain->frames + used, rival.frames, rival.count * sizeof(rival.frames[0]));
		used += rival.count;
	}
	return used - chain->count;
}

/* The leaf alone stands for a return to a caller that only other samples can name. */
static size_t write_open_rival(const struct uwc_search *search, const struct uwc_skew_reading *best,
			       const struct uwc_chain *chain, size_t used)
{
	double weight = best->score * search->return_weight / best->weight;

	if ((best->gain == UWC_GAIN_CERTAIN && best->count == 1) || weight < LEAST_OPEN_RIVAL ||
	    used == chain->capacity)
		return 0;
	chain->frames[used] = best->frames[0];
	chain->frames[used].cfa = search->return_cfa;
	chain->frames[used].flags |= UNWCORE_FRAME_RIVAL;
	chain->frames[used].weight = (uint32_t)(UWC_MIN(weight, 1) * WEIGHT_SCALE);
	return 1;
}

static void describe(const struct uwc_search *search, const struct uwc_skew_reading *best,
		     size_t leaf)
{
	uwc_skew_note_leaf(search->walk, leaf, &search->leaf, search->sampled, best->frames[0].cfa);
	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];
		char text[(UWC_MAX_OWN_FRAMES + 1) * 40] = "";
		size_t length = 0;

		if (reading->score < LEAST_RIVAL)
			continue;
		for (size_t at = 1; at < reading->count; at++)
			length += snprintf(text + length, sizeof(text) - length,
					   "%#" PRIx64 "%s, then ", reading->frames[at].ip,
					   reading->frames[at].method == UNWCORE_METHOD_INFERRED
						   ? " (gone)"
						   : "");
		if (reading->joint)
			uwc_walk_note(search->walk, leaf, "repair",
				      "%s (%.1f%%): returns to %s%#" PRIx64 " with sp %#" PRIx64,
				      reading == best ? "chosen" : "rival", 100 * reading->score,
				      text, reading->joint->spot.addr,
				      uwc_joint_sp(search, reading->joint));
		else
			uwc_walk_note(search->walk, leaf, "repair",
				      "%s (%.1f%%): returns to %sa caller beyond the dump",
				      reading == best ? "chosen" : "rival", 100 * reading->score,
				      text);
	}
}

/* With no path to it, or no clear way on to the callee, a return address may be a newer one. */
static bool may_be_later_call(const struct uwc_skew_reading *reading)
{
	return reading->method == UNWCORE_METHOD_SCAN || reading->gain < UWC_GAIN_UNSEEN;
}

size_t uwc_readings_emit(struct uwc_search *search, const struct uwc_skew_reading *best,
			 struct uwc_chain *chain)
{
	size_t leaf = chain->count;
	size_t own = UWC_MIN(best->count, chain->capacity - leaf);
	size_t rivals;

	if (search->walk->note)
		describe(search, best, leaf);
	memcpy(chain->frames + leaf, best->frames, own * sizeof(best->frames[0]));
	chain->count += own;
	chain->end = own < best->count ? UNWCORE_END_TOO_DEEP : UNWCORE_END_TRUNCATED;
	if (own == best->count && best->joint) {
		struct uwc_state caller = best->joint->state;

		caller.method = may_be_later_call(best) ? UNWCORE_METHOD_INFERRED : best->method;
		uwc_walk_chain(search->walk, &caller, chain);
	}
	if (best->steps > LONG_SKID)
		chain->frames[leaf].flags |= UNWCORE_FRAME_LONG_SKID;
	mark_doubts(search, best, chain->frames + leaf, chain->count - leaf);
	rivals = write_rivals(search, best, chain, leaf);
	rivals += write_open_rival(search, best, chain, chain->count + rivals);
	if (rivals)
		chain->frames[leaf].weight = weight_of(best);
	return rivals;
}
