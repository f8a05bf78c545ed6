/* SPDX-License-Identifier: MIT */
/* The order of attempts on a skewed sample, from the cheapest and likeliest on. */
#include "skew/skew.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "skew/repair.h"
#include "skew/unrepaired.h"
#include "walk/worker.h"

/* The most instructions in a usual skid and in a long one. */
#define USUAL_MAX_SKID 12
#define LONG_MAX_SKID 40
#define PREFETCHED_DUMP_BYTES 320

static void clear_candidates(struct uwc_skew_search *search)
{
	search->candidate_count = search->live_count = search->returned_count = 0;
	search->is_ranked = false;
}

/* False if the sampled instruction is not available. */
static bool begin(struct uwc_skew_search *search, const struct uwc_walk *walk,
		  const struct uwc_regs *sampled)
{
	struct uwc_inner_frames *leaf = &search->leaf;

	search->walk = *walk;
	search->walk.explain = NULL;
	search->sampled = *sampled;
	search->regs_ip = search->dump_ip = 0;
	search->work = 0;
	search->attempts = 1;
	search->scanned_bytes = search->return_address_count = 0;
	clear_candidates(search);
	if (!uwc_callee_find(&search->walk, sampled->value[walk->arch->pc], false, &leaf->last))
		return false;
	leaf->frames[0] = uwc_info_frame(&leaf->last.info, UNWCORE_METHOD_SAMPLE);
	leaf->count = 1;
	leaf->steps = leaf->slots_score = 0;
	leaf->weakest_slot_score = uwc_weights->match_direct;
	return uwc_code_frame_effect(walk->code, &leaf->last.info.pc, &search->instruction);
}

uint64_t uwc_unrepaired_cfa(const struct uwc_skew_search *search)
{
	const struct uwc_rule *rule = search->leaf.last.info.rule;
	struct uwc_regs caller;
	uint64_t cfa = 0;

	if (rule && rule->cfa.where == UWC_IS_REG && rule->cfa.base == search->walk.arch->sp)
		return search->sampled.value[rule->cfa.base] + (uint64_t)(int64_t)rule->cfa.offset;
	if (rule)
		uwc_rule_apply(rule, search->walk.arch, &search->walk.stack, &search->sampled,
			       &caller, &cfa);
	return cfa;
}

/*
 * A root has no caller to get wrong, and a signal trampoline keeps its sp until it is gone. A CFA
 * that is kept in memory outside the dump, as in the red zone, is no matter of skew.
 */
static bool needs_no_search(const struct uwc_skew_search *search)
{
	const struct uwc_rule *rule = search->leaf.last.info.rule;

	if (!rule || rule->ra.where == UWC_UNDEFINED || (rule->flags & UWC_RULE_SIGNAL))
		return rule;
	return rule->cfa.where != UWC_IS_REG && !search->instruction.repair &&
	       !uwc_unrepaired_cfa(search);
}

/* The exception is a trampoline that begins by popping the signal's number. */
static void undo_pop_in_trampoline(const struct uwc_skew_search *search,
				   struct uwc_frame_state *state, struct unwcore_result *result)
{
	if (search->leaf.last.info.rule->flags & UWC_RULE_SIGNAL &&
	    search->instruction.repair == UNWCORE_REPAIR_POP) {
		state->regs.value[search->walk.arch->sp] -= search->instruction.sp_offset;
		result->repair = UNWCORE_REPAIR_POP;
	}
}

/* Whether one instruction explains the sample so well that longer skids need not be followed. */
static bool try_one_late(struct uwc_skew_search *search)
{
	struct uwc_skid_distribution skid;

	uwc_skid_clear(&skid);
	uwc_skid_spread(&skid, 1, 1, UWC_CERTAIN);
	uwc_search_late(search, &skid, 0);
	uwc_candidates_rank(search);
	if (search->best && search->evidence >= uwc_weights->enough_one_late &&
	    !uwc_dump_shows_recursion(search, search->best->inner.frames[0].cfa))
		return true;
	clear_candidates(search);
	return false;
}

/* Whether the skid is short, and has left the leaf's frame where one instruction would have. */
static bool try_unmoved(struct uwc_skew_search *search, const struct uwc_skid_distribution *skid)
{
	struct uwc_inner_frames leaf = search->leaf;
	struct uwc_frame_state caller;

	leaf.score = 0;
	return skid->max <= UWC_SHORT_SKID &&
	       uwc_leave_leaf_after(search, &caller, &leaf.frames[0].cfa) == UWC_STEP_OK &&
	       !uwc_dump_shows_recursion(search, leaf.frames[0].cfa) &&
	       uwc_try_intact(search, &leaf, &caller, skid);
}

static bool is_worth_an_attempt(struct uwc_skew_search *search, uwc_score prior)
{
	uwc_search_call_sites(search);
	if (search->best && prior + uwc_weights->gain_unexpected <= search->evidence)
		return false;
	search->attempts++;
	return true;
}

static void use_skid_ip(struct uwc_skew_search *search, uint64_t skid_ip)
{
	if (search->regs_ip != skid_ip)
		search->scanned_bytes = search->return_address_count = 0;
	search->regs_ip = search->dump_ip = skid_ip;
}

/* The distribution of samples whose registers are from the interrupt. */
static void choose_distribution(const struct unwcore_sample *sample, bool is_mostly_one_late,
				struct uwc_skid_distribution *skid)
{
	uint32_t one_late = uwc_probability_of(uwc_weights->unmeasured_one_late);
	uint32_t is_long =
		UWC_MIN(uwc_probability_of(uwc_weights->unmeasured_long), UWC_CERTAIN - one_late);

	if (sample->max_skid) {
		/* Where few samples are later, they say little about the longest skid. */
		uwc_skid_init(skid, sample->one_late_percent,
			      UWC_MAX(sample->max_skid, is_mostly_one_late ? USUAL_MAX_SKID : 2));
		return;
	}
	uwc_skid_clear(skid);
	uwc_skid_spread(skid, 1, 1, one_late);
	uwc_skid_spread(skid, 2, USUAL_MAX_SKID, UWC_CERTAIN - one_late - is_long);
	uwc_skid_spread(skid, USUAL_MAX_SKID + 1, LONG_MAX_SKID, is_long);
}

/* Tries each case in turn. Returns how much doubt a frame needs to be marked as inferred. */
static uwc_score find_best(struct uwc_skew_search *search)
{
	const struct unwcore_sample *sample = search->walk.sample;
	uwc_score one_late = uwc_score_of_count(sample->one_late_percent) - uwc_score_of_count(100);
	bool is_after = sample->skew == UNWCORE_SKEW_AFTER &&
			(!sample->max_skid || one_late >= uwc_weights->least_after);
	bool is_mostly_one_late = sample->max_skid && one_late >= uwc_weights->mostly_one_late;
	struct uwc_skid_distribution skid;

	/* In the case `after`, a whole module's index finds no more callers, and costs up to 9%. */
	search->index_extent = is_after ? UWC_INDEX_NEARBY : UWC_INDEX_WHOLE_IF_SMALL;
	if (is_after) {
		uwc_skid_init(&skid, 0, USUAL_MAX_SKID);
		search->dump_ip = sample->skid_ip;
		uwc_search_after(search, 0);
		if (is_worth_an_attempt(search, uwc_weights->unexpectedly_late)) {
			use_skid_ip(search, sample->skid_ip);
			uwc_search_late(search, &skid, uwc_weights->unexpectedly_late);
		}
	} else {
		choose_distribution(sample, is_mostly_one_late, &skid);
		use_skid_ip(search, sample->skid_ip);
		if (!(is_mostly_one_late ? try_one_late(search) : try_unmoved(search, &skid)))
			uwc_search_late(search, &skid, 0);
	}
	if (skid.max < UWC_MAX_SKID && is_worth_an_attempt(search, uwc_weights->longer_skid)) {
		unsigned max = skid.max;

		uwc_skid_clear(&skid);
		uwc_skid_spread(&skid, max + 1,
				UWC_MIN(max + LONG_MAX_SKID - USUAL_MAX_SKID, UWC_MAX_SKID),
				UWC_CERTAIN);
		uwc_search_late(search, &skid, uwc_weights->longer_skid);
	}
	if (!is_after && is_worth_an_attempt(search, uwc_weights->unexpectedly_after)) {
		use_skid_ip(search, 0);
		uwc_search_after(search, uwc_weights->unexpectedly_after);
	}
	if (is_worth_an_attempt(search, uwc_weights->no_path))
		uwc_search_without_path(search, uwc_weights->no_path);
	uwc_candidates_rank(search);
	if (is_after)
		return uwc_weights->doubt_after;
	return is_mostly_one_late ? uwc_weights->doubt_one_late : uwc_weights->doubt_spread;
}

/* What had to be undone for the leaf to get the best candidate's chain. */
static enum unwcore_repair repair_of(const struct uwc_skew_search *search)
{
	const struct uwc_rule *rule = search->leaf.last.info.rule;
	const struct uwc_inner_frames *inner = &search->best->inner;
	enum unwcore_repair repair = search->instruction.repair;

	if (!rule)
		return repair;
	if (rule->cfa.where == UWC_IS_REG && rule->cfa.base < UWC_MAX_REGS &&
	    search->instruction.overwrites & UWC_BIT(rule->cfa.base))
		return UNWCORE_REPAIR_BASE;
	if (inner->frames[0].cfa == uwc_unrepaired_cfa(search) &&
	    (inner->count == 1 || inner->frames[1].method != UNWCORE_METHOD_INFERRED))
		return UNWCORE_REPAIR_NONE;
	return repair ? repair : UNWCORE_REPAIR_LATER;
}

/* Too little is known of the code to repair anything, so the first caller may be wrong. */
static void unwind_unrepaired(struct uwc_walk *walk, const struct uwc_frame_state *state,
			      struct uwc_chain *chain, const char *reason)
{
	size_t leaf = chain->count;

	uwc_explain(walk, leaf, "repair", "none: %s", reason);
	uwc_walk_chain(walk, state, chain);
	if (chain->count > leaf + 1)
		chain->frames[leaf + 1].method = UNWCORE_METHOD_INFERRED;
}

static void give_up(struct uwc_skew_search *search, struct uwc_walk *walk,
		    const struct uwc_frame_state *state, struct uwc_chain *chain)
{
	const struct uwc_address_info *leaf = &search->leaf.last.info;

	if (!leaf->rule) {
		unwind_unrepaired(walk, state, chain,
				  "no path checks out, and the frame is unknown");
		return;
	}
	if (walk->explain)
		uwc_explain_repair(search, walk, chain->count, 0);
	uwc_chain_add(chain, uwc_info_frame(leaf, UNWCORE_METHOD_SAMPLE));
	chain->end = UNWCORE_END_SKEW;
}

struct uwc_skew_search *uwc_skew_search_begin(struct uwc_walk *walk, const struct uwc_regs *sampled)
{
	unwcore_worker *worker = walk->worker;

	if (!worker->skew_search)
		worker->skew_search = malloc(sizeof(*worker->skew_search));
	uwc_allocated(&worker->account, worker->skew_search);
	return worker->skew_search && begin(worker->skew_search, walk, sampled)
		       ? worker->skew_search
		       : NULL;
}

bool uwc_skew_repair(struct uwc_walk *walk, struct uwc_frame_state *state, struct uwc_chain *chain,
		     struct unwcore_result *result)
{
	if (!walk->arch->has_precise_skew || chain->count == chain->capacity)
		return true;
	if (walk->arch->has_partial_decoder) {
		size_t leaf = chain->count;

		unwind_unrepaired(walk, state, chain, "this build has no decoder");
		uwc_cut_if_skewed(walk, chain, leaf);
		return false;
	}

	struct uwc_skew_search *search = uwc_skew_search_begin(walk, &state->regs);

	if (!search) {
		unwind_unrepaired(walk, state, chain, "the instruction is not available");
		return false;
	}
	if (needs_no_search(search)) {
		undo_pop_in_trampoline(search, state, result);
		return true;
	}

	uwc_score doubt = find_best(search);

	if (!search->best) {
		give_up(search, walk, state, chain);
		return false;
	}
	result->repair = repair_of(search);
	if (search->best->reaches_skid_ip)
		result->skid = search->best->inner.steps;
	return uwc_write_best(search, walk, doubt, state, chain, result);
}

void uwc_skew_prefetch(struct uwc_walk *walk)
{
	const struct unwcore_sample *sample = walk->sample;
	struct uwc_pc pc;

	if (!walk->arch || !walk->arch->has_precise_skew || sample->flags & UNWCORE_SAMPLE_KERNEL ||
	    !uwc_walk_locate(walk, sample->ip, &pc))
		return;
	for (size_t at = 0; at < UWC_MIN(sample->stack_size, PREFETCHED_DUMP_BYTES);
	     at += UWC_CACHE_LINE)
		__builtin_prefetch((const char *)sample->stack + at);
	__builtin_prefetch(uwc_addresses_home_of_key(
		&walk->worker->cache,
		uwc_address_key(walk->arch, sample->ip + walk->recent->to_offset, false),
		walk->recent->serial));
	uwc_code_prefetch(walk->code, &pc);
}
