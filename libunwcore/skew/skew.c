/* SPDX-License-Identifier: MIT */
/* The order of attempts on a skewed sample, from the cheapest to the widest. */
#include "skew/skew.h"

#include <stdlib.h>

#include "skew/search.h"

/* That a sample which the recording makes out to be one instruction late is later. */
#define LATE_AFTER_ALL 0.01F
/* A pass settles a sample if its best reading outweighs by this much what it has not tried. */
#define MARGIN 1000
#define MARGIN_AFTER 50
#define MARGIN_CERTAIN 30
/* Nor does it if that reading is as light as this. */
#define WEAK_EVIDENCE 0.05
/*
 * An account of one instruction is tried against later ones below the first of these, and spares
 * all wider passes from the second on.
 */
#define DOUBTFUL_EVIDENCE 1
#define CLEAR_EVIDENCE 10

/* For samples one instruction late. The first is for a single return, to a near function. */
static const struct uwc_pass after_passes[] = {
	{ .words = 48, .budget = 48, .least_weight = 0.02F },
	{ .words = 128,
	  .budget = 128,
	  .max_sites = 16,
	  .escaping_functions = 4,
	  .least_weight = 0.004F },
	{ .words = 512,
	  .budget = 256,
	  .max_sites = 16,
	  .escaping_functions = 8,
	  .least_weight = 0.0005F,
	  .all_callers = true },
	{ .words = 8192,
	  .budget = 512,
	  .max_sites = 64,
	  .escaping_functions = 12,
	  .least_weight = 0.0001F,
	  .all_callers = true },
};

static const struct uwc_pass late_passes[] = {
	{ .words = 128,
	  .budget = 128,
	  .max_sites = 16,
	  .escaping_functions = 4,
	  .least_weight = 0.001F },
	{ .words = 512,
	  .budget = 1024,
	  .max_sites = 16,
	  .escaping_functions = 8,
	  .least_weight = 0.0005F,
	  .all_callers = true },
	{ .words = 8192,
	  .budget = 2048,
	  .max_sites = 64,
	  .escaping_functions = 12,
	  .least_weight = 0.0001F,
	  .all_callers = true },
};

struct uwc_skew {
	struct uwc_stash stash;
	struct uwc_search *search; /* NULL until a sample needs it */
};

struct uwc_skew *uwc_skew_new(size_t bytes)
{
	struct uwc_skew *skew = calloc(1, sizeof(*skew));

	if (skew)
		skew->stash.budget = bytes;
	return skew;
}

void uwc_skew_free(struct uwc_skew *skew)
{
	if (!skew)
		return;
	if (skew->search)
		uwc_explorer_free(skew->search->explorer);
	free(skew->search);
	uwc_stash_clear(&skew->stash);
	free(skew);
}

void uwc_skew_forget(struct uwc_skew *skew)
{
	uwc_stash_clear(&skew->stash);
}

/* NULL if out of memory. */
static struct uwc_search *search_of(struct uwc_skew *skew)
{
	struct uwc_explorer *explorer;

	if (skew->search)
		return skew->search;
	explorer = uwc_explorer_new(&skew->stash);
	skew->search = explorer ? malloc(sizeof(*skew->search)) : NULL;
	if (!skew->search) {
		uwc_explorer_free(explorer);
		return NULL;
	}
	skew->search->stash = &skew->stash;
	skew->search->explorer = explorer;
	return skew->search;
}

static void start_pass(struct uwc_search *search, const struct uwc_pass *pass)
{
	search->pass = pass;
	search->budget = pass->budget;
	search->unexplored = 0;
	search->steps = 0;
	search->least_weight = pass->least_weight;
	search->is_narrow = search->is_among_many = search->is_in_call = false;
	search->return_weight = 0;
	search->has_filter = search->has_anchors = search->has_named = false;
	search->joint_count = search->reading_count = 0;
}

static const struct uwc_skew_reading *find_reading(struct uwc_search *search, bool is_after)
{
	const struct uwc_pass *pass = is_after ? after_passes : late_passes;
	size_t count = is_after ? UWC_COUNT(after_passes) : UWC_COUNT(late_passes);
	double margin = is_after ? MARGIN_AFTER : MARGIN;
	const struct uwc_skew_reading *best = NULL;
	double evidence;

	for (; count > 0; count--, pass++) {
		start_pass(search, pass);
		if (is_after)
			uwc_after_search(search);
		else
			uwc_late_search(search, 1);
		best = uwc_readings_rank(search, &evidence);
		if (is_after && pass->all_callers && evidence < DOUBTFUL_EVIDENCE) {
			search->budget = pass->budget;
			uwc_late_search(search, LATE_AFTER_ALL);
			best = uwc_readings_rank(search, &evidence);
		}
		if (!pass->max_sites &&
		    (!best || best->gain != UWC_GAIN_CERTAIN || evidence < CLEAR_EVIDENCE))
			continue;
		if (best && evidence >= WEAK_EVIDENCE &&
		    (pass->all_callers ||
		     evidence >=
			     search->unexplored *
				     (best->gain == UWC_GAIN_CERTAIN ? MARGIN_CERTAIN : margin)))
			break;
	}
	return best;
}

static void search_for_chain(struct uwc_search *search, struct uwc_chain *chain,
			     struct unwcore_result *result)
{
	const struct unwcore_sample *sample = search->walk->sample;
	bool is_after = sample->skew == UNWCORE_SKEW_AFTER;
	const struct uwc_skew_reading *best = NULL;

	if (is_after && uwc_after_quickly(search, chain))
		return;
	if (!is_after && sample->skid_ip) {
		search->skid_ip = sample->skid_ip;
		best = find_reading(search, false);
		search->skid_ip = 0;
	}
	if (!best)
		best = find_reading(search, is_after);
	if (best) {
		result->rival_frame_count = uwc_readings_emit(search, best, chain);
		return;
	}
	if (search->walk->note)
		uwc_skew_note_leaf(search->walk, chain->count, &search->leaf, search->sampled, 0);
	uwc_walk_note(search->walk, chain->count, "repair",
		      "no path from the instruction leads to callers that check out");
	chain->frames[chain->count++] = uwc_spot_frame(&search->leaf, UNWCORE_METHOD_SAMPLE);
	chain->end = UNWCORE_END_SKEW;
}

/* What had to be undone for the leaf to get the chain that it has. */
static enum unwcore_repair repair_of(const struct uwc_search *search,
				     const struct unwcore_frame *frames, size_t count)
{
	const struct uwc_spot *leaf = &search->leaf;
	struct uwc_shape shape = uwc_shape_of_rule(&leaf->place, leaf->rule);
	enum unwcore_repair repair = search->first->fixup.repair;

	if (shape.base != UWC_NO_REG && (search->first->fixup.overwrites & UWC_BIT(shape.base)))
		return UNWCORE_REPAIR_BASE;
	if (uwc_shape_is_known(shape) &&
	    frames[0].cfa == uwc_shape_cfa(shape, leaf->place.arch, search->sampled) &&
	    (count < 2 || frames[1].method != UNWCORE_METHOD_INFERRED))
		return UNWCORE_REPAIR_NONE;
	return repair || !uwc_shape_is_known(shape) ? repair : UNWCORE_REPAIR_LATER;
}

static void unwind_plainly(struct uwc_walk *walk, const struct uwc_regs *sampled,
			   struct uwc_chain *chain)
{
	struct uwc_state state = { .regs = *sampled, .method = UNWCORE_METHOD_SAMPLE };

	uwc_walk_chain(walk, &state, chain);
}

/* Nothing is known of the instructions, so the first caller may be wrong. */
static void unwind_unrepaired(struct uwc_walk *walk, const struct uwc_regs *sampled,
			      struct uwc_chain *chain)
{
	size_t leaf = chain->count;

	uwc_walk_note(walk, leaf, "repair", "none: the instruction is not at hand");
	unwind_plainly(walk, sampled, chain);
	if (chain->count > leaf + 1)
		chain->frames[leaf + 1].method = UNWCORE_METHOD_INFERRED;
}

/*
 * A root has no caller to get wrong, and a signal trampoline keeps its sp until it is gone. A CFA
 * that is kept in memory outside the dump, as in the red zone, is no matter of skew.
 */
static bool needs_no_search(const struct uwc_search *search)
{
	const struct uwc_walk *walk = search->walk;
	const struct uwc_rule *rule = search->leaf.rule;
	struct uwc_regs caller;
	uint64_t cfa = 0;

	if (!rule || rule->ra.where == UWC_UNDEFINED || (rule->flags & UWC_RULE_SIGNAL))
		return rule;
	if (rule->cfa.where == UWC_IS_REG)
		return false;
	return uwc_rule_apply(rule, walk->arch, &walk->stack, search->sampled, &caller, &cfa) !=
		       UWC_STEP_OK &&
	       !cfa && !search->first->fixup.repair;
}

/* NULL if out of memory. */
static struct uwc_first_step *add_first_step(struct uwc_search *search,
					     const struct uwc_stash_key *key)
{
	const struct uwc_place *place = &search->leaf.place;
	struct uwc_code *code = search->walk->code;
	struct uwc_first_step *first = uwc_stash_add(search->stash, key, sizeof(*first));

	if (!first)
		return NULL;
	*first = (struct uwc_first_step){ .key = *key };
	if (uwc_fixups_get(&search->stash->fixups, code, place, place->vaddr, &first->fixup))
		first->shape = uwc_shape_after(
			search->stash, code, place,
			uwc_shape_at(search->stash, code, place, search->leaf.rule), &first->fixup);
	return first;
}

/*
 * False if the instruction is not at hand. Its entries are seldom in the processor's caches, so
 * the hint lets both be fetched at once.
 */
static bool find_leaf(struct uwc_search *search, uint64_t pc)
{
	struct uwc_stash_key **hint = uwc_stash_hint(search->stash, pc);
	struct uwc_first_step *first = hint ? (struct uwc_first_step *)*hint : NULL;
	struct uwc_stash_key key = { .kind = UWC_STASH_FIRST_STEP };

	if (first) {
		__builtin_prefetch(first);
		__builtin_prefetch(&first->shape);
		__builtin_prefetch(&first->sure_vaddr);
	}
	if (!uwc_walk_find(search->walk, pc, false, &search->leaf))
		return false;
	key.module = search->leaf.place.module;
	key.vaddr = search->leaf.place.vaddr;
	if (!first || !uwc_stash_has_key(first, &key)) {
		first = uwc_stash_find(search->stash, &key);
		if (!first)
			first = add_first_step(search, &key);
		if (first && hint)
			*hint = &first->key;
	}
	search->first = first;
	return first && first->fixup.length;
}

void uwc_skew_unwind(struct uwc_skew *skew, struct uwc_walk *walk, const struct uwc_regs *sampled,
		     struct uwc_chain *chain, struct unwcore_result *result)
{
	const struct uwc_arch *arch = walk->arch;
	size_t leaf = chain->count;
	struct uwc_search *search;

	if (!arch->fixup || leaf == chain->capacity) {
		unwind_plainly(walk, sampled, chain);
		return;
	}
	uwc_stash_trim(&skew->stash);
	search = search_of(skew);
	if (search)
		search->walk = walk;
	if (!search || !find_leaf(search, sampled->value[arch->pc])) {
		unwind_unrepaired(walk, sampled, chain);
		return;
	}
	search->sampled = sampled;
	search->pass = late_passes;
	search->skid_ip = 0;
	if (needs_no_search(search)) {
		unwind_plainly(walk, sampled, chain);
		return;
	}
	search_for_chain(search, chain, result);
	if (chain->end != UNWCORE_END_SKEW)
		result->repair = repair_of(search, chain->frames + leaf, chain->count - leaf);
	if (walk->sample->skid_ip)
		result->skid = uwc_skid_along(search, chain->frames + leaf, chain->count - leaf,
					      walk->sample->skid_ip);
}
