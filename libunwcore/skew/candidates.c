/* SPDX-License-Identifier: MIT */
/*
 * Collecting candidates and ranking them. Their first callers lie at different heights of the
 * stack. To compare like with like, each is credited with the return addresses that it explains up
 * to the highest of those heights, `common_sp`:
 *
 *                            candidate A         candidate B
 *      | return address 2 |  its second caller   its first caller    <- common_sp
 *      | return address 1 |  its first caller    unexplained
 */
#include "base/map.h"
#include "skew/repair.h"

/* So many callers are followed in search of a match that is proof. */
#define MAX_UNPROVEN_CALLERS 3
#define MAX_WEIGHED_CALLERS 16
#define MAX_STALE_FRAMES 6

/* NULL if the pc is in no mapping, or if there is no room. */
static struct uwc_live_frame *find_live_frame(struct uwc_skew_search *search,
					      const struct uwc_frame_state *state)
{
	const struct uwc_arch *arch = search->walk.arch;
	const uint64_t *regs = state->regs.value;
	struct uwc_live_frame *frame = search->live;

	for (; frame < search->live + search->live_count; frame++)
		if (frame->state.regs.value[arch->sp] == regs[arch->sp] &&
		    frame->state.regs.value[arch->pc] == regs[arch->pc] &&
		    frame->state.regs.value[arch->fp] == regs[arch->fp])
			return frame;
	if (search->live_count == UWC_MAX_LIVE_FRAMES ||
	    !uwc_callee_find(&search->walk, regs[arch->pc], state->is_return, &frame->at))
		return NULL;
	search->live_count++;
	frame->state = *state;
	frame->is_stepped = false;
	return frame;
}

struct uwc_live_frame *uwc_live_caller(struct uwc_skew_search *search, struct uwc_live_frame *frame)
{
	if (frame->is_stepped)
		return frame->caller;

	struct uwc_frame_state state = frame->state;
	enum uwc_step step = uwc_leave_frame(&search->walk, &frame->at.info, &state, &frame->cfa);

	frame->is_stepped = true;
	frame->caller = NULL;
	if (step != UWC_STEP_OK || !state.is_return)
		frame->match = step == UWC_STEP_BAD ? UWC_MATCH_NONE : UWC_MATCH_UNKNOWN;
	else
		frame->match = uwc_match_call(&search->walk,
					      state.regs.value[search->walk.arch->pc], &frame->at);
	if (step == UWC_STEP_OK && frame->match != UWC_MATCH_NONE)
		frame->caller = find_live_frame(search, &state);
	return frame->caller;
}

static bool has_inner_frames(const struct uwc_candidate *candidate,
			     const struct uwc_inner_frames *inner)
{
	if (candidate->inner.count != inner->count)
		return false;
	for (size_t i = inner->count; i-- > 1;)
		if (candidate->inner.frames[i].ip != inner->frames[i].ip)
			return false;
	return true;
}

struct uwc_candidate *uwc_candidate_support(struct uwc_skew_search *search,
					    const struct uwc_inner_frames *inner, uint64_t cfa,
					    uwc_score score)
{
	for (size_t i = 0; i < search->candidate_count; i++) {
		struct uwc_inner_frames *known = &search->candidates[i].inner;

		if (known->frames[known->count - 1].cfa == cfa &&
		    has_inner_frames(&search->candidates[i], inner)) {
			known->score = uwc_score_either(known->score, inner->score + score);
			search->is_ranked = false;
			return &search->candidates[i];
		}
	}
	return NULL;
}

/* A free element; or that of the worst candidate, if this score is better. */
static struct uwc_candidate *make_room(struct uwc_skew_search *search, uwc_score score)
{
	struct uwc_candidate *worst = NULL;

	if (search->candidate_count < UWC_MAX_CANDIDATES)
		return &search->candidates[search->candidate_count++];
	for (size_t i = 0; i < UWC_MAX_CANDIDATES; i++) {
		struct uwc_candidate *other = &search->candidates[i];
		uwc_score its = other->inner.score + uwc_match_score(other->match);

		if (its < score) {
			score = its;
			worst = other;
		}
	}
	return worst;
}

struct uwc_candidate *uwc_candidate_add(struct uwc_skew_search *search,
					const struct uwc_inner_frames *inner, uint64_t cfa,
					const struct uwc_frame_state *caller, uwc_score score)
{
	struct uwc_walk *walk = &search->walk;
	struct uwc_candidate *candidate = uwc_candidate_support(search, inner, cfa, score);
	enum uwc_call_match match = UWC_MATCH_UNKNOWN;
	struct uwc_live_frame *live = NULL;

	if (candidate)
		return candidate;
	if (caller) {
		match = uwc_match_call(walk, caller->regs.value[walk->arch->pc], &inner->last);
		live = match == UWC_MATCH_NONE ? NULL : find_live_frame(search, caller);
	}
	if (caller ? !live : walk->sample->flags & UNWCORE_SAMPLE_WHOLE_STACK)
		return NULL;
	score += inner->score;
	candidate = make_room(search, score + uwc_match_score(match));
	if (!candidate)
		return NULL;
	*candidate = (struct uwc_candidate){ .inner = *inner,
					     .caller = live,
					     .match = match,
					     .method = caller ? caller->method : 0 };
	candidate->inner.score = score;
	candidate->inner.frames[inner->count - 1].cfa = cfa;
	search->is_ranked = false;
	return candidate;
}

static void check_tail_call(struct uwc_skew_search *search, enum uwc_call_match *match,
			    const struct uwc_live_frame *caller, const struct uwc_callee *callee)
{
	if (*match == UWC_MATCH_UNCHECKED && caller)
		*match = uwc_match_tail_call(&search->walk, &caller->at.info, callee);
}

static uint64_t add_function(uint64_t hash, uint64_t addr, uint64_t vaddr, uint64_t function)
{
	return uwc_mix(hash ^ hash >> 32) + (function ? addr - vaddr + function : addr);
}

/* Whether the chain beyond a frame hits a non-call before any of its matches is proof. */
static bool breaks_off(struct uwc_skew_search *search, struct uwc_live_frame *frame)
{
	for (unsigned i = 0; frame && i < MAX_UNPROVEN_CALLERS; i++, frame = frame->caller) {
		uwc_live_caller(search, frame);
		if (frame->match == UWC_MATCH_NONE || uwc_match_is_proof(frame->match))
			return frame->match == UWC_MATCH_NONE;
	}
	return false;
}

/*
 * Whether a frame was left behind by calls that have returned. Such a frame matches its first
 * callers, but newer data has overwritten one a little further up.
 */
static bool is_stale(struct uwc_skew_search *search, struct uwc_live_frame *frame)
{
	for (unsigned i = 0;
	     frame && i < MAX_STALE_FRAMES && frame->at.info.method == UNWCORE_METHOD_CFI;
	     i++, frame = frame->caller)
		if (!uwc_live_caller(search, frame))
			return frame->match == UWC_MATCH_NONE;
	return false;
}

/* Sets the candidate's score and functions. With `checks`, tail calls are followed. */
static void weigh(struct uwc_skew_search *search, struct uwc_candidate *candidate,
		  uint64_t common_sp, bool checks)
{
	const struct uwc_inner_frames *inner = &candidate->inner;
	struct uwc_live_frame *frame = candidate->caller;
	bool is_unproven = candidate->is_scanned || (inner->count > 1 && !inner->slots_score);
	enum uwc_call_match match;

	if (checks)
		check_tail_call(search, &candidate->match, frame, &candidate->inner.last);
	match = candidate->match;
	candidate->score =
		inner->score + (frame ? uwc_match_score(match) : uwc_weights->beyond_dump);
	/*
	 * Further matches must not lift so low a score: they may be a chain that earlier calls
	 * left.
	 */
	if (candidate->score < uwc_weights->least_score) {
		candidate->score = UWC_IMPOSSIBLE;
		return;
	}
	candidate->functions = 0;
	for (size_t i = 1; i < inner->count; i++)
		candidate->functions =
			add_function(candidate->functions, inner->frames[i].ip,
				     inner->frames[i].vaddr, inner->frames[i].function);
	for (unsigned i = 0; frame && match != UWC_MATCH_NONE; i++, frame = frame->caller) {
		const struct uwc_address_info *info = &frame->at.info;

		candidate->functions = add_function(candidate->functions, info->addr,
						    info->pc.vaddr, info->function);
		if (uwc_live_sp(frame) >= common_sp || i == MAX_WEIGHED_CALLERS) {
			if (is_unproven && is_stale(search, frame))
				candidate->score += uwc_weights->chain_stale;
			else if (!uwc_match_is_proof(match) && breaks_off(search, frame))
				candidate->score += uwc_weights->chain_broken;
			break;
		}
		if (uwc_live_caller(search, frame) && checks)
			check_tail_call(search, &frame->match, frame->caller, &frame->at);
		match = frame->match;
		/* A return address above common_sp has no counterpart in the others. */
		if (match == UWC_MATCH_NONE ||
		    (frame->caller && uwc_live_sp(frame->caller) <= common_sp))
			candidate->score += uwc_match_score(match);
	}
}

/*
 * Weighs the candidates whose score is at least `least`, rules out the rest, and returns the top.
 */
static uwc_score weigh_all(struct uwc_skew_search *search, uwc_score least, bool checks)
{
	struct uwc_candidate *end = search->candidates + search->candidate_count;
	uwc_score top = UWC_IMPOSSIBLE;
	uint64_t common_sp = 0;

	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		if (candidate->score >= least && candidate->caller)
			common_sp = UWC_MAX(common_sp, uwc_live_sp(candidate->caller));
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++) {
		if (candidate->score >= least)
			weigh(search, candidate, common_sp, checks);
		else
			candidate->score = UWC_IMPOSSIBLE;
		top = UWC_MAX(top, candidate->score);
	}
	return top;
}

/*
 * Candidates that differ only in their call sites form a group. Takes the likeliest candidate of
 * the likeliest group.
 */
static void choose_best(struct uwc_skew_search *search, uwc_score top)
{
	struct uwc_candidate *end = search->candidates + search->candidate_count;
	uint64_t total = 0;
	uint64_t most = 0;

	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		total += candidate->probability = uwc_probability_of(candidate->score - top);
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		candidate->probability =
			(uint32_t)((uint64_t)candidate->probability * UWC_CERTAIN / total);
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++) {
		uint64_t sum = 0;

		for (const struct uwc_candidate *other = search->candidates;
		     candidate->probability && other < end; other++)
			sum += other->functions == candidate->functions ? other->probability : 0;
		if (sum > most ||
		    (sum && sum == most && candidate->probability > search->best->probability)) {
			most = sum;
			search->best = candidate;
		}
	}
}

/* The score of the best candidate's group, counting no caller beyond the first. */
static uwc_score weigh_evidence(struct uwc_skew_search *search)
{
	uwc_score evidence = UWC_IMPOSSIBLE;

	for (size_t i = 0; i < search->candidate_count; i++) {
		struct uwc_candidate alone = search->candidates[i];

		if (!alone.probability || alone.functions != search->best->functions)
			continue;
		weigh(search, &alone, 0, false);
		/*
		 * An untried candidate would explain most of the same return slots, so only the
		 * lowest of their scores counts as evidence against it.
		 */
		alone.score -=
			alone.inner.slots_score +
			UWC_MAX(uwc_match_score(alone.match) - alone.inner.weakest_slot_score, 0);
		evidence = uwc_score_either(evidence, alone.score);
	}
	return evidence;
}

static void reset_scores(struct uwc_skew_search *search)
{
	for (size_t i = 0; i < search->candidate_count; i++)
		search->candidates[i].score = 0;
}

void uwc_candidates_rank(struct uwc_skew_search *search)
{
	uwc_score top;

	if (search->is_ranked)
		return;
	search->is_ranked = true;
	search->best = NULL;
	search->evidence = uwc_weights->least_score;
	reset_scores(search);
	top = weigh_all(search, 0, false);

	/*
	 * Following tail calls is slow, so it is done only for candidates that could win. If those
	 * all lose by it, it is done for every candidate.
	 */
	uwc_score checked = weigh_all(search, top - uwc_weights->tail_call_margin, true);

	if (checked < top - uwc_weights->tail_call_margin / 2) {
		reset_scores(search);
		checked = weigh_all(search, 0, true);
	}
	top = checked;
	if (top < UWC_IMPOSSIBLE / 2)
		return;
	choose_best(search, top);

	uwc_score evidence = weigh_evidence(search);

	if (evidence < search->evidence)
		search->best = NULL;
	else
		search->evidence = evidence;
}
