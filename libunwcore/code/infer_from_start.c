/* SPDX-License-Identifier: MIT */
/* The rule at an instruction, from what the code does between its function's start and there. */
#include "base/array.h"
#include "code/function_rules.h"
#include "code/xrefs.h"

#define TOTAL_BUDGET 400000
#define MAX_FUNCTION_BYTES (256 * 1024)
/* After a candidate that is not sure, a better start is sought this much further back. */
#define MAX_DOUBT_DISTANCE (64 * 1024)
/* Functions do not nest, though a prologue may follow a start that has none. */
#define MAX_FUNCTIONS_PASSED 2
#define NEAR_BUDGET 5000
#define MAX_LAZY_HEADER_BYTES 64
#define MAX_COLD_SOURCES 8
#define MAX_COLD_BYTES 512
/* One cold part is not worth indexing more code than this. */
#define MAX_INDEXED_BYTES (16 << 20)

struct start_search {
	struct uwc_code *code;
	const struct uwc_pc *goal;
	struct uwc_candidate_rules *candidates;
	uint32_t budget;
	unsigned functions_passed;
	bool done;
	bool quick;	     /* only likely starts are tried, and only a sure candidate counts */
	uint64_t doubted_at; /* the start of the first candidate that is not sure, or 0 */
};

/* `certain` says that a function starts there; otherwise its code has to show it. */
static void walk_from(struct start_search *search, uint64_t start, bool certain)
{
	struct uwc_pc from = uwc_pc_at(search->goal, start);
	const struct uwc_function_rules *function = uwc_code_function_rules(search->code, &from);
	struct uwc_candidate_rule candidate;

	if (!function)
		return;
	search->budget -= UWC_MIN(search->budget, uwc_function_rules_cost(function));
	if (!uwc_function_rule_at(function, search->goal, certain, &candidate)) {
		search->functions_passed += uwc_is_whole_function(function);
		return;
	}
	search->done = candidate.trust == UWC_TRUST_SURE;
	if (search->done || !search->quick)
		uwc_candidate_rules_add(search->candidates, &candidate.rule, candidate.trust,
					candidate.function);
	if (!search->doubted_at)
		search->doubted_at = start;
}

static bool keeps_looking(const struct start_search *search, uint64_t vaddr)
{
	return !search->done && search->budget > 0 &&
	       search->functions_passed < MAX_FUNCTIONS_PASSED &&
	       (!search->doubted_at || search->doubted_at - vaddr < MAX_DOUBT_DISTANCE);
}

/* Calls `visit` with each possible start up to `from`, nearest first, until it returns false. */
static void for_each_start(struct start_search *search, const struct uwc_pc *from, uint64_t floor,
			   bool (*visit)(struct start_search *search, uint64_t start))
{
	uint64_t last = uwc_pc_lookup_vaddr(from) | from->arch->mode_mask;
	struct uwc_pc span = *from;

	if (last - floor > MAX_FUNCTION_BYTES)
		floor = last - MAX_FUNCTION_BYTES;
	for (span.vaddr = last - last % UWC_STARTS_SPAN;; span.vaddr -= UWC_STARTS_SPAN) {
		const struct uwc_function_starts *starts =
			uwc_code_function_starts(search->code, &span);

		for (size_t i = starts ? starts->count : 0; i-- > 0;)
			if (starts->items[i].pointer <= last && starts->items[i].pointer >= floor &&
			    (starts->items[i].likely || !search->quick) &&
			    !visit(search, starts->items[i].pointer))
				return;
		if (span.vaddr <= floor || search->budget < UWC_STARTS_SPAN)
			return;
		search->budget -= UWC_STARTS_SPAN / 4;
	}
}

static bool try_start(struct start_search *search, uint64_t start)
{
	if (!keeps_looking(search, start))
		return false;
	walk_from(search, start, false);
	return true;
}

/* Tries the starts that a function with an instruction at `pc` may have. */
static void try_starts_before(struct start_search *search, const struct uwc_pc *pc)
{
	struct uwc_bounds bounds = uwc_code_bounds(search->code, pc);

	search->functions_passed = 0;
	if (bounds.first && bounds.exact)
		walk_from(search, bounds.first, false);
	else
		for_each_start(search, pc, bounds.range.start, try_start);
	if (!bounds.exact && keeps_looking(search, bounds.range.start) &&
	    pc->vaddr - bounds.range.start < MAX_FUNCTION_BYTES)
		walk_from(search,
			  bounds.first ? bounds.first
				       : bounds.range.start | (pc->state & pc->arch->mode_mask),
			  false);
}

/* Code that a compiler moved out of its function is reached by a jump from there. */
static void try_jumps_to(struct start_search *search, uint64_t start)
{
	const struct uwc_pc *goal = search->goal;
	struct uwc_pc target = uwc_pc_at(goal, start);
	uint64_t sources[MAX_COLD_SOURCES];
	size_t count;

	search->doubted_at = 0;
	if (uwc_code_references(search->code, &target, UWC_REFERENCE_CALL, UWC_ANYWHERE, sources,
				1))
		walk_from(search, start, true);
	count = uwc_code_references(search->code, &target, UWC_REFERENCE_JUMP, UWC_ANYWHERE,
				    sources, UWC_COUNT(sources));
	for (size_t i = 0; i < count && !search->done; i++) {
		struct uwc_pc source = uwc_pc_at(goal, sources[i]);

		search->doubted_at = 0;
		try_starts_before(search, &source);
	}
}

static bool try_cold_start(struct start_search *search, uint64_t start)
{
	try_jumps_to(search, start);
	return !search->done && search->budget > 0 && search->goal->vaddr - start < MAX_COLD_BYTES;
}

static bool is_worth_indexing(struct uwc_code *code, const struct uwc_pc *pc)
{
	uint64_t size =
		uwc_module_segment(code->account, pc->module, uwc_pc_lookup_vaddr(pc)).file_size;

	return pc->arch->scanner && size > 0 && size <= MAX_INDEXED_BYTES;
}

void uwc_infer_from_likely_start(struct uwc_code *code, const struct uwc_pc *pc,
				 struct uwc_candidate_rules *candidates)
{
	struct start_search search = { .code = code,
				       .goal = pc,
				       .candidates = candidates,
				       .budget = TOTAL_BUDGET,
				       .quick = true };
	uint64_t lazy_entry = pc->is_return ? 0 : uwc_code_lazy_entry(code, pc);

	/* On the way to the PLT's header, a stub may have pushed something. */
	if (lazy_entry &&
	    lazy_entry + MAX_LAZY_HEADER_BYTES - pc->vaddr < 2 * MAX_LAZY_HEADER_BYTES)
		walk_from(&search, lazy_entry, true);
	if (!search.done)
		try_starts_before(&search, pc);
}

void uwc_infer_from_near_start(struct uwc_code *code, const struct uwc_pc *pc,
			       struct uwc_candidate_rules *candidates)
{
	struct start_search search = {
		.code = code, .goal = pc, .candidates = candidates, .budget = NEAR_BUDGET
	};

	try_starts_before(&search, pc);
}

void uwc_infer_from_any_start(struct uwc_code *code, const struct uwc_pc *pc,
			      struct uwc_candidate_rules *candidates)
{
	struct start_search search = {
		.code = code, .goal = pc, .candidates = candidates, .budget = TOTAL_BUDGET
	};

	try_starts_before(&search, pc);
	if (!search.done && is_worth_indexing(code, pc)) {
		search.budget = TOTAL_BUDGET;
		for_each_start(&search, pc, 0, try_cold_start);
	}
}
