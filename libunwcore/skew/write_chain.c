/* SPDX-License-Identifier: MIT */
/* Writing the best candidate as the chain, with its doubts marked and its rivals after it. */
#include "skew/repair.h"

#define MAX_WRITTEN_CANDIDATES 24
#define MAX_COMPARED_FRAMES 12
/* A rival must join the chain within this many frames. */
#define MAX_DISPUTED_FRAMES (2 * MAX_COMPARED_FRAMES)
#define WEIGHT_SCALE 65535

/* Another candidate, beside the chain that was written. */
struct comparison {
	struct unwcore_frame frames[MAX_COMPARED_FRAMES];
	size_t count;
	size_t first_difference; /* the first frame that differs; 0 if none does */
	size_t shared; /* the place of the rival's last frame in the chain; 0 if it has none */
};

/* The user frames of the chain that was written. */
struct written {
	struct unwcore_frame *frames;
	size_t count;
	size_t inner_count; /* those beyond are what the dump says */
};

/* A frame that has returned ended where its caller's sp then was. */
static void write_inner_frames(struct uwc_skew_search *search,
			       const struct uwc_candidate *candidate, struct unwcore_frame *frames)
{
	const struct uwc_inner_frames *inner = &candidate->inner;
	struct uwc_address_info site;

	memcpy(frames, inner->frames, inner->count * sizeof(frames[0]));
	for (size_t i = inner->count - 1; i > 0; i--)
		if (!frames[i - 1].cfa && frames[i].cfa &&
		    uwc_walk_find(&search->walk, frames[i].ip, true, &site) && site.rule &&
		    site.rule->cfa.where == UWC_IS_REG &&
		    site.rule->cfa.base == search->walk.arch->sp)
			frames[i - 1].cfa =
				frames[i].cfa - (uint64_t)(int64_t)site.rule->cfa.offset;
}

static size_t index_in_chain(const struct written *chain, const struct unwcore_frame *frame)
{
	for (size_t i = chain->inner_count; i < UWC_MIN(chain->count, MAX_DISPUTED_FRAMES); i++)
		if (chain->frames[i].ip == frame->ip && chain->frames[i].cfa == frame->cfa)
			return i;
	return 0;
}

static void compare(struct uwc_skew_search *search, const struct uwc_candidate *candidate,
		    const struct written *chain, struct comparison *other)
{
	write_inner_frames(search, candidate, other->frames);
	other->count = candidate->inner.count;
	other->first_difference = other->shared = 0;
	for (struct uwc_live_frame *live = candidate->caller;
	     live && !other->shared && other->count < MAX_COMPARED_FRAMES; live = live->caller) {
		struct unwcore_frame *frame = &other->frames[other->count++];

		uwc_live_caller(search, live);
		*frame = uwc_info_frame(&live->at.info, live->state.method);
		frame->cfa = live->cfa;
		other->shared = index_in_chain(chain, frame);
	}
	for (size_t i = 1; i < UWC_MIN(other->count, chain->count) && !other->first_difference; i++)
		if (other->frames[i].ip != chain->frames[i].ip)
			other->first_difference = i;
	/* Recursion repeats return addresses. */
	if (!other->first_difference && other->shared && other->shared != other->count - 1)
		other->first_difference = UWC_MIN(other->shared, other->count - 1);
}

static uint32_t weight_of(uint32_t probability)
{
	return uwc_probability_of_both(probability, WEIGHT_SCALE) + 1;
}

static bool is_plausible(const struct uwc_skew_search *search,
			 const struct uwc_candidate *candidate)
{
	return candidate != search->best &&
	       candidate->probability >= uwc_probability_of(uwc_weights->least_plausible);
}

/* Whether at most MAX_WRITTEN_CANDIDATES are likelier. */
static bool is_among_likeliest(const struct uwc_skew_search *search,
			       const struct uwc_candidate *candidate)
{
	size_t better = 0;

	for (const struct uwc_candidate *other = search->candidates;
	     other < search->candidates + search->candidate_count; other++)
		better += other->probability > candidate->probability ||
			  (other->probability == candidate->probability && other < candidate);
	return better <= MAX_WRITTEN_CANDIDATES;
}

/* The share that a return of the leaf to a caller that was not found would have. */
static uint32_t unknown_caller_probability(const struct uwc_skew_search *search)
{
	const struct uwc_returned_frame *leaf = &search->returned[0];
	uwc_score odds;

	if (!search->returned_count)
		return 0;
	odds = leaf->unknown_caller - search->evidence;
	odds -= uwc_score_either(odds, 0);
	return odds < uwc_weights->least_plausible ? 0 : uwc_probability_of(odds);
}

/* Marks the frames that candidates with real weight dispute. */
static void mark_doubts(struct uwc_skew_search *search, const struct written *chain,
			uint32_t threshold)
{
	uint64_t doubts[MAX_DISPUTED_FRAMES] = { [1] = unknown_caller_probability(search) };
	uint64_t doubt = doubts[1];
	struct comparison other;

	for (size_t i = 0; i < search->candidate_count; i++) {
		const struct uwc_candidate *candidate = &search->candidates[i];

		if (!is_plausible(search, candidate))
			continue;
		compare(search, candidate, chain, &other);
		if (!other.first_difference)
			continue;
		doubt += candidate->probability;
		for (size_t at = other.first_difference;
		     at == other.first_difference || at < other.shared; at++)
			doubts[at] += candidate->probability;
	}
	for (size_t i = 1; i < UWC_MIN(chain->count, UWC_COUNT(doubts)); i++)
		if (doubt > threshold &&
		    doubts[i] > uwc_probability_of_both(
					threshold, uwc_probability_of(uwc_weights->doubt_of_frame)))
			chain->frames[i].method = UNWCORE_METHOD_INFERRED;
}

/* Returns how many frames were written. */
static size_t write_other_candidates(struct uwc_skew_search *search, const struct written *chain,
				     size_t room)
{
	struct unwcore_frame *next = chain->frames + chain->count;
	uint32_t unknown = unknown_caller_probability(search);
	size_t used = 0;
	struct comparison other;

	for (size_t i = 0; i < search->candidate_count; i++) {
		const struct uwc_candidate *candidate = &search->candidates[i];

		if (!is_plausible(search, candidate) || !is_among_likeliest(search, candidate))
			continue;
		compare(search, candidate, chain, &other);
		if (!other.first_difference || !other.shared || other.count > room - used)
			continue;
		other.frames[other.count - 1] = chain->frames[other.shared];
		for (size_t at = other.first_difference;
		     at == other.first_difference || at + 1 < other.count; at++)
			other.frames[at].method = UNWCORE_METHOD_INFERRED;
		other.frames[0].flags |= UNWCORE_FRAME_RIVAL;
		other.frames[0].weight = weight_of(candidate->probability);
		memcpy(next + used, other.frames, other.count * sizeof(other.frames[0]));
		used += other.count;
	}
	/* The leaf alone stands for the callers that other samples show for it. */
	if (unknown && used < room) {
		next[used] = search->returned[0].inner.frames[0];
		if (!next[used].cfa)
			next[used].cfa = search->walk.stack.start;
		next[used].flags |= UNWCORE_FRAME_RIVAL;
		next[used++].weight = weight_of(unknown);
	}
	return used;
}

static bool has_other_candidates(const struct uwc_skew_search *search)
{
	for (size_t i = 0; i < search->candidate_count; i++)
		if (is_plausible(search, &search->candidates[i]))
			return true;
	return unknown_caller_probability(search);
}

bool uwc_write_best(struct uwc_skew_search *search, struct uwc_walk *walk, uwc_score doubt,
		    struct uwc_frame_state *state, struct uwc_chain *chain,
		    struct unwcore_result *result)
{
	const struct uwc_candidate *best = search->best;
	struct written written = { chain->frames + chain->count, 0, best->inner.count };
	struct unwcore_frame inner[UWC_MAX_INNER_FRAMES];

	write_inner_frames(search, best, inner);
	if (best->inner.steps > UWC_SHORT_SKID)
		inner[0].flags |= UNWCORE_FRAME_LONG_SKID;
	if (walk->explain)
		uwc_explain_repair(search, walk, chain->count, inner[0].cfa);
	for (size_t i = 0; i < written.inner_count; i++)
		if (!uwc_chain_add(chain, inner[i]))
			return false;
	chain->end = UNWCORE_END_TRUNCATED;
	if (best->caller) {
		*state = best->caller->state;
		state->method = best->is_scanned ? UNWCORE_METHOD_INFERRED : best->method;
		if (!has_other_candidates(search))
			return true;
		uwc_walk_chain(walk, state, chain);
	}
	written.count = (size_t)(chain->frames + chain->count - written.frames);
	mark_doubts(search, &written, uwc_probability_of(doubt));
	result->rival_frame_count =
		write_other_candidates(search, &written, chain->capacity - chain->count);
	if (result->rival_frame_count)
		written.frames[0].weight = weight_of(best->probability);
	return false;
}
