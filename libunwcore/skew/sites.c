/* SPDX-License-Identifier: MIT */
/* The call sites to which a function may have returned. */
#include <stdlib.h>

#include "skew/search.h"

enum {
	NEAR_BYTES = 384,
	MAX_ESCAPING = 64,  /* calls that are checked in one function */
	UNTABLED_COST = 16, /* of a site whose rule takes analysis, against the budget */
	MANY_SITES = 8,
	FEW_SITES = 4, /* are all tried at once */
	SCAN_BYTES = 4096,
	MAX_FUNCTION_BYTES = 1 << 18,
	RESYNC_BYTES = 32, /* from which decoding falls into step with the true instructions */
};

/* That a function's only such site has made the call, given that the function is running. */
#define PRIOR_DIRECT 0.5F
#define PRIOR_INDIRECT 0.03F
/*
 * However many others there are: a direct site in a function that the dump names, and one that
 * leads to a call which was made, and so runs as often.
 */
#define PRIOR_NAMED 0.4F
#define PRIOR_TWIN 1.0F

struct sites {
	struct uwc_stash_key key;
	struct uwc_range range; /* of the function, where the sites are those of one */
	size_t count;
	uint64_t vaddrs[]; /* return addresses, ascending */
};

enum site_kind {
	INDIRECT_CALLS,
	ESCAPING_CALLS, /* direct, to a function that may go on by a jump that cannot be followed */
	NEAR_ESCAPING_CALLS
};

static const struct sites no_sites;

static int compare_vaddrs(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static const struct sites *keep_sites(struct uwc_search *search, const struct uwc_stash_key *key,
				      size_t count, struct uwc_range range)
{
	struct sites *sites = uwc_stash_add(search->stash, key,
					    sizeof(*sites) + count * sizeof(sites->vaddrs[0]));

	if (!sites)
		return &no_sites;
	sites->range = range;
	sites->count = count;
	for (size_t i = 0; i < count; i++)
		sites->vaddrs[i] = search->calls[i].vaddr + search->calls[i].length;
	qsort(sites->vaddrs, count, sizeof(sites->vaddrs[0]), compare_vaddrs);
	return sites;
}

/* The calls in a whole module that lead to `callee`. */
static const struct sites *sites_of(struct uwc_search *search, unwcore_module *module,
				    const struct uwc_spot *callee)
{
	struct uwc_place entry = uwc_link_entry(search, callee);
	struct uwc_stash_key key = { .kind = UWC_STASH_CALLERS,
				     .module = module,
				     .other = entry.module,
				     .vaddr = entry.vaddr,
				     .detail = entry.is_return };
	const struct sites *sites = uwc_stash_find(search->stash, &key);

	if (sites)
		return sites;
	return keep_sites(
		search, &key,
		uwc_code_callers(search->walk->code, module, &entry, search->calls, UWC_MAX_SITES),
		(struct uwc_range){ 0 });
}

bool uwc_sites_are_many(struct uwc_search *search, const struct uwc_spot *callee)
{
	return sites_of(search, callee->place.module, callee)->count > MANY_SITES;
}

/* Whether bytes that look like a call are one. */
static bool is_instruction(struct uwc_search *search, const struct uwc_place *in, uint64_t start,
			   uint64_t end)
{
	uint64_t vaddr = end - UWC_MIN(end - start, RESYNC_BYTES);
	struct uwc_fixup fixup = { 0 };

	while (vaddr < end)
		vaddr += uwc_fixups_get(&search->stash->fixups, search->walk->code, in, vaddr,
					&fixup)
				 ? fixup.length
				 : 1;
	return vaddr == end && fixup.flow == UWC_FLOW_CALL;
}

static bool escapes(struct uwc_search *search, const struct uwc_place *in,
		    const struct uwc_fixup *call)
{
	struct uwc_place entry = { .arch = in->arch, .module = in->module };

	entry.vaddr = uwc_stash_destination(search->stash, in->module, call);
	return call->target &&
	       (!entry.vaddr || uwc_paths_escape(search->explorer, search->walk->code, &entry));
}

/* Appends the calls of a kind that end in `code`, past its first `skip` bytes. */
static size_t scan(struct uwc_search *search, const struct uwc_place *in, uint64_t start,
		   struct uwc_bytes code, size_t skip, enum site_kind kind, size_t count)
{
	uint8_t marks[UWC_MAX_INSN_BYTES + SCAN_BYTES + 1];
	const uint8_t *mark = marks + skip;
	struct uwc_fixup call;
	struct uwc_insn insn;

	in->arch->mark_call_ends(code, marks);
	while (count < UWC_MAX_SITES && mark < marks + code.size &&
	       (mark = memchr(mark + 1, true, marks + code.size - mark))) {
		struct uwc_bytes before = { code.data, mark - marks, code.vaddr };
		uint64_t end = before.vaddr + before.size;

		if (!in->arch->decode_call_before(before, 0, 0, &insn))
			continue;
		in->arch->fixup(&insn, &call);
		if (kind != INDIRECT_CALLS
			    ? escapes(search, in, &call)
			    : (call.flags & UWC_INSN_INDIRECT) &&
				      !uwc_stash_is_bound(search->stash, in->module, &call) &&
				      is_instruction(search, in, start, end))
			search->calls[count++] = (struct uwc_site){ .vaddr = end };
	}
	return count;
}

/* Searching the bytes is many times faster than decoding the whole function. */
static const struct sites *sites_in(struct uwc_search *search, const struct uwc_spot *function,
				    enum site_kind kind)
{
	struct uwc_place in =
		kind == NEAR_ESCAPING_CALLS ? function->place : uwc_link_entry(search, function);
	struct uwc_stash_key key = { .kind = UWC_STASH_SITES,
				     .module = in.module,
				     .vaddr = in.vaddr,
				     .detail = 2 * kind + in.is_return };
	const struct sites *sites = uwc_stash_find(search->stash, &key);
	uint8_t bytes[UWC_MAX_INSN_BYTES + SCAN_BYTES];
	struct uwc_range range;
	size_t count = 0;

	if (sites)
		return sites;
	if (!uwc_code_function(search->walk->code, &in, &range) ||
	    range.end - range.start > MAX_FUNCTION_BYTES)
		range = (struct uwc_range){ 0 };
	if (kind == NEAR_ESCAPING_CALLS && range.end) {
		range.start = UWC_MAX(range.start + NEAR_BYTES, in.vaddr) - NEAR_BYTES;
		range.end = UWC_MIN(range.end, in.vaddr + NEAR_BYTES);
	}
	for (uint64_t at = range.start; at < range.end; at += SCAN_BYTES) {
		size_t skip = at == range.start ? 0 : UWC_MAX_INSN_BYTES;
		struct uwc_bytes code = { .data = bytes, .vaddr = at - skip };

		code.size = uwc_code_read(search->walk->code, in.module, code.vaddr, bytes,
					  skip + UWC_MIN(SCAN_BYTES, range.end - at));
		count = scan(search, &in, range.start, code, skip, kind, count);
	}
	return keep_sites(search, &key, count, range);
}

struct visit {
	const struct uwc_spot *callee;
	double weight;
	uwc_site_visitor *visitor;
	const void *context;
	bool ignores_space; /* so that what is found may be remembered */
};

/* Few of many sites are hot, so the chance of each falls more slowly than their number grows. */
static float prior_among(float prior, size_t count)
{
	for (; count > 3; count /= 4)
		prior /= 3;
	return count > 1 ? prior * 0.7F : prior;
}

static bool is_worthwhile(const struct uwc_search *search, const struct visit *visit, float prior)
{
	return prior > 0 && visit->weight * prior >= search->least_weight;
}

static void visit_sites(struct uwc_search *search, const struct visit *visit,
			const struct uwc_spot *in, const uint64_t *vaddrs, size_t count,
			float prior)
{
	struct uwc_candidate candidate = { .prior = prior,
					   .is_one_of_many = count > search->pass->max_sites };

	if (!is_worthwhile(search, visit, prior))
		return;
	for (size_t i = 0; i < count && search->budget; i++) {
		search->budget -= UWC_MIN(search->budget,
					  in->method == UNWCORE_METHOD_CFI ? 1 : UNTABLED_COST);
		if (uwc_walk_find(search->walk, uwc_spot_addr(in, vaddrs[i]), true,
				  &candidate.site))
			visit->visitor(search, &candidate, visit->context);
	}
}

static size_t count_up_to(const struct sites *sites, uint64_t vaddr)
{
	return uwc_count_up_to(sites->vaddrs, sites->count, sizeof(sites->vaddrs[0]), vaddr);
}

/* Returns how many direct sites it has visited. */
static size_t visit_direct(struct uwc_search *search, const struct visit *visit,
			   const struct uwc_spot *function, const struct sites *direct, float prior)
{
	struct uwc_range range = sites_in(search, function, INDIRECT_CALLS)->range;
	size_t first = count_up_to(direct, range.start);
	size_t count = count_up_to(direct, range.end) - first;

	visit_sites(search, visit, function, direct->vaddrs + first, count, prior);
	return count;
}

static void visit_indirect(struct uwc_search *search, const struct visit *visit,
			   const struct uwc_spot *function)
{
	const struct sites *sites;

	if (!is_worthwhile(search, visit, PRIOR_INDIRECT))
		return;
	sites = sites_in(search, function, INDIRECT_CALLS);
	if (sites->count && uwc_link_address_taken(search, visit->callee))
		visit_sites(search, visit, function, sites->vaddrs, sites->count,
			    prior_among(PRIOR_INDIRECT, (sites->count + 3) / 4));
}

static float escaping_prior(struct uwc_search *search, const struct visit *visit,
			    const struct uwc_spot *site)
{
	enum uwc_verdict verdict = uwc_link_between(search, site, visit->callee)->verdict;
	float gain;

	if (verdict != UWC_CALL_POSSIBLE && verdict != UWC_CALL_UNSEEN)
		return 0;
	if (visit->ignores_space) {
		bool may_lead = verdict == UWC_CALL_POSSIBLE
					? uwc_link_address_taken(search, visit->callee)
					: site->place.module != visit->callee->place.module;

		return may_lead ? PRIOR_INDIRECT : 0;
	}
	gain = uwc_link_gain(search, site, visit->callee);
	return gain == UWC_GAIN_CERTAIN	   ? PRIOR_DIRECT / 4
	       : gain == UWC_GAIN_INDIRECT ? PRIOR_INDIRECT
					   : 0;
}

static void visit_escaping(struct uwc_search *search, const struct visit *visit,
			   const struct uwc_spot *function, enum site_kind kind)
{
	const struct sites *sites;
	struct uwc_spot site;

	if (!is_worthwhile(search, visit, PRIOR_INDIRECT))
		return;
	sites = sites_in(search, function, kind);
	for (size_t i = 0; i < UWC_MIN(sites->count, MAX_ESCAPING); i++)
		if (uwc_walk_find(search->walk, uwc_spot_addr(function, sites->vaddrs[i]), true,
				  &site))
			visit_sites(search, visit, function, &sites->vaddrs[i], 1,
				    escaping_prior(search, visit, &site));
}

static void visit_module(struct uwc_search *search, const struct visit *visit,
			 const struct uwc_spot *in)
{
	const struct sites *direct = sites_of(search, in->place.module, visit->callee);
	float prior = prior_among(PRIOR_DIRECT, direct->count);
	size_t visited = 0;

	if ((search->pass->all_callers && !search->is_among_many) ||
	    (direct->count <= FEW_SITES && !search->is_narrow)) {
		visit_sites(search, visit, in, direct->vaddrs, direct->count, prior);
		return;
	}
	for (size_t i = 0; i < search->named_count && direct->count; i++)
		if (search->named[i].place.module == in->place.module)
			visited += visit_direct(search, visit, &search->named[i], direct,
						search->is_narrow ? PRIOR_TWIN
								  : UWC_MAX(prior, PRIOR_NAMED));
	if (visited < direct->count)
		search->unexplored = UWC_MAX(search->unexplored, visit->weight * prior);
}

static bool is_first_of_its_module(const struct uwc_search *search, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (search->named[i].place.module == search->named[index].place.module)
			return false;
	return true;
}

void uwc_sites_visit(struct uwc_search *search, const struct uwc_spot *callee, double weight,
		     uwc_site_visitor *visitor, const void *context)
{
	struct visit visit = { callee, weight, visitor, context, false };

	if (search->depth == UWC_MAX_OWN_FRAMES || !is_worthwhile(search, &visit, PRIOR_DIRECT))
		return;
	uwc_dump_named(search);
	visit_module(search, &visit, callee);
	for (size_t i = 0; i < search->named_count; i++) {
		const struct uwc_spot *function = &search->named[i];

		if (function->place.module != callee->place.module &&
		    is_first_of_its_module(search, i))
			visit_module(search, &visit, function);
		visit_indirect(search, &visit, function);
		if (search->is_narrow)
			visit_escaping(search, &visit, function, NEAR_ESCAPING_CALLS);
		else if (i < search->pass->escaping_functions)
			visit_escaping(search, &visit, function, ESCAPING_CALLS);
	}
}

void uwc_sites_visit_near(struct uwc_search *search, const struct uwc_spot *callee,
			  const struct uwc_spot *near, double weight, uwc_site_visitor *visitor,
			  const void *context)
{
	struct visit visit = { callee, weight, visitor, context, true };

	if (search->depth == UWC_MAX_OWN_FRAMES)
		return;
	visit_direct(search, &visit, near, sites_of(search, near->place.module, callee),
		     PRIOR_TWIN);
	visit_indirect(search, &visit, near);
	visit_escaping(search, &visit, near, NEAR_ESCAPING_CALLS);
}
