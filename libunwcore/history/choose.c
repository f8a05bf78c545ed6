/* SPDX-License-Identifier: MIT */
/* Counts of (call site, callee) pairs, and the choice of rival that they make. */
#include "history/choose.h"

#include <stdlib.h>

#include "base/map.h"
#include "skew/weights.h"

enum {
	SET_BITS = 13,
	WAYS = 4,
	MAX_COUNT = 4096,
	MAX_CANDIDATE_FRAMES = 16,
	MAX_RECALLED = 3,
	/* How far below sp a leaf is sought. */
	MAX_RETURNED_BYTES = 256,
	CFA_STEP = 8, /* frames of every CPU with skew are a multiple of this */
	/* Skids count as long if one in LONG_SKID_SHARE of about the last 2048 chains says so. */
	SKID_MEMORY_BITS = 11,
	LONG_SKID_SHARE = 40,
};

struct uwc_call_count {
	uint32_t tag;
	uint32_t count;
};

bool uwc_call_counts_start(struct uwc_call_counts *counts)
{
	counts->slots = calloc((size_t)WAYS << SET_BITS, sizeof(counts->slots[0]));
	return counts->slots;
}

void uwc_call_counts_clear(struct uwc_call_counts *counts)
{
	free(counts->slots);
	counts->slots = NULL;
}

/*
 * The pair's slot, or the one that it would replace. ELF addresses make the key hold across
 * processes, and leaving out the module's pointer makes collisions the same in every run.
 */
static struct uwc_call_count *slot_of(const struct uwc_call_counts *counts,
				      const struct unwcore_frame *callee,
				      const struct unwcore_frame *caller, uint32_t *tag)
{
	uint64_t hash = uwc_mix((uwc_mix(caller->vaddr) >> 16) + callee->function);
	struct uwc_call_count *set = &counts->slots[(hash >> (64 - SET_BITS)) * WAYS];
	struct uwc_call_count *rarest = set;

	*tag = (uint32_t)(hash >> 16);
	for (unsigned way = 0; way < WAYS; way++) {
		if (set[way].tag == *tag)
			return &set[way];
		if (set[way].count < rarest->count)
			rarest = &set[way];
	}
	return rarest;
}

void uwc_call_counts_learn(struct uwc_call_counts *counts, const struct unwcore_chain *chain,
			   size_t end)
{
	counts->long_skids -= counts->long_skids >> SKID_MEMORY_BITS;
	if (uwc_chain_frame(chain, 0)->flags & UNWCORE_FRAME_LONG_SKID)
		counts->long_skids += 1 << SKID_MEMORY_BITS;
	for (size_t i = 0; i < end && i + 1 < chain->frame_count; i++) {
		const struct unwcore_frame *callee = uwc_chain_frame(chain, i);
		const struct unwcore_frame *caller = uwc_chain_frame(chain, i + 1);
		struct uwc_call_count *call;
		uint32_t tag;

		if (!uwc_link_is_certain(callee, caller))
			continue;
		call = slot_of(counts, callee, caller, &tag);
		if (call->tag != tag)
			*call = (struct uwc_call_count){ .tag = tag };
		if (call->count < MAX_COUNT)
			call->count++;
	}
}

/* The frames from the user leaf up to one that the chain has too. */
struct candidate_frames {
	struct unwcore_frame frames[MAX_CANDIDATE_FRAMES];
	size_t count;
	size_t shared; /* that last frame's place in the chain */
};

/*
 * A chain of calls is no likelier than its rarest one. A count follows time spent and not calls
 * made, so it is taken by its square root.
 */
static uwc_score score_of(const struct uwc_call_counts *counts,
			  const struct candidate_frames *candidate)
{
	uwc_score score = uwc_score_of_count(candidate->frames[0].weight);
	uint32_t rarest = MAX_COUNT;

	for (size_t i = 1; i < candidate->count; i++) {
		uint32_t tag;
		const struct uwc_call_count *call =
			slot_of(counts, &candidate->frames[i - 1], &candidate->frames[i], &tag);
		uint32_t count = call->tag == tag ? call->count : 0;

		rarest = UWC_MIN(rarest, count);
		if (!count)
			score += uwc_weights->call_unseen;
	}
	return score + uwc_score_of_count(rarest + 1) / 2;
}

/* Cuts the candidate at its first frame from `first` on that the chain has. False if none. */
static bool join(const struct unwcore_chain *chain, size_t leaf, size_t first,
		 struct candidate_frames *candidate)
{
	size_t end = UWC_MIN(chain->frame_count, leaf + MAX_CANDIDATE_FRAMES);

	for (size_t i = first; i < candidate->count; i++) {
		for (candidate->shared = leaf + 1; candidate->shared < end; candidate->shared++) {
			const struct unwcore_frame *frame =
				uwc_chain_frame(chain, candidate->shared);

			if (frame->ip == candidate->frames[i].ip &&
			    frame->cfa == candidate->frames[i].cfa) {
				candidate->count = i + 1;
				return true;
			}
		}
	}
	return false;
}

static void read_frames(const struct unwcore_chain *chain, size_t first, size_t end,
			struct candidate_frames *candidate)
{
	for (candidate->count = 0; first < end && candidate->count < MAX_CANDIDATE_FRAMES; first++)
		candidate->frames[candidate->count++] = *uwc_chain_frame(chain, first);
}

/* Gives a leaf the callers that it last had with that CFA. False if they do not join the chain. */
static bool recall_callers(const struct uwc_stitcher *stitcher, const struct unwcore_chain *chain,
			   size_t leaf, struct candidate_frames *candidate)
{
	candidate->count = 1 + uwc_stitcher_last_callers(stitcher, chain->thread, candidate->frames,
							 candidate->frames + 1, MAX_RECALLED);
	if (!join(chain, leaf, 1, candidate) || candidate->count == 2)
		return false;
	candidate->frames[candidate->count - 1] = *uwc_chain_frame(chain, candidate->shared);
	return true;
}

struct best_candidate {
	struct candidate_frames candidate;
	uwc_score odds; /* against the chain's own candidate */
};

static void weigh(const struct uwc_call_counts *counts, const struct unwcore_chain *chain,
		  size_t leaf, const struct candidate_frames *candidate, uwc_score prior,
		  struct best_candidate *best)
{
	struct candidate_frames own;

	read_frames(chain, leaf, candidate->shared + 1, &own);
	if (!own.count || !own.frames[0].weight)
		return;

	uwc_score odds = prior + score_of(counts, candidate) - score_of(counts, &own);

	if (odds > best->odds)
		*best = (struct best_candidate){ *candidate, odds };
}

/* The leaf's callers may have returned too, so its frame can have lain some way below sp. */
static void weigh_recalled(const struct uwc_call_counts *counts,
			   const struct uwc_stitcher *stitcher, const struct unwcore_chain *chain,
			   size_t leaf, struct candidate_frames *candidate,
			   struct best_candidate *best)
{
	for (unsigned below = 0; below <= MAX_RETURNED_BYTES; below += CFA_STEP) {
		if (recall_callers(stitcher, chain, leaf, candidate))
			weigh(counts, chain, leaf, candidate,
			      below ? uwc_weights->recalled_deeper : 0, best);
		candidate->frames[0].cfa -= CFA_STEP;
	}
}

static size_t end_of_candidate(const struct unwcore_chain *chain, size_t first)
{
	size_t total = (size_t)chain->frame_count + chain->rival_frame_count;

	while (++first < total && !(uwc_chain_frame(chain, first)->flags & UNWCORE_FRAME_RIVAL))
		continue;
	return first;
}

static bool skids_are_long(const struct uwc_call_counts *counts)
{
	return counts->long_skids > (1 << 2 * SKID_MEMORY_BITS) / LONG_SKID_SHARE;
}

/* Marks the caller that the first rival disputes. Any rival has real weight if skids are long. */
static bool mark_disputed(const struct unwcore_chain *chain, size_t leaf,
			  struct uwc_frame_array *frames)
{
	size_t first = chain->frame_count;
	size_t length = end_of_candidate(chain, first) - first;
	size_t at = 1;

	while (at + 1 < length && leaf + at < first &&
	       uwc_chain_frame(chain, first + at)->method != UNWCORE_METHOD_INFERRED)
		at++;
	if (leaf + at >= first || !uwc_frames_copy(frames, chain, 0, first))
		return false;
	frames->items[leaf + at].method = UNWCORE_METHOD_INFERRED;
	return true;
}

bool uwc_choose_candidate(const struct uwc_call_counts *counts, const struct uwc_stitcher *stitcher,
			  const struct unwcore_chain *chain, struct uwc_frame_array *frames)
{
	size_t total = (size_t)chain->frame_count + chain->rival_frame_count;
	struct best_candidate choice;
	struct candidate_frames *best = &choice.candidate;
	size_t leaf = 0;

	choice.odds = 0;
	best->count = 0;
	while (leaf < chain->frame_count &&
	       uwc_chain_frame(chain, leaf)->method == UNWCORE_METHOD_KERNEL)
		leaf++;
	for (size_t first = chain->frame_count; first < total;
	     first = end_of_candidate(chain, first)) {
		struct candidate_frames candidate;

		read_frames(chain, first, end_of_candidate(chain, first), &candidate);
		if (candidate.count == 1)
			weigh_recalled(counts, stitcher, chain, leaf, &candidate, &choice);
		else if (join(chain, leaf, candidate.count - 1, &candidate))
			weigh(counts, chain, leaf, &candidate, 0, &choice);
	}
	if (!best->count)
		return skids_are_long(counts) && mark_disputed(chain, leaf, frames);
	if (!uwc_frames_copy(frames, chain, 0, leaf) ||
	    !UWC_RESERVE(&frames->account, frames->items, frames->capacity, leaf + best->count))
		return false;
	best->frames[0].flags &= ~UNWCORE_FRAME_RIVAL;
	memcpy(frames->items + leaf, best->frames, best->count * sizeof(best->frames[0]));
	frames->count += best->count;
	return uwc_frames_copy(frames, chain, best->shared + 1, chain->frame_count);
}
