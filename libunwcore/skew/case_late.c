/* SPDX-License-Identifier: MIT */
/*
 * Candidates for a sample whose registers and dump are from the interrupt. Each endpoint of the
 * paths says where return addresses must lie. Here the function has made a call, and that has
 * pushed:
 *
 *     cfa - 8 | return address   |  must follow a call that leads to the function
 *             | its frame        |  <- sp + depth: the sp that the rule at the start expects
 *     sp + 8  | return address   |  must be that of the call that the path made
 *     sp      | a saved register |  <- the sampled sp
 */
#include "skew/repair.h"

/* The paths from the last of some inner frames. */
struct late_paths {
	struct uwc_skew_search *search;
	const struct uwc_inner_frames *inner;
	struct uwc_paths paths;
};

static uint64_t addr_of(const struct late_paths *late, uint64_t vaddr)
{
	return uwc_runtime_addr(&late->inner->last.info, vaddr);
}

/* Where a call in progress has put its return address. 0 if sp has since moved unknowably. */
static uint64_t slot_of(const struct late_paths *late, const struct uwc_made_call *call,
			struct uwc_stack_change change, uint64_t sp)
{
	if (call->before.unknown_moves != change.unknown_moves)
		return 0;
	return sp + (uint64_t)((int64_t)change.depth - call->before.depth) -
	       late->search->walk.arch->call_push;
}

/* The score of the return addresses of the calls in progress; IMPOSSIBLE if one is missing. */
static uwc_score weigh_made_calls(const struct late_paths *late, struct uwc_stack_change change,
				  uint64_t sp)
{
	uwc_score score = 0;

	for (size_t i = change.call; i; i = late->paths.calls[i].before.call) {
		const struct uwc_made_call *call = &late->paths.calls[i];
		uint64_t slot = slot_of(late, call, change, sp);
		uint64_t word;

		if (slot && (!uwc_stack_word(&late->search->walk.stack, slot, &word) ||
			     word != addr_of(late, call->return_vaddr)))
			return UWC_IMPOSSIBLE;
		score += uwc_weights->call_made;
	}
	return score;
}

/* That frame's CFA, if its rule and the change of sp are enough to tell; else 0. */
static uint64_t predict_cfa(const struct late_paths *late, struct uwc_stack_change change,
			    uint64_t sp)
{
	const struct uwc_rule *rule = late->inner->last.info.rule;

	if (!rule || rule->cfa.where != UWC_IS_REG || change.unknown_moves ||
	    rule->cfa.base != late->search->walk.arch->sp || rule->flags & UWC_RULE_OVERWRITTEN)
		return 0;
	return sp + (uint64_t)((int64_t)change.depth + rule->cfa.offset);
}

/* Most endpoints are ruled out by this one word, which spares unwinding from them. */
static bool has_no_return_address(const struct late_paths *late, uint64_t cfa)
{
	struct uwc_walk *walk = &late->search->walk;
	const struct uwc_rule *rule = late->inner->last.info.rule;
	uint64_t word;

	return rule->ra.where == UWC_AT_CFA &&
	       uwc_stack_word(&walk->stack, cfa + (uint64_t)(int64_t)rule->ra.offset, &word) &&
	       uwc_match_call(walk, word, &late->inner->last) == UWC_MATCH_NONE;
}

/* Adds the candidate that the thread is in this state, having changed the stack in this way. */
static struct uwc_candidate *propose(const struct late_paths *late, struct uwc_stack_change change,
				     struct uwc_frame_state *state, uwc_score score)
{
	struct uwc_skew_search *search = late->search;
	uint64_t sp = state->regs.value[search->walk.arch->sp];
	uint64_t predicted = predict_cfa(late, change, sp);
	uint64_t cfa = predicted;
	struct uwc_candidate *known;
	enum uwc_step step;

	score += weigh_made_calls(late, change, sp);
	if (score < UWC_IMPOSSIBLE / 2)
		return NULL;
	if (cfa && (known = uwc_candidate_support(search, late->inner, cfa, score)))
		return known;
	if (cfa && has_no_return_address(late, cfa))
		return NULL;
	step = uwc_leave_from_endpoint(&search->walk, &late->inner->last.info, &late->paths, change,
				       state, &cfa);
	if ((step != UWC_STEP_OK && step != UWC_STEP_BEYOND) || (predicted && cfa != predicted))
		return NULL;
	uwc_pop_frame_records(&search->walk, &state->regs);
	return uwc_candidate_add(search, late->inner, cfa, step == UWC_STEP_OK ? state : NULL,
				 score);
}

static void propose_at_endpoint(const struct late_paths *late, const struct uwc_endpoint *endpoint,
				uwc_score score)
{
	struct uwc_skew_search *search = late->search;
	struct uwc_frame_state state = { .regs = search->sampled };
	unsigned steps = late->inner->steps + endpoint->steps;
	struct uwc_candidate *candidate;

	state.regs.value[search->walk.arch->pc] = addr_of(late, endpoint->vaddr);
	candidate = propose(late, endpoint->change, &state, score);
	if (candidate && (!candidate->has_steps || steps < candidate->inner.steps)) {
		candidate->inner.steps = steps;
		candidate->has_steps = true;
		candidate->reaches_skid_ip = search->regs_ip;
	}
}

/* The score of code that could not be followed having run, and left so many bytes on the stack. */
static uwc_score weigh_unseen(const struct late_paths *late, const struct uwc_endpoint *endpoint,
			      uint64_t bytes)
{
	uwc_score later_probability = uwc_score_of_probability(endpoint->later_probability);

	if (bytes)
		return later_probability + uwc_weights->lost_moved_sp -
		       2 * uwc_score_either(
				   uwc_score_of_count(bytes / late->search->walk.arch->word_size),
				   uwc_weights->usual_frame);
	return uwc_score_either(uwc_score_of_probability(endpoint->probability),
				later_probability + uwc_weights->lost_same_sp);
}

/* The path is lost inside a call that it made, so that call's return address is in the dump. */
static void try_lost_in_call(const struct late_paths *late, const struct uwc_endpoint *endpoint)
{
	struct uwc_skew_search *search = late->search;
	const struct uwc_stack *stack = &search->walk.stack;
	const struct uwc_made_call *call = &late->paths.calls[endpoint->change.call];
	uint64_t expected = slot_of(late, call, endpoint->change, stack->start);
	uint64_t addr = addr_of(late, call->return_vaddr);
	struct uwc_return_address found;

	for (found.sp = 0; uwc_find_return_address(
		     search, addr, endpoint->later_probability ? 0 : expected, &found);) {
		uint64_t slot = found.sp - search->walk.arch->call_push;
		uint64_t base = expected ? expected : stack->start;
		struct uwc_frame_state state;

		uwc_state_after_return(search, &found, &state);
		propose(late, call->before, &state,
			weigh_unseen(late, endpoint, slot > base ? slot - base : base - slot) +
				uwc_weights->call_made);
	}
}

/*
 * The path is lost in the frame where it began, at a jump through a pointer. That may be a
 * `switch`, after which the function goes on; or a tail call, which keeps only its return address.
 */
static void try_lost_in_frame(const struct late_paths *late, const struct uwc_endpoint *endpoint)
{
	static const struct uwc_stack_change unknown = { .unknown_moves = 1, .breaks_rule = true };
	struct uwc_skew_search *search = late->search;
	const struct uwc_return_address *found;

	if (!search->regs_ip && (endpoint->probability || endpoint->steps))
		propose_at_endpoint(late, endpoint, weigh_unseen(late, endpoint, 0));
	for (size_t i = 0; (endpoint->later_probability || search->regs_ip) &&
			   (found = uwc_nth_return_address(search, i));
	     i++) {
		uint64_t bytes = found->sp - search->walk.stack.start;
		uwc_score score = weigh_unseen(
			late, endpoint, bytes - UWC_MIN(bytes, search->walk.arch->call_push));
		struct uwc_candidate *candidate;
		struct uwc_frame_state state;

		if (late->inner->score + score + uwc_weights->match_direct <
		    uwc_weights->least_score)
			break;
		if (found->pc.module == late->inner->last.info.pc.module &&
		    uwc_is_in_function(&search->walk, found->addr, found->pc.is_return,
				       &late->inner->last.info)) {
			uwc_state_after_return(search, found, &state);
			propose(late, unknown, &state,
				score + (found->pc.is_return ? uwc_weights->lost_makes_call +
								       uwc_weights->call_made
							     : 0));
		}
		if (!found->pc.is_return ||
		    uwc_candidate_support(search, late->inner, found->sp, score))
			continue;
		uwc_state_after_return(search, found, &state);
		candidate = uwc_candidate_add(search, late->inner, found->sp, &state, score);
		if (candidate)
			candidate->is_scanned = true;
	}
}

static void propose_followed(const struct late_paths *late, bool breaks_rule)
{
	uwc_score bonus = late->search->regs_ip ? uwc_weights->skid_ip_reached : 0;

	for (size_t i = 0; i < late->paths.endpoint_count; i++) {
		const struct uwc_endpoint *endpoint = &late->paths.endpoints[i];

		if (!endpoint->is_lost && endpoint->change.breaks_rule == breaks_rule)
			propose_at_endpoint(late, endpoint,
					    uwc_score_of_probability(endpoint->probability) +
						    bonus);
	}
}

static uwc_site_visitor visit_site;

static struct uwc_returned_frame *try_paths_from(struct uwc_skew_search *search,
						 const struct uwc_inner_frames *inner,
						 const struct uwc_skid_distribution *skid,
						 int32_t pops)
{
	struct late_paths late;
	const struct uwc_endpoint *end;

	late.search = search;
	late.inner = inner;
	uwc_follow_from(search, inner, skid, pops, &late.paths);
	end = late.paths.endpoints + late.paths.endpoint_count;
	/*
	 * The first endpoint to give a CFA gives the caller's registers too. One that has
	 * overwritten the frame pointer finds it where it was saved, which is as true of the
	 * endpoints before it.
	 */
	propose_followed(&late, true);
	propose_followed(&late, false);
	for (const struct uwc_endpoint *endpoint = late.paths.endpoints; endpoint < end; endpoint++)
		if (endpoint->is_lost)
			(endpoint->change.call ? try_lost_in_call : try_lost_in_frame)(&late,
										       endpoint);
	return uwc_returned_add(search, inner, &late.paths, visit_site);
}

static void visit_site(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
		       struct uwc_inner_frames *site)
{
	try_paths_from(search, site, &from->skid, from->pops);
}

void uwc_search_late(struct uwc_skew_search *search, const struct uwc_skid_distribution *skid,
		     uwc_score prior)
{
	search->leaf.score = prior;
	uwc_try_known_return(search, try_paths_from(search, &search->leaf, skid, 0));
}

void uwc_search_without_path(struct uwc_skew_search *search, uwc_score prior)
{
	struct late_paths late;

	late.search = search;
	late.inner = &search->leaf;
	search->leaf.score = prior;
	try_lost_in_frame(
		&late, &(struct uwc_endpoint){ .later_probability = UWC_CERTAIN, .is_lost = true });
}
