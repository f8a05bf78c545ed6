/* SPDX-License-Identifier: MIT */
/*
 * Candidates for a sample whose registers and dump are from the interrupt. Each stop of the paths
 * says where return addresses must lie. Here the function has made a call, and that has pushed:
 *
 *     cfa - 8 | return address   |  must follow a call that leads to the function
 *             | its frame        |  <- sp + depth: the sp that the rule at the start expects
 *     sp + 8  | return address   |  must be that of the call that the path made
 *     sp      | a saved register |  <- the sampled sp
 */
#include "skew/repair.h"

/* The paths from one origin. */
struct survey {
	struct uwc_skew_search *search;
	const struct uwc_origin *origin;
	struct uwc_paths paths;
};

static uint64_t addr_of(const struct survey *survey, uint64_t vaddr)
{
	return uwc_spot_addr(&survey->origin->at.spot, vaddr);
}

/* Where a call in progress has put its return address. 0 if sp has since moved unknowably. */
static uint64_t slot_of(const struct survey *survey, const struct uwc_made_call *call,
			struct uwc_stack_change change, uint64_t sp)
{
	if (call->before.unknown_moves != change.unknown_moves)
		return 0;
	return sp + (uint64_t)((int64_t)change.depth - call->before.depth) -
	       survey->search->walk.arch->call_push;
}

/* The score of the return addresses of the calls in progress; IMPOSSIBLE if one is missing. */
static uwc_score weigh_made_calls(const struct survey *survey, struct uwc_stack_change change,
				  uint64_t sp)
{
	uwc_score score = 0;

	for (size_t i = change.call; i; i = survey->paths.calls[i].before.call) {
		const struct uwc_made_call *call = &survey->paths.calls[i];
		uint64_t slot = slot_of(survey, call, change, sp);
		uint64_t word;

		if (slot && (!uwc_stack_word(&survey->search->walk.stack, slot, &word) ||
			     word != addr_of(survey, call->return_vaddr)))
			return UWC_IMPOSSIBLE;
		score += uwc_weights->call_made;
	}
	return score;
}

/* The origin's CFA, if its rule and the change of sp are enough to tell; else 0. */
static uint64_t predict_cfa(const struct survey *survey, struct uwc_stack_change change,
			    uint64_t sp)
{
	const struct uwc_rule *rule = survey->origin->at.spot.rule;

	if (!rule || rule->cfa.where != UWC_IS_REG || change.unknown_moves ||
	    rule->cfa.base != survey->search->walk.arch->sp || rule->flags & UWC_RULE_OVERWRITTEN)
		return 0;
	return sp + (uint64_t)((int64_t)change.depth + rule->cfa.offset);
}

/* Most stops are ruled out by this one word, which spares finding their rules. */
static bool has_no_return_address(const struct survey *survey, uint64_t cfa)
{
	struct uwc_walk *walk = &survey->search->walk;
	uint64_t word;

	return uwc_stack_word(&walk->stack, cfa - walk->arch->call_push, &word) &&
	       uwc_link_read(walk, word, &survey->origin->at) == UWC_LINK_NONE;
}

/* Adds the candidate that the thread is in this state, having changed the stack in this way. */
static struct uwc_candidate *propose(const struct survey *survey, struct uwc_stack_change change,
				     struct uwc_state *state, uwc_score score)
{
	struct uwc_skew_search *search = survey->search;
	uint64_t sp = state->regs.value[search->walk.arch->sp];
	uint64_t predicted = predict_cfa(survey, change, sp);
	uint64_t cfa = predicted;
	struct uwc_candidate *known;
	enum uwc_step step;

	score += weigh_made_calls(survey, change, sp);
	if (score < UWC_IMPOSSIBLE / 2)
		return NULL;
	if (cfa && (known = uwc_candidate_support(search, survey->origin, cfa, score)))
		return known;
	if (cfa && change.breaks_rule && has_no_return_address(survey, cfa))
		return NULL;
	step = uwc_leave_from_stop(&search->walk, &survey->origin->at.spot, &survey->paths, change,
				   state, &cfa);
	if ((step != UWC_STEP_OK && step != UWC_STEP_BEYOND) || (predicted && cfa != predicted))
		return NULL;
	uwc_pop_frame_records(&search->walk, &state->regs);
	return uwc_candidate_add(search, survey->origin, cfa, step == UWC_STEP_OK ? state : NULL,
				 score);
}

static void propose_at_stop(const struct survey *survey, const struct uwc_stop *stop,
			    uwc_score score)
{
	struct uwc_skew_search *search = survey->search;
	struct uwc_state state = { .regs = search->sampled };
	unsigned steps = survey->origin->own.steps + stop->steps;
	struct uwc_candidate *candidate;

	state.regs.value[search->walk.arch->pc] = addr_of(survey, stop->vaddr);
	candidate = propose(survey, stop->change, &state, score);
	if (candidate && (!candidate->has_steps || steps < candidate->origin.own.steps)) {
		candidate->origin.own.steps = steps;
		candidate->has_steps = true;
		candidate->reaches_skid_ip = search->skid_ip;
	}
}

/* That unseen code has run, and has left so many bytes on the stack. */
static uwc_score weigh_unseen(const struct survey *survey, const struct uwc_stop *stop,
			      uint64_t bytes)
{
	uwc_score beyond = uwc_score_of_probability(stop->beyond);

	if (bytes)
		return beyond + uwc_weights->lost_moved_sp -
		       2 * uwc_score_either(
				   uwc_score_of_count(bytes / survey->search->walk.arch->word_size),
				   uwc_weights->usual_frame);
	return uwc_score_either(uwc_score_of_probability(stop->probability),
				beyond + uwc_weights->lost_same_sp);
}

/* The path is lost inside a call that it made, so that call's return address is in the dump. */
static void try_lost_in_call(const struct survey *survey, const struct uwc_stop *stop)
{
	struct uwc_skew_search *search = survey->search;
	const struct uwc_stack *stack = &search->walk.stack;
	const struct uwc_made_call *call = &survey->paths.calls[stop->change.call];
	uint64_t expected = slot_of(survey, call, stop->change, stack->start);
	uint64_t addr = addr_of(survey, call->return_vaddr);
	struct uwc_dump_return found;

	for (found.sp = 0; uwc_dump_find(search, addr, stop->beyond ? 0 : expected, &found);) {
		uint64_t slot = found.sp - search->walk.arch->call_push;
		uint64_t base = expected ? expected : stack->start;
		struct uwc_state state;

		uwc_dump_resume(search, &found, &state);
		propose(survey, call->before, &state,
			weigh_unseen(survey, stop, slot > base ? slot - base : base - slot) +
				uwc_weights->call_made);
	}
}

/*
 * The path is lost in the origin's own frame, at a jump through a pointer. That may be a `switch`,
 * after which the function goes on; or a tail call, which keeps only its return address.
 */
static void try_lost_in_frame(const struct survey *survey, const struct uwc_stop *stop)
{
	static const struct uwc_stack_change unknown = { .unknown_moves = 1, .breaks_rule = true };
	struct uwc_skew_search *search = survey->search;
	const struct uwc_dump_return *found;

	if (!search->skid_ip && (stop->probability || stop->steps))
		propose_at_stop(survey, stop, weigh_unseen(survey, stop, 0));
	for (size_t i = 0;
	     (stop->beyond || search->skid_ip) && (found = uwc_dump_return(search, i)); i++) {
		uint64_t bytes = found->sp - search->walk.stack.start;
		uwc_score score = weigh_unseen(
			survey, stop, bytes - UWC_MIN(bytes, search->walk.arch->call_push));
		struct uwc_candidate *candidate;
		struct uwc_state state;

		if (survey->origin->own.score + score + uwc_weights->link_direct <
		    uwc_weights->least_score)
			break;
		if (found->place.module == survey->origin->at.spot.place.module &&
		    uwc_is_in_function(&search->walk, found->addr, found->place.is_return,
				       &survey->origin->at.spot)) {
			uwc_dump_resume(search, found, &state);
			propose(survey, unknown, &state,
				score + (found->place.is_return ? uwc_weights->lost_makes_call +
									  uwc_weights->call_made
								: 0));
		}
		if (!found->place.is_return ||
		    uwc_candidate_support(search, survey->origin, found->sp, score))
			continue;
		uwc_dump_resume(search, found, &state);
		candidate = uwc_candidate_add(search, survey->origin, found->sp, &state, score);
		if (candidate)
			candidate->is_scanned = true;
	}
}

static void propose_followed(const struct survey *survey, bool breaks_rule)
{
	uwc_score bonus = survey->search->skid_ip ? uwc_weights->skid_ip_reached : 0;

	for (size_t i = 0; i < survey->paths.stop_count; i++) {
		const struct uwc_stop *stop = &survey->paths.stops[i];

		if (!stop->is_lost && stop->change.breaks_rule == breaks_rule)
			propose_at_stop(survey, stop,
					uwc_score_of_probability(stop->probability) + bonus);
	}
}

static uwc_site_visitor visit_site;

static struct uwc_return *try_origin(struct uwc_skew_search *search,
				     const struct uwc_origin *origin, const struct uwc_law *law,
				     int32_t pops)
{
	struct survey survey;
	const struct uwc_stop *end;

	survey.search = search;
	survey.origin = origin;
	uwc_follow_from(search, origin, law, pops, &survey.paths);
	end = survey.paths.stops + survey.paths.stop_count;
	/*
	 * The first stop to give a CFA gives the caller's registers too. One that has overwritten
	 * the frame pointer finds it where it was saved, which is as true of the stops before it.
	 */
	propose_followed(&survey, true);
	propose_followed(&survey, false);
	for (const struct uwc_stop *stop = survey.paths.stops; stop < end; stop++)
		if (stop->is_lost)
			(stop->change.call ? try_lost_in_call : try_lost_in_frame)(&survey, stop);
	return uwc_return_add(search, origin, &survey.paths, visit_site);
}

static void visit_site(struct uwc_skew_search *search, const struct uwc_return *from,
		       struct uwc_origin *site)
{
	try_origin(search, site, &from->law, from->pops);
}

void uwc_search_late(struct uwc_skew_search *search, const struct uwc_law *law, uwc_score prior)
{
	search->leaf.own.score = prior;
	uwc_return_use_branch_record(search, try_origin(search, &search->leaf, law, 0));
}

void uwc_search_without_path(struct uwc_skew_search *search, uwc_score prior)
{
	struct survey survey;

	survey.search = search;
	survey.origin = &search->leaf;
	search->leaf.own.score = prior;
	try_lost_in_frame(&survey, &(struct uwc_stop){ .beyond = UWC_CERTAIN, .is_lost = true });
}
