/* SPDX-License-Identifier: MIT */
/* The order of attempts on a skewed sample, from the cheapest and likeliest on. */
#include "skew/skew.h"

#include <stdlib.h>

#include "skew/repair.h"
#include "walk/worker.h"

/* The reach of a usual skid and of a long one, in instructions. */
#define USUAL_REACH 12
#define LONG_REACH 40

static void clear_candidates(struct uwc_skew_search *search)
{
	search->candidate_count = search->live_count = search->return_count = 0;
	search->is_ranked = false;
}

/* False if the sampled instruction is not at hand. */
static bool begin(struct uwc_skew_search *search, const struct uwc_walk *walk,
		  const struct uwc_regs *sampled)
{
	struct uwc_origin *leaf = &search->leaf;

	search->walk = *walk;
	search->walk.note = NULL;
	search->sampled = *sampled;
	search->skid_ip = search->goal = 0;
	search->work = 0;
	search->attempts = 1;
	search->scanned_bytes = search->dump_return_count = 0;
	clear_candidates(search);
	if (!uwc_callee_find(&search->walk, sampled->value[walk->arch->pc], false, &leaf->at))
		return false;
	leaf->own.frames[0] = uwc_spot_frame(&leaf->at.spot, UNWCORE_METHOD_SAMPLE);
	leaf->own.count = 1;
	leaf->own.steps = leaf->own.slots = 0;
	leaf->own.weakest_slot = uwc_weights->link_direct;
	return uwc_code_fixup(walk->code, &leaf->at.spot.place, &search->instruction);
}

uint64_t uwc_unrepaired_cfa(const struct uwc_skew_search *search)
{
	const struct uwc_rule *rule = search->leaf.at.spot.rule;
	struct uwc_regs caller;
	uint64_t cfa = 0;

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
	const struct uwc_rule *rule = search->leaf.at.spot.rule;

	if (!rule || rule->ra.where == UWC_UNDEFINED || (rule->flags & UWC_RULE_SIGNAL))
		return rule;
	return rule->cfa.where != UWC_IS_REG && !search->instruction.repair &&
	       !uwc_unrepaired_cfa(search);
}

/* Whether one instruction explains the sample so well that longer skids need not be followed. */
static bool try_one_late(struct uwc_skew_search *search)
{
	struct uwc_law law;

	uwc_law_clear(&law);
	uwc_law_extend(&law, 1, 1, UWC_CERTAIN);
	uwc_search_late(search, &law, 0);
	uwc_candidates_rank(search);
	if (search->best && search->evidence >= uwc_weights->enough_one_late &&
	    !uwc_dump_shows_recursion(search, search->best->origin.own.frames[0].cfa))
		return true;
	clear_candidates(search);
	return false;
}

static bool is_worth_an_attempt(struct uwc_skew_search *search, uwc_score prior)
{
	uwc_returns_explore(search);
	if (search->best && prior + uwc_weights->promise_unexpected <= search->evidence)
		return false;
	search->attempts++;
	return true;
}

static void use_skid_ip(struct uwc_skew_search *search, uint64_t skid_ip)
{
	if (search->skid_ip != skid_ip)
		search->scanned_bytes = search->dump_return_count = 0;
	search->skid_ip = search->goal = skid_ip;
}

/* The law of samples whose registers are from the interrupt. */
static void set_law(const struct unwcore_sample *sample, bool is_mostly_one_late,
		    struct uwc_law *law)
{
	uint32_t one_late = uwc_probability_of(uwc_weights->unmeasured_one_late);
	uint32_t is_long =
		UWC_MIN(uwc_probability_of(uwc_weights->unmeasured_long), UWC_CERTAIN - one_late);

	if (sample->max_skid) {
		/* Where few samples are later, they say little about their reach. */
		uwc_law_init(law, sample->one_late_percent,
			     UWC_MAX(sample->max_skid, is_mostly_one_late ? USUAL_REACH : 2));
		return;
	}
	uwc_law_clear(law);
	uwc_law_extend(law, 1, 1, one_late);
	uwc_law_extend(law, 2, USUAL_REACH, UWC_CERTAIN - one_late - is_long);
	uwc_law_extend(law, USUAL_REACH + 1, LONG_REACH, is_long);
}

/* Returns the share of doubt from which frames are marked. */
static uwc_score find_best(struct uwc_skew_search *search)
{
	const struct unwcore_sample *sample = search->walk.sample;
	uwc_score one_late = uwc_score_of_count(sample->one_late_percent) - uwc_score_of_count(100);
	bool is_after = sample->skew == UNWCORE_SKEW_AFTER &&
			(!sample->max_skid || one_late >= uwc_weights->least_after);
	bool is_mostly_one_late = sample->max_skid && one_late >= uwc_weights->mostly_one_late;
	struct uwc_law law;

	if (is_after) {
		uwc_law_init(&law, 0, USUAL_REACH);
		search->goal = sample->skid_ip;
		uwc_search_after(search, 0);
		if (is_worth_an_attempt(search, uwc_weights->late_after_all)) {
			use_skid_ip(search, sample->skid_ip);
			uwc_search_late(search, &law, uwc_weights->late_after_all);
		}
	} else {
		set_law(sample, is_mostly_one_late, &law);
		use_skid_ip(search, sample->skid_ip);
		if (!is_mostly_one_late || !try_one_late(search))
			uwc_search_late(search, &law, 0);
	}
	if (law.reach < UWC_MAX_SKID && is_worth_an_attempt(search, uwc_weights->longer_skid)) {
		unsigned reach = law.reach;

		uwc_law_clear(&law);
		uwc_law_extend(&law, reach + 1,
			       UWC_MIN(reach + LONG_REACH - USUAL_REACH, UWC_MAX_SKID),
			       UWC_CERTAIN);
		uwc_search_late(search, &law, uwc_weights->longer_skid);
	}
	if (!is_after && is_worth_an_attempt(search, uwc_weights->after_after_all)) {
		use_skid_ip(search, 0);
		uwc_search_after(search, uwc_weights->after_after_all);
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
	const struct uwc_rule *rule = search->leaf.at.spot.rule;
	const struct uwc_own_frames *own = &search->best->origin.own;
	enum unwcore_repair repair = search->instruction.repair;

	if (!rule)
		return repair;
	if (rule->cfa.where == UWC_IS_REG && rule->cfa.base < UWC_MAX_REGS &&
	    search->instruction.overwrites & UWC_BIT(rule->cfa.base))
		return UNWCORE_REPAIR_BASE;
	if (own->frames[0].cfa == uwc_unrepaired_cfa(search) &&
	    (own->count == 1 || own->frames[1].method != UNWCORE_METHOD_INFERRED))
		return UNWCORE_REPAIR_NONE;
	return repair ? repair : UNWCORE_REPAIR_LATER;
}

/* Too little is known of the code to repair anything, so the first caller may be wrong. */
static void unwind_unrepaired(struct uwc_walk *walk, const struct uwc_state *state,
			      struct uwc_chain *chain, const char *reason)
{
	size_t leaf = chain->count;

	uwc_walk_note(walk, leaf, "repair", "none: %s", reason);
	uwc_walk_chain(walk, state, chain);
	if (chain->count > leaf + 1)
		chain->frames[leaf + 1].method = UNWCORE_METHOD_INFERRED;
}

static void give_up(struct uwc_skew_search *search, struct uwc_walk *walk,
		    const struct uwc_state *state, struct uwc_chain *chain)
{
	const struct uwc_spot *leaf = &search->leaf.at.spot;

	if (!leaf->rule) {
		unwind_unrepaired(walk, state, chain,
				  "no path checks out, and the frame is unknown");
		return;
	}
	if (walk->note)
		uwc_note_repair(search, walk, chain->count, 0);
	uwc_chain_add(chain, uwc_spot_frame(leaf, UNWCORE_METHOD_SAMPLE));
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

bool uwc_skew_repair(struct uwc_walk *walk, struct uwc_state *state, struct uwc_chain *chain,
		     struct unwcore_result *result)
{
	if (!walk->arch->fixup || chain->count == chain->capacity)
		return true;

	struct uwc_skew_search *search = uwc_skew_search_begin(walk, &state->regs);

	if (!search) {
		unwind_unrepaired(walk, state, chain, "the instruction is not at hand");
		return false;
	}
	if (needs_no_search(search))
		return true;

	uwc_score doubt = find_best(search);

	if (!search->best) {
		give_up(search, walk, state, chain);
		return false;
	}
	result->repair = repair_of(search);
	if (search->best->reaches_skid_ip)
		result->skid = search->best->origin.own.steps;
	return uwc_emit_best(search, walk, doubt, state, chain, result);
}
