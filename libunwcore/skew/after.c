/* SPDX-License-Identifier: MIT */
/*
 * Readings of a sample whose registers are one instruction late. That fixes the leaf's CFA. The
 * dump is later still, so where a frame has returned meanwhile its return address may be another.
 */
#include <inttypes.h>

#include "skew/search.h"

enum {
	CHECKED_LINKS = 4,
	MAX_FRAME_BYTES = 1 << 23,
};

/* Below this chance of a return before the dump, a return address that fits is the frame's. */
#define LEAST_RETURN 0.01F
/* The same for one that does not check out. */
#define LEAST_FORCED_RETURN (LEAST_RETURN / 10)
/* That a slot holds something else than a return address which the paths account for. */
#define OTHER_WRITES 0.1F
#define GAIN_SKID_IP 30.0F

/* A frame that is about to be left. */
struct departure {
	const struct uwc_spot *callee;
	struct uwc_state caller; /* its pc is the word in the return slot, if `has_slot` */
	bool has_slot;
	struct uwc_mass mass; /* of getting to the callee's pc, or later to the caller's */
	double weight;
};

/* Turns the registers in `leaving` into those of the caller. Returns the CFA, or 0. */
static uint64_t leave(struct uwc_search *search, const struct uwc_rule *rule,
		      struct uwc_shape shape, struct departure *leaving)
{
	const struct uwc_walk *walk = search->walk;
	const struct uwc_arch *arch = walk->arch;
	struct uwc_state *caller = &leaving->caller;
	uint64_t cfa = uwc_shape_cfa(shape, arch, &caller->regs);
	struct uwc_regs unused;

	if (!uwc_shape_is_known(shape) && rule && !(rule->flags & UWC_RULE_SIGNAL))
		uwc_rule_apply(rule, arch, &walk->stack, &caller->regs, &unused, &cfa);
	if (!cfa || cfa < walk->stack.start)
		return 0;
	uwc_leave_frame(walk, rule, cfa, &caller->regs);
	caller->is_return = true;
	caller->method = leaving->callee->rule ? leaving->callee->method : UNWCORE_METHOD_CODE;
	leaving->has_slot =
		uwc_stack_word(&walk->stack, cfa - arch->call_push, &caller->regs.value[arch->pc]);
	return cfa;
}

static uint64_t leave_leaf(struct uwc_search *search, struct departure *leaving)
{
	struct uwc_shape shape = search->first->shape;
	struct uwc_spot next = search->leaf;

	leaving->callee = &search->leaf;
	leaving->caller.regs = *search->sampled;
	leaving->mass = UWC_MASS_WHOLE;
	leaving->weight = 1;
	if (!uwc_shape_is_known(shape) && search->first->fixup.flow == UWC_FLOW_NEXT &&
	    !uwc_walk_find(search->walk, search->leaf.addr + search->first->fixup.length, false,
			   &next))
		return 0;
	return leave(search, next.rule, shape, leaving);
}

static struct uwc_mass returns_of(struct uwc_search *search, const struct uwc_spot *spot,
				  struct uwc_mass mass)
{
	struct uwc_first_step *first = search->first;
	unsigned flags = UWC_PATHS_NEAR | UWC_PATHS_RETURNS;

	if (spot != &search->leaf)
		return uwc_mass_times(mass, uwc_search_paths(search, spot, flags)->returns);
	if (!first->has_returns) {
		first->returns = uwc_search_paths(search, spot, flags)->returns;
		first->has_returns = true;
	}
	return uwc_mass_times(mass, first->returns);
}

/* The mass of getting from a site to the call that returns to `word`. */
static struct uwc_mass mass_to_call(const struct uwc_paths *paths, const struct uwc_spot *site,
				    uint64_t word)
{
	struct uwc_mass mass = UWC_MASS_NONE;

	for (size_t i = 0; i < paths->count; i++)
		if (paths->endings[i].kind == UWC_CALLS &&
		    uwc_spot_addr(site, paths->endings[i].vaddr) == word)
			uwc_mass_add(&mass, paths->endings[i].mass);
	return mass;
}

struct rivalry {
	uint64_t word;
	struct uwc_link *link;
};

static void add_rival(struct uwc_search *search, const struct uwc_candidate *candidate,
		      const void *context)
{
	const struct rivalry *rivalry = context;
	const struct uwc_spot *site = &candidate->site;
	struct uwc_link *link = rivalry->link;
	struct uwc_mass mass;

	if (site->addr == rivalry->word)
		return;
	mass = mass_to_call(uwc_search_paths(search, site, UWC_PATHS_NEAR), site, rivalry->word);
	if (!(uwc_mass_passes(mass) > 0))
		return;
	uwc_mass_add(&link->rivalry, uwc_mass_scaled(mass, candidate->prior));
	if (link->rival_count < UWC_LINK_RIVALS) {
		link->rivals[link->rival_count].offset = (int32_t)(site->addr - rivalry->word);
		link->rivals[link->rival_count].prior = candidate->prior;
	}
	link->rival_count++;
}

/* The link with its rivals, which must not depend on how far this sample's search has got. */
static const struct uwc_link *link_with_rivals(struct uwc_search *search,
					       const struct uwc_spot *site,
					       const struct uwc_spot *callee)
{
	struct uwc_link *link = uwc_link_between(search, site, callee);
	struct rivalry rivalry = { site->addr, link };
	double least_weight = search->least_weight;
	uint32_t budget = search->budget;
	size_t depth = search->depth;

	if (link->has_rivalry)
		return link;
	link->rivalry = UWC_MASS_NONE;
	link->rival_count = 0;
	search->depth = 0;
	search->budget = UWC_MAX_SITES;
	search->least_weight = 0;
	uwc_sites_visit_near(search, callee, site, 1, add_rival, &rivalry);
	link->has_rivalry = true;
	search->depth = depth;
	search->budget = budget;
	search->least_weight = least_weight;
	return link;
}

/* Whether the callee, having returned with this mass, may have been replaced by a later call. */
static bool is_disputed(struct uwc_search *search, const struct uwc_spot *site,
			const struct uwc_spot *callee, struct uwc_mass returned)
{
	const struct uwc_link *link = link_with_rivals(search, site, callee);

	return uwc_mass_passes(uwc_mass_times(returned, link->rivalry)) * UWC_GAIN_CERTAIN >=
	       LEAST_RETURN *
		       (link->verdict == UWC_CALL_LEADS ? UWC_GAIN_CERTAIN : UWC_GAIN_INDIRECT);
}

/* Checks calls from the leaf outwards, until one leads to its callee and that cannot have gone. */
static bool links_hold(struct uwc_search *search, const struct unwcore_frame *frames, size_t count)
{
	const struct uwc_spot *callee = &search->leaf;
	struct uwc_spot spots[CHECKED_LINKS + 1];
	struct uwc_mass mass = UWC_MASS_WHOLE;
	bool confirmed = false;
	bool may_be_gone = true;

	if (count > 1 && frames[1].module == search->first->sure_module &&
	    frames[1].vaddr == search->first->sure_vaddr)
		return true;
	for (size_t i = 1; i < UWC_MIN(count, CHECKED_LINKS + 1); i++) {
		struct uwc_link *link;

		if (may_be_gone)
			mass = returns_of(search, callee, mass);
		may_be_gone = uwc_mass_passes(mass) >= LEAST_RETURN;
		if (confirmed && !may_be_gone) {
			if (i == 2) {
				search->first->sure_module = frames[1].module;
				search->first->sure_vaddr = frames[1].vaddr;
			}
			break;
		}
		if (!uwc_walk_find(search->walk, frames[i].ip,
				   frames[i].flags & UNWCORE_FRAME_RETURN_ADDRESS, &spots[i]))
			return false;
		link = uwc_link_between(search, &spots[i], callee);
		if (link->verdict < UWC_CALL_UNSEEN)
			return false;
		if (may_be_gone && link->verdict != UWC_CALL_LEADS &&
		    uwc_link_gain(search, &spots[i], callee) < UWC_GAIN_UNSEEN)
			return false;
		if (may_be_gone && is_disputed(search, &spots[i], callee, mass))
			return false;
		confirmed |= link->verdict == UWC_CALL_LEADS;
		callee = &spots[i];
	}
	return true;
}

bool uwc_after_quickly(struct uwc_search *search, struct uwc_chain *chain)
{
	struct uwc_walk *walk = search->walk;
	size_t leaf = chain->count;
	struct departure leaving;
	uint64_t cfa = leave_leaf(search, &leaving);
	struct uwc_walk quiet = *walk;
	size_t count;

	if (!cfa || !leaving.has_slot)
		return false;
	chain->frames[leaf] = uwc_spot_frame(&search->leaf, UNWCORE_METHOD_SAMPLE);
	chain->frames[chain->count++].cfa = cfa;
	quiet.note = NULL;
	uwc_walk_chain(&quiet, &leaving.caller, chain);
	count = chain->count - leaf;
	if ((count <= CHECKED_LINKS &&
	     (chain->end == UNWCORE_END_NO_MAPPING || chain->end == UNWCORE_END_BAD_FRAME)) ||
	    !links_hold(search, chain->frames + leaf, count)) {
		chain->count = leaf;
		return false;
	}
	if (walk->note) {
		uwc_skew_note_leaf(walk, leaf, &search->leaf, search->sampled, cfa);
		uwc_walk_note(
			walk, leaf, "repair",
			"%s: the registers are from just after the instruction, so cfa = %#" PRIx64
			"; the callers check out",
			unwcore_repair_name(search->first->fixup.repair), cfa);
		chain->count = leaf + 1;
		uwc_walk_chain(walk, &leaving.caller, chain);
	}
	return true;
}

/* How likely the word in the return slot is, if the callee has returned to `site`. */
static double weigh_overwriting(struct uwc_search *search, const struct departure *leaving,
				const struct uwc_spot *site)
{
	uint64_t word = leaving->caller.regs.value[search->walk->arch->pc];
	const struct uwc_paths *paths;
	struct uwc_mass other;

	if (!leaving->has_slot)
		return 1;
	paths = uwc_search_paths(search, site, UWC_PATHS_NEAR);
	other = uwc_mass_scaled(UWC_MASS_STEP, OTHER_WRITES);
	uwc_mass_add(&other, paths->returns);
	uwc_mass_add(&other, paths->lost);
	uwc_mass_add(&other, uwc_mass_scaled(mass_to_call(paths, site, word), UWC_GAIN_CERTAIN));
	return uwc_mass_passes(uwc_mass_times(leaving->mass, other));
}

static void try_departure(struct uwc_search *search, const struct departure *leaving, bool may_end,
			  bool may_go_on);

/* Finds the frame record of a frame that is based on fp, if the value at hand leads to none. */
static void find_record(struct uwc_search *search, const struct uwc_spot *site,
			struct uwc_regs *regs)
{
	const struct uwc_arch *arch = search->walk->arch;
	const struct uwc_stack *stack = &search->walk->stack;
	struct uwc_shape shape = uwc_shape_of_rule(&site->place, site->rule);
	uint64_t sp = regs->value[arch->sp];
	uint64_t word;

	if (shape.base == UWC_NO_REG || shape.base != arch->fp ||
	    uwc_shape_cfa(shape, arch, regs) - sp < MAX_FRAME_BYTES)
		return;
	for (uint64_t at = sp; at - sp < (uint64_t)search->pass->words * arch->word_size &&
			       uwc_stack_word(stack, at, &word);
	     at += arch->word_size) {
		if (uwc_link_gain_at(search, word, site) >= UWC_GAIN_INDIRECT) {
			regs->value[arch->fp] = at + arch->call_push - shape.base_offset;
			regs->known |= UWC_BIT(arch->fp);
			return;
		}
	}
}

/* Adds the frame at `site` to the reading. Returns false if the frame cannot be left. */
static bool enter(struct uwc_search *search, const struct departure *from,
		  const struct uwc_spot *site, uint16_t method, struct departure *next)
{
	*next = *from;
	next->callee = site;
	next->caller.regs.value[search->walk->arch->pc] = site->addr;
	/* The frame's saved registers have been overwritten along with its return address. */
	if (method == UNWCORE_METHOD_INFERRED && from->has_slot) {
		uwc_settle_fp(search->walk, &next->caller.regs);
		find_record(search, site, &next->caller.regs);
	}
	if (!leave(search, site->rule, uwc_shape_of_rule(&site->place, site->rule), next) ||
	    next->caller.regs.value[search->walk->arch->sp] <=
		    from->caller.regs.value[search->walk->arch->sp])
		return false;
	uwc_search_push(search, site, method);
	search->frames[search->depth - 1].cfa = next->caller.regs.value[search->walk->arch->sp];
	return true;
}

/* Whether the site's own return slot rules it out. Most are, and this is cheaper than entering. */
static bool is_dead_end(struct uwc_search *search, const struct departure *from,
			const struct uwc_candidate *candidate)
{
	const struct uwc_walk *walk = search->walk;
	const struct uwc_spot *site = &candidate->site;
	struct uwc_shape shape = uwc_shape_of_rule(&site->place, site->rule);
	uint64_t word;

	if (!uwc_shape_has_depth(shape) ||
	    !uwc_stack_word(&walk->stack,
			    uwc_shape_cfa(shape, walk->arch, &from->caller.regs) -
				    walk->arch->call_push,
			    &word) ||
	    uwc_link_gain_at(search, word, site))
		return false;
	return candidate->is_one_of_many ||
	       uwc_mass_passes(returns_of(search, site, from->mass)) < LEAST_FORCED_RETURN;
}

static void visit_site(struct uwc_search *search, const struct uwc_candidate *candidate,
		       const void *context)
{
	const struct uwc_spot *site = &candidate->site;
	uint64_t skid_ip = search->walk->sample->skid_ip;
	struct departure next;

	if (is_dead_end(search, context, candidate) ||
	    !enter(search, context, site, UNWCORE_METHOD_INFERRED, &next))
		return;
	if (!candidate->is_one_of_many || !next.has_slot ||
	    uwc_link_gain_at(search, next.caller.regs.value[search->walk->arch->pc], site)) {
		next.weight *= candidate->prior * weigh_overwriting(search, context, site);
		if (skid_ip && uwc_skid_within(search, site, skid_ip) != UNWCORE_SKID_UNKNOWN)
			next.weight *= GAIN_SKID_IP;
		try_departure(search, &next, true, !candidate->is_one_of_many);
	}
	search->depth--;
}

/* The return address stands, but one further up may not. */
static void try_keeping(struct uwc_search *search, const struct departure *leaving,
			const struct uwc_spot *site, float gain, uint16_t method)
{
	struct departure next;

	if (search->depth == UWC_MAX_OWN_FRAMES || !enter(search, leaving, site, method, &next))
		return;
	next.weight *= gain;
	try_departure(search, &next, !leaving->has_slot, true);
	search->depth--;
}

/* The return address checks out, but may be that of a later call. */
static void try_rivals(struct uwc_search *search, const struct departure *returned,
		       const struct uwc_spot *site, double weight)
{
	const struct uwc_link *link = link_with_rivals(search, site, returned->callee);
	struct uwc_candidate candidate = { .is_one_of_many = !search->pass->max_sites };

	if (link->rival_count > UWC_LINK_RIVALS) {
		uwc_sites_visit_near(search, returned->callee, site, weight, visit_site, returned);
		return;
	}
	for (size_t i = 0; i < link->rival_count && search->depth < UWC_MAX_OWN_FRAMES; i++) {
		candidate.prior = link->rivals[i].prior;
		if (uwc_walk_find(search->walk,
				  site->addr + (uint64_t)(int64_t)link->rivals[i].offset, true,
				  &candidate.site))
			visit_site(search, &candidate, returned);
	}
}

/* Without `may_end`, the reading that believes the return slot has been added already. */
static void try_departure(struct uwc_search *search, const struct departure *leaving, bool may_end,
			  bool may_go_on)
{
	const struct uwc_arch *arch = search->walk->arch;
	uint64_t cfa = leaving->caller.regs.value[arch->sp];
	struct departure returned;
	struct uwc_spot site;
	float gain = 0;
	double weight;

	if (!leaving->has_slot && cfa >= search->walk->stack.start + arch->call_push) {
		if (may_end && uwc_may_be_beyond(search, cfa))
			uwc_reading_add(search, cfa, NULL, leaving->weight, 1);
		return;
	}
	if (leaving->has_slot && uwc_link_find(search, leaving->caller.regs.value[arch->pc], &site))
		gain = uwc_link_gain(search, &site, leaving->callee);
	if (gain && may_end)
		uwc_reading_add(search, cfa, &leaving->caller, leaving->weight, gain);
	if (!may_go_on)
		return;
	returned = *leaving;
	returned.mass = returns_of(search, leaving->callee, leaving->mass);
	if (uwc_mass_passes(returned.mass) < (gain ? LEAST_RETURN : LEAST_FORCED_RETURN))
		return;
	if (gain)
		try_keeping(search, &returned, &site, gain, leaving->caller.method);
	weight = leaving->weight * uwc_mass_passes(returned.mass);
	if (gain < UWC_GAIN_INDIRECT)
		uwc_sites_visit(search, leaving->callee, weight, visit_site, &returned);
	else
		try_rivals(search, &returned, &site, weight);
}

void uwc_after_search(struct uwc_search *search)
{
	uint64_t target = search->walk->sample->branch_target;
	struct departure leaving;
	uint64_t cfa = leave_leaf(search, &leaving);
	struct uwc_spot site;

	if (!cfa)
		return;
	search->depth = 0;
	uwc_search_push(search, &search->leaf, UNWCORE_METHOD_SAMPLE);
	search->frames[0].cfa = cfa;
	if (target && search->first->fixup.flow == UWC_FLOW_RETURN &&
	    uwc_link_find(search, target, &site)) {
		leaving.mass = UWC_MASS_STEP;
		leaving.caller.regs.value[search->walk->arch->pc] = target;
		leaving.caller.method = UNWCORE_METHOD_RECORDED;
		leaving.has_slot = true;
		uwc_reading_add(search, cfa, &leaving.caller, 1, UWC_GAIN_CERTAIN);
		try_keeping(search, &leaving, &site, UWC_GAIN_CERTAIN, UNWCORE_METHOD_RECORDED);
	} else {
		if (search->first->fixup.flow == UWC_FLOW_RETURN) {
			search->return_weight = UWC_UNNAMED_CALLER;
			search->return_cfa = cfa;
		}
		try_departure(search, &leaving, true, true);
	}
}
