/* SPDX-License-Identifier: MIT */
/*
 * Collecting candidates and ranking them. They end their own frames at different heights of the
 * stack, so each is credited with all the return addresses that it explains up to one horizon:
 *
 *                          candidate A     candidate B
 *     | return address 2 |  a live link     its first link    <- the horizon
 *     | return address 1 |  its first link  unexplained
 */
#include "base/map.h"
#include "skew/repair.h"

/* So many callers are followed in search of a link that is proof. */
#define MAX_UNPROVEN_LINKS 3
#define MAX_WEIGHED_LINKS 16
#define MAX_STALE_FRAMES 6

/* NULL if the pc is in no mapping, or if there is no room. */
static struct uwc_live_frame *find_live_frame(struct uwc_skew_search *search,
					      const struct uwc_state *state)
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

	struct uwc_state state = frame->state;
	enum uwc_step step = uwc_leave_frame(&search->walk, &frame->at.spot, &state, &frame->cfa);

	frame->is_stepped = true;
	frame->caller = NULL;
	if (step != UWC_STEP_OK || !state.is_return)
		frame->link = step == UWC_STEP_BAD ? UWC_LINK_NONE : UWC_LINK_UNSEEN;
	else
		frame->link = uwc_link_read(&search->walk, state.regs.value[search->walk.arch->pc],
					    &frame->at);
	if (step == UWC_STEP_OK && frame->link != UWC_LINK_NONE)
		frame->caller = find_live_frame(search, &state);
	return frame->caller;
}

static bool has_own_frames(const struct uwc_candidate *candidate, const struct uwc_own_frames *own)
{
	if (candidate->origin.own.count != own->count)
		return false;
	for (size_t i = own->count; i-- > 1;)
		if (candidate->origin.own.frames[i].ip != own->frames[i].ip)
			return false;
	return true;
}

struct uwc_candidate *uwc_candidate_support(struct uwc_skew_search *search,
					    const struct uwc_origin *origin, uint64_t cfa,
					    uwc_score score)
{
	for (size_t i = 0; i < search->candidate_count; i++) {
		struct uwc_own_frames *own = &search->candidates[i].origin.own;

		if (own->frames[own->count - 1].cfa == cfa &&
		    has_own_frames(&search->candidates[i], &origin->own)) {
			own->score = uwc_score_either(own->score, origin->own.score + score);
			search->is_ranked = false;
			return &search->candidates[i];
		}
	}
	return NULL;
}

/* A free place; or that of the worst candidate, if this score is better. */
static struct uwc_candidate *make_room(struct uwc_skew_search *search, uwc_score score)
{
	struct uwc_candidate *worst = NULL;

	if (search->candidate_count < UWC_MAX_CANDIDATES)
		return &search->candidates[search->candidate_count++];
	for (size_t i = 0; i < UWC_MAX_CANDIDATES; i++) {
		struct uwc_candidate *other = &search->candidates[i];
		uwc_score its = other->origin.own.score + uwc_link_score(other->link);

		if (its < score) {
			score = its;
			worst = other;
		}
	}
	return worst;
}

struct uwc_candidate *uwc_candidate_add(struct uwc_skew_search *search,
					const struct uwc_origin *origin, uint64_t cfa,
					const struct uwc_state *caller, uwc_score score)
{
	struct uwc_walk *walk = &search->walk;
	struct uwc_candidate *candidate = uwc_candidate_support(search, origin, cfa, score);
	enum uwc_link link = UWC_LINK_UNSEEN;
	struct uwc_live_frame *live = NULL;

	if (candidate)
		return candidate;
	if (caller) {
		link = uwc_link_read(walk, caller->regs.value[walk->arch->pc], &origin->at);
		live = link == UWC_LINK_NONE ? NULL : find_live_frame(search, caller);
	}
	if (caller ? !live : walk->sample->flags & UNWCORE_SAMPLE_WHOLE_STACK)
		return NULL;
	score += origin->own.score;
	candidate = make_room(search, score + uwc_link_score(link));
	if (!candidate)
		return NULL;
	*candidate = (struct uwc_candidate){ .origin = *origin,
					     .caller = live,
					     .link = link,
					     .method = caller ? caller->method : 0 };
	candidate->origin.own.score = score;
	candidate->origin.own.frames[origin->own.count - 1].cfa = cfa;
	search->is_ranked = false;
	return candidate;
}

static void check_link(struct uwc_skew_search *search, enum uwc_link *link,
		       const struct uwc_live_frame *caller, const struct uwc_callee *callee)
{
	if (*link == UWC_LINK_UNCHECKED && caller)
		*link = uwc_link_check(&search->walk, &caller->at.spot, callee);
}

static uint64_t add_function(uint64_t hash, uint64_t addr, uint64_t vaddr, uint64_t function)
{
	return uwc_mix(hash ^ hash >> 32) + (function ? addr - vaddr + function : addr);
}

/* Whether the callers beyond a frame go astray before one of their links is proof. */
static bool goes_astray(struct uwc_skew_search *search, struct uwc_live_frame *frame)
{
	for (unsigned i = 0; frame && i < MAX_UNPROVEN_LINKS; i++, frame = frame->caller) {
		uwc_live_caller(search, frame);
		if (frame->link == UWC_LINK_NONE || uwc_link_is_proof(frame->link))
			return frame->link == UWC_LINK_NONE;
	}
	return false;
}

/* Whether a frame is what earlier calls left behind. Its links are then true, but soon break off.
 */
static bool is_stale(struct uwc_skew_search *search, struct uwc_live_frame *frame)
{
	for (unsigned i = 0;
	     frame && i < MAX_STALE_FRAMES && frame->at.spot.method == UNWCORE_METHOD_CFI;
	     i++, frame = frame->caller)
		if (!uwc_live_caller(search, frame))
			return frame->link == UWC_LINK_NONE;
	return false;
}

/* Sets the candidate's score and functions. With `checks`, no link is left unchecked. */
static void weigh(struct uwc_skew_search *search, struct uwc_candidate *candidate, uint64_t horizon,
		  bool checks)
{
	const struct uwc_own_frames *own = &candidate->origin.own;
	struct uwc_live_frame *frame = candidate->caller;
	bool is_guessed = candidate->is_scanned || (own->count > 1 && !own->slots);
	enum uwc_link link;

	if (checks)
		check_link(search, &candidate->link, frame, &candidate->origin.at);
	link = candidate->link;
	candidate->score = own->score + (frame ? uwc_link_score(link) : uwc_weights->beyond_dump);
	/* Earlier calls leave whole chains behind, so further links cannot save a hopeless start.
	 */
	if (candidate->score < uwc_weights->least_score) {
		candidate->score = UWC_IMPOSSIBLE;
		return;
	}
	candidate->functions = 0;
	for (size_t i = 1; i < own->count; i++)
		candidate->functions = add_function(candidate->functions, own->frames[i].ip,
						    own->frames[i].vaddr, own->frames[i].function);
	for (unsigned i = 0; frame && link != UWC_LINK_NONE; i++, frame = frame->caller) {
		const struct uwc_spot *spot = &frame->at.spot;

		candidate->functions = add_function(candidate->functions, spot->addr,
						    spot->place.vaddr, spot->function);
		if (uwc_live_sp(frame) >= horizon || i == MAX_WEIGHED_LINKS) {
			if (is_guessed && is_stale(search, frame))
				candidate->score += uwc_weights->chain_stale;
			else if (!uwc_link_is_proof(link) && goes_astray(search, frame))
				candidate->score += uwc_weights->chain_broken;
			break;
		}
		if (uwc_live_caller(search, frame) && checks)
			check_link(search, &frame->link, frame->caller, &frame->at);
		link = frame->link;
		/* A link that leaps the horizon is compared with none of the others'. */
		if (link == UWC_LINK_NONE ||
		    (frame->caller && uwc_live_sp(frame->caller) <= horizon))
			candidate->score += uwc_link_score(link);
	}
}

/* Weighs the candidates whose score is at least `least`, rules out the rest, and returns the top.
 */
static uwc_score weigh_all(struct uwc_skew_search *search, uwc_score least, bool checks)
{
	struct uwc_candidate *end = search->candidates + search->candidate_count;
	uwc_score top = UWC_IMPOSSIBLE;
	uint64_t horizon = 0;

	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		if (candidate->score >= least && candidate->caller)
			horizon = UWC_MAX(horizon, uwc_live_sp(candidate->caller));
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++) {
		if (candidate->score >= least)
			weigh(search, candidate, horizon, checks);
		else
			candidate->score = UWC_IMPOSSIBLE;
		top = UWC_MAX(top, candidate->score);
	}
	return top;
}

/* The best candidate is the best of those whose functions, whatever the call sites, are likeliest.
 */
static void share_out(struct uwc_skew_search *search, uwc_score top)
{
	struct uwc_candidate *end = search->candidates + search->candidate_count;
	uint64_t total = 0;
	uint64_t most = 0;

	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		total += candidate->share = uwc_probability_of(candidate->score - top);
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++)
		candidate->share = (uint32_t)((uint64_t)candidate->share * UWC_CERTAIN / total);
	for (struct uwc_candidate *candidate = search->candidates; candidate < end; candidate++) {
		uint64_t sum = 0;

		for (const struct uwc_candidate *other = search->candidates;
		     candidate->share && other < end; other++)
			sum += other->functions == candidate->functions ? other->share : 0;
		if (sum > most || (sum && sum == most && candidate->share > search->best->share)) {
			most = sum;
			search->best = candidate;
		}
	}
}

/* The score of the best candidate and its equals, by their own words alone. */
static uwc_score weigh_evidence(struct uwc_skew_search *search)
{
	uwc_score evidence = UWC_IMPOSSIBLE;

	for (size_t i = 0; i < search->candidate_count; i++) {
		struct uwc_candidate alone = search->candidates[i];

		if (!alone.share || alone.functions != search->best->functions)
			continue;
		weigh(search, &alone, 0, false);
		/* Another account would explain most of the same words, so only the weakest counts.
		 */
		alone.score -=
			alone.origin.own.slots +
			UWC_MAX(uwc_link_score(alone.link) - alone.origin.own.weakest_slot, 0);
		evidence = uwc_score_either(evidence, alone.score);
	}
	return evidence;
}

static void admit_all(struct uwc_skew_search *search)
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
	admit_all(search);
	top = weigh_all(search, 0, false);

	/* Checks are dear, so only candidates that could win get them, unless those all lose by it.
	 */
	uwc_score checked = weigh_all(search, top - uwc_weights->out_of_reach, true);

	if (checked < top - uwc_weights->out_of_reach / 2) {
		admit_all(search);
		checked = weigh_all(search, 0, true);
	}
	top = checked;
	if (top < UWC_IMPOSSIBLE / 2)
		return;
	share_out(search, top);

	uwc_score evidence = weigh_evidence(search);

	if (evidence < search->evidence)
		search->best = NULL;
	else
		search->evidence = evidence;
}
