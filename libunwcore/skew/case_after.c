/* SPDX-License-Identifier: MIT */
/*
 * Candidates for a sample whose registers are one instruction late. That fixes the leaf's CFA. But
 * the dump is taken later still, so a frame may have returned and its caller made another call:
 *
 *              at the sample             in the dump
 *     cfa     | the caller's frame |    | the caller's frame |
 *     cfa - 8 | after `call leaf`  |    | after `call other` |
 *     sp      | the leaf's frame   |    | other's frame      |
 */
#include "skew/repair.h"

/* The dump is taken up to this many instructions after the sampled one. */
#define DUMP_SKID 12

static uwc_site_visitor visit_site;

static uint64_t pc_of(const struct uwc_skew_search *search, const struct uwc_frame_state *state)
{
	return state->regs.value[search->walk.arch->pc];
}

static const struct uwc_endpoint *endpoint_at_skid_ip(const struct uwc_skew_search *search,
						      const struct uwc_inner_frames *inner,
						      const struct uwc_paths *paths)
{
	for (const struct uwc_endpoint *endpoint = paths->endpoints;
	     endpoint < paths->endpoints + paths->endpoint_count; endpoint++)
		if (!endpoint->is_lost &&
		    uwc_runtime_addr(&inner->last.info, endpoint->vaddr) == search->dump_ip)
			return endpoint;
	return NULL;
}

/* The last inner frame is still there when the dump is taken, so its return slot is true. */
static void try_staying(struct uwc_skew_search *search, const struct uwc_inner_frames *inner,
			const struct uwc_paths *paths, uint32_t probability,
			const struct uwc_frame_state *caller)
{
	const struct uwc_endpoint *endpoint = endpoint_at_skid_ip(search, inner, paths);
	struct uwc_candidate *candidate =
		uwc_candidate_add(search, inner, inner->frames[inner->count - 1].cfa, caller,
				  uwc_score_of_probability(probability) +
					  (endpoint ? uwc_weights->skid_ip_reached : 0));

	if (candidate && endpoint && !candidate->reaches_skid_ip) {
		candidate->inner.steps += endpoint->steps;
		candidate->reaches_skid_ip = true;
	}
}

/*
 * Goes on from a frame whose CFA is known. The caller's pc is the word in the return slot, or 0 if
 * that is below the dump. There is no caller if it is above.
 */
static struct uwc_returned_frame *try_frame(struct uwc_skew_search *search,
					    const struct uwc_inner_frames *inner,
					    const struct uwc_skid_distribution *skid,
					    const struct uwc_paths *paths,
					    const struct uwc_frame_state *caller)
{
	uint32_t stays = uwc_skid_at_least(skid, 0) - uwc_skid_at_least(&paths->after_return, 0);
	uint64_t word = caller ? pc_of(search, caller) : 0;
	struct uwc_returned_frame *returned;

	if (stays && (word || !caller))
		try_staying(search, inner, paths, stays, caller);
	returned = caller ? uwc_returned_add(search, inner, paths, visit_site) : NULL;
	if (!returned)
		return NULL;
	returned->caller = *caller;
	/* An unknown caller would have had to overwrite the slot too. */
	if (word)
		returned->unknown_caller += uwc_weights->slot_overwritten;
	if (uwc_match_call(&search->walk, word, &inner->last) != UWC_MATCH_NONE)
		uwc_try_call_site(search, returned, word, 0, caller->method);
	return returned;
}

/* The likelihood of the word in a return slot, given that its frame has returned to `site`. */
static uwc_score weigh_slot(const struct uwc_inner_frames *site,
			    const struct uwc_skid_distribution *skid, const struct uwc_paths *paths,
			    uint64_t word)
{
	uint32_t all = uwc_skid_at_least(skid, 0);
	uint64_t writes_word = 0;
	uint64_t writes_other = 0;

	for (size_t i = 1; i < paths->call_count; i++) {
		const struct uwc_made_call *call = &paths->calls[i];

		if (uwc_runtime_addr(&site->last.info, call->return_vaddr) == word)
			writes_word += call->probability;
		else if (!call->before.call && !call->before.depth)
			writes_other += call->probability;
	}
	if (word == site->last.info.addr)
		return UWC_MAX(uwc_score_of_probability(all - UWC_MIN(writes_other, all)) -
				       uwc_score_of_probability(all),
			       uwc_weights->slot_kept);
	return uwc_score_either(uwc_weights->slot_overwritten +
					uwc_score_of_probability(uwc_skid_at_least(skid, 1)),
				uwc_weights->call_made + uwc_score_of_probability(writes_word)) -
	       uwc_score_of_probability(all);
}

/* The score of the match from a site that is itself the word in the return slot. */
static uwc_score weigh_kept(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
			    const struct uwc_inner_frames *site)
{
	enum uwc_call_match match =
		uwc_match_call(&search->walk, site->last.info.addr, &from->inner.last);

	if (match == UWC_MATCH_UNCHECKED)
		match = uwc_match_tail_call(&search->walk, &site->last.info, &from->inner.last);
	return match > UWC_MATCH_ELSEWHERE ? uwc_match_score(match) : UWC_IMPOSSIBLE;
}

static void visit_site(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
		       struct uwc_inner_frames *site)
{
	struct unwcore_frame *frame = &site->frames[site->count - 1];
	uint64_t word = pc_of(search, &from->caller);
	struct uwc_frame_state state = from->caller;
	struct uwc_paths paths;
	uwc_score slot = word == site->last.info.addr ? weigh_kept(search, from, site) : 0;
	enum uwc_step step;

	if (slot == UWC_IMPOSSIBLE)
		return;
	state.regs.value[search->walk.arch->pc] = site->last.info.addr;
	/* The callee's saved registers have been overwritten along with its return address. */
	if (word != site->last.info.addr &&
	    state.regs.value[search->walk.arch->sp] > search->walk.stack.start) {
		uwc_recover_fp(&search->walk, &state.regs);
		uwc_find_fp_by_return_address(search, &site->last, &state.regs);
	}
	step = uwc_leave_frame(&search->walk, &site->last.info, &state, &frame->cfa);
	if (step != UWC_STEP_OK && step != UWC_STEP_BEYOND)
		return;
	uwc_follow_from(search, site, &from->skid, 0, &paths);
	if (word) {
		slot += weigh_slot(site, &from->skid, &paths, word);
		site->score += slot;
		site->slots_score += UWC_MAX(slot, 0);
		site->weakest_slot_score = UWC_MIN(site->weakest_slot_score, UWC_MAX(slot, 0));
	}
	try_frame(search, site, &from->skid, &paths, step == UWC_STEP_OK ? &state : NULL);
}

enum uwc_step uwc_leave_leaf_after(struct uwc_skew_search *search, struct uwc_frame_state *state,
				   uint64_t *cfa)
{
	const struct uwc_arch *arch = search->walk.arch;
	const struct uwc_frame_effect *instruction = &search->instruction;
	const struct uwc_address_info *leaf = &search->leaf.last.info;
	struct uwc_stack_change change = { 0 };

	*state = (struct uwc_frame_state){ .regs = search->sampled };
	if (instruction->flow == UWC_FLOW_RETURN) {
		/* Arguments that it has popped are part of the caller's frame. */
		*cfa = state->regs.value[arch->sp] -= instruction->sp_offset - arch->call_push;
		state->regs.value[arch->pc] = 0;
		state->is_return = true;
		return UWC_STEP_OK;
	}
	uwc_stack_change_add(&change, arch, uwc_rule_bases(arch, leaf->rule), instruction);
	state->regs.value[arch->pc] = leaf->addr + instruction->length;
	return uwc_leave_from_endpoint(&search->walk, leaf, NULL, change, state, cfa);
}

void uwc_search_after(struct uwc_skew_search *search, uwc_score prior)
{
	struct uwc_inner_frames leaf = search->leaf;
	struct uwc_frame_state caller;
	enum uwc_step step = uwc_leave_leaf_after(search, &caller, &leaf.frames[0].cfa);
	struct uwc_paths paths;
	struct uwc_skid_distribution skid;

	if (step != UWC_STEP_OK && step != UWC_STEP_BEYOND)
		return;
	leaf.score = prior;
	uwc_skid_clear(&skid);
	uwc_skid_spread(&skid, 1, DUMP_SKID, UWC_CERTAIN);
	if (step == UWC_STEP_OK && !search->dump_ip &&
	    uwc_try_intact(search, &leaf, &caller, &skid))
		return;
	uwc_follow_from(search, &leaf, &skid, 0, &paths);
	uwc_try_known_return(search, try_frame(search, &leaf, &skid, &paths,
					       step == UWC_STEP_OK ? &caller : NULL));
}
