/* SPDX-License-Identifier: MIT */
/* Writing the best candidate as the chain, with its doubts marked and its rivals after it. */
#include "skew/repair.h"

#define LONG_SKID 16 /* instructions */
#define MAX_RIVALS 24
#define MAX_RIVAL_FRAMES 12
/* A rival must join the chain within this many frames. */
#define MAX_DISPUTED_FRAMES (2 * MAX_RIVAL_FRAMES)
#define WEIGHT_SCALE 65535

/* Another candidate, beside the chain that was written. */
struct rival {
	struct unwcore_frame frames[MAX_RIVAL_FRAMES];
	size_t count;
	size_t parting; /* the first frame that differs; 0 if none does */
	size_t joining; /* the place of the rival's last frame in the chain; 0 if it has none */
};

/* The user frames of the chain that was written. */
struct written {
	struct unwcore_frame *frames;
	size_t count;
	size_t own; /* those beyond are what the dump says */
};

/* A frame that has returned ended where its caller's sp then was. */
static void write_own_frames(struct uwc_skew_search *search, const struct uwc_candidate *candidate,
			     struct unwcore_frame *frames)
{
	const struct uwc_own_frames *own = &candidate->origin.own;
	struct uwc_spot site;

	memcpy(frames, own->frames, own->count * sizeof(frames[0]));
	for (size_t i = own->count - 1; i > 0; i--)
		if (!frames[i - 1].cfa && frames[i].cfa &&
		    uwc_walk_find(&search->walk, frames[i].ip, true, &site) && site.rule &&
		    site.rule->cfa.where == UWC_IS_REG &&
		    site.rule->cfa.base == search->walk.arch->sp)
			frames[i - 1].cfa =
				frames[i].cfa - (uint64_t)(int64_t)site.rule->cfa.offset;
}

static size_t place_in_chain(const struct written *chain, const struct unwcore_frame *frame)
{
	for (size_t i = chain->own; i < UWC_MIN(chain->count, MAX_DISPUTED_FRAMES); i++)
		if (chain->frames[i].ip == frame->ip && chain->frames[i].cfa == frame->cfa)
			return i;
	return 0;
}

static void compare(struct uwc_skew_search *search, const struct uwc_candidate *candidate,
		    const struct written *chain, struct rival *rival)
{
	write_own_frames(search, candidate, rival->frames);
	rival->count = candidate->origin.own.count;
	rival->parting = rival->joining = 0;
	for (struct uwc_live_frame *live = candidate->caller;
	     live && !rival->joining && rival->count < MAX_RIVAL_FRAMES; live = live->caller) {
		struct unwcore_frame *frame = &rival->frames[rival->count++];

		uwc_live_caller(search, live);
		*frame = uwc_spot_frame(&live->at.spot, live->state.method);
		frame->cfa = live->cfa;
		rival->joining = place_in_chain(chain, frame);
	}
	for (size_t i = 1; i < UWC_MIN(rival->count, chain->count) && !rival->parting; i++)
		if (rival->frames[i].ip != chain->frames[i].ip)
			rival->parting = i;
	/* Recursion repeats return addresses. */
	if (!rival->parting && rival->joining && rival->joining != rival->count - 1)
		rival->parting = UWC_MIN(rival->joining, rival->count - 1);
}

static uint32_t weight_of(uint32_t share)
{
	return uwc_both(share, WEIGHT_SCALE) + 1;
}

static bool is_rival(const struct uwc_skew_search *search, const struct uwc_candidate *candidate)
{
	return candidate != search->best &&
	       candidate->share >= uwc_probability_of(uwc_weights->least_rival);
}

/* Whether fewer than MAX_RIVALS candidates are better. */
static bool is_front_runner(const struct uwc_skew_search *search,
			    const struct uwc_candidate *candidate)
{
	size_t better = 0;

	for (const struct uwc_candidate *other = search->candidates;
	     other < search->candidates + search->candidate_count; other++)
		better += other->share > candidate->share ||
			  (other->share == candidate->share && other < candidate);
	return better <= MAX_RIVALS;
}

/* The share that a return of the leaf to a caller that was not found would have. */
static uint32_t share_of_unknown_caller(const struct uwc_skew_search *search)
{
	const struct uwc_return *leaf = &search->returns[0];
	uwc_score odds;

	if (!search->return_count)
		return 0;
	odds = leaf->unknown_caller - search->evidence;
	odds -= uwc_score_either(odds, 0);
	return odds < uwc_weights->least_rival ? 0 : uwc_probability_of(odds);
}

/* Marks the frames that candidates with real weight dispute. */
static void mark_doubts(struct uwc_skew_search *search, const struct written *chain,
			uint32_t real_doubt)
{
	uint64_t doubts[MAX_DISPUTED_FRAMES] = { [1] = share_of_unknown_caller(search) };
	uint64_t doubt = doubts[1];
	struct rival rival;

	for (size_t i = 0; i < search->candidate_count; i++) {
		const struct uwc_candidate *candidate = &search->candidates[i];

		if (!is_rival(search, candidate))
			continue;
		compare(search, candidate, chain, &rival);
		if (!rival.parting)
			continue;
		doubt += candidate->share;
		for (size_t at = rival.parting; at == rival.parting || at < rival.joining; at++)
			doubts[at] += candidate->share;
	}
	for (size_t i = 1; i < UWC_MIN(chain->count, UWC_COUNT(doubts)); i++)
		if (doubt > real_doubt &&
		    doubts[i] >
			    uwc_both(real_doubt, uwc_probability_of(uwc_weights->doubt_of_frame)))
			chain->frames[i].method = UNWCORE_METHOD_INFERRED;
}

/* Returns how many frames were written. */
static size_t write_rivals(struct uwc_skew_search *search, const struct written *chain, size_t room)
{
	struct unwcore_frame *next = chain->frames + chain->count;
	uint32_t unknown = share_of_unknown_caller(search);
	size_t used = 0;
	struct rival rival;

	for (size_t i = 0; i < search->candidate_count; i++) {
		const struct uwc_candidate *candidate = &search->candidates[i];

		if (!is_rival(search, candidate) || !is_front_runner(search, candidate))
			continue;
		compare(search, candidate, chain, &rival);
		if (!rival.parting || !rival.joining || rival.count > room - used)
			continue;
		rival.frames[rival.count - 1] = chain->frames[rival.joining];
		for (size_t at = rival.parting; at == rival.parting || at + 1 < rival.count; at++)
			rival.frames[at].method = UNWCORE_METHOD_INFERRED;
		rival.frames[0].flags |= UNWCORE_FRAME_RIVAL;
		rival.frames[0].weight = weight_of(candidate->share);
		memcpy(next + used, rival.frames, rival.count * sizeof(rival.frames[0]));
		used += rival.count;
	}
	/* The leaf alone stands for the callers that other samples show for it. */
	if (unknown && used < room) {
		next[used] = search->returns[0].origin.own.frames[0];
		if (!next[used].cfa)
			next[used].cfa = search->walk.stack.start;
		next[used].flags |= UNWCORE_FRAME_RIVAL;
		next[used++].weight = weight_of(unknown);
	}
	return used;
}

static bool has_rivals(const struct uwc_skew_search *search)
{
	for (size_t i = 0; i < search->candidate_count; i++)
		if (is_rival(search, &search->candidates[i]))
			return true;
	return share_of_unknown_caller(search);
}

bool uwc_emit_best(struct uwc_skew_search *search, struct uwc_walk *walk, uwc_score doubt,
		   struct uwc_state *state, struct uwc_chain *chain, struct unwcore_result *result)
{
	const struct uwc_candidate *best = search->best;
	struct written written = { chain->frames + chain->count, 0, best->origin.own.count };
	struct unwcore_frame own[UWC_MAX_OWN_FRAMES];

	write_own_frames(search, best, own);
	if (best->origin.own.steps > LONG_SKID)
		own[0].flags |= UNWCORE_FRAME_LONG_SKID;
	if (walk->note)
		uwc_note_repair(search, walk, chain->count, own[0].cfa);
	for (size_t i = 0; i < written.own; i++)
		if (!uwc_chain_add(chain, own[i]))
			return false;
	chain->end = UNWCORE_END_TRUNCATED;
	if (best->caller) {
		*state = best->caller->state;
		state->method = best->is_scanned ? UNWCORE_METHOD_INFERRED : best->method;
		if (!has_rivals(search))
			return true;
		uwc_walk_chain(walk, state, chain);
	}
	written.count = (size_t)(chain->frames + chain->count - written.frames);
	mark_doubts(search, &written, uwc_probability_of(doubt));
	result->rival_frame_count = write_rivals(search, &written, chain->capacity - chain->count);
	if (result->rival_frame_count)
		written.frames[0].weight = weight_of(best->share);
	return false;
}
