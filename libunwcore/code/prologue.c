/* SPDX-License-Identifier: MIT */
/* The rule at an instruction, from what the code does between its function's start and there. */
#include "base/array.h"
#include "code/index.h"
#include "code/profile.h"

#define TOTAL_BUDGET 400000
#define MAX_FUNCTION_BYTES (256 * 1024)
/* After a reading that is not sure, a better start is sought this much further back. */
#define MAX_DOUBT_DISTANCE (64 * 1024)
/* Functions do not nest, though a prologue may follow a start that has none. */
#define MAX_FUNCTIONS_PASSED 2
#define NEAR_BUDGET 5000
#define MAX_LAZY_HEADER_BYTES 64
#define MAX_COLD_SOURCES 8
#define MAX_COLD_BYTES 512
/* One cold part is not worth indexing more code than this. */
#define MAX_INDEXED_BYTES (16 << 20)

struct approach {
	struct uwc_code *code;
	const struct uwc_place *goal;
	struct uwc_readings *readings;
	uint32_t budget;
	unsigned functions_passed;
	bool done;
	bool quick;	     /* only likely starts are tried, and only a sure reading counts */
	uint64_t doubted_at; /* the start of the first reading that is not sure, or 0 */
};

/* `certain` says that a function starts there; otherwise its code has to show it. */
static void walk_from(struct approach *approach, uint64_t start, bool certain)
{
	struct uwc_place from = uwc_place_at(approach->goal, start);
	const struct uwc_profile *profile = uwc_code_profile(approach->code, &from);
	struct uwc_reading reading;

	if (!profile)
		return;
	approach->budget -= UWC_MIN(approach->budget, uwc_profile_cost(profile));
	if (!uwc_profile_read(profile, approach->goal, certain, &reading)) {
		approach->functions_passed += uwc_profile_is_function(profile);
		return;
	}
	approach->done = reading.trust == UWC_TRUST_SURE;
	if (approach->done || !approach->quick)
		uwc_readings_add(approach->readings, &reading.rule, reading.trust,
				 reading.function);
	if (!approach->doubted_at)
		approach->doubted_at = start;
}

static bool keeps_looking(const struct approach *approach, uint64_t vaddr)
{
	return !approach->done && approach->budget > 0 &&
	       approach->functions_passed < MAX_FUNCTIONS_PASSED &&
	       (!approach->doubted_at || approach->doubted_at - vaddr < MAX_DOUBT_DISTANCE);
}

/* Calls `visit` with each head at or before `from`, nearest first, until it returns false. */
static void for_each_head(struct approach *approach, const struct uwc_place *from, uint64_t floor,
			  bool (*visit)(struct approach *approach, uint64_t head))
{
	uint64_t last = uwc_place_inside(from) | from->arch->mode_mask;
	struct uwc_place span = *from;

	if (last - floor > MAX_FUNCTION_BYTES)
		floor = last - MAX_FUNCTION_BYTES;
	for (span.vaddr = last - last % UWC_HEADS_SPAN;; span.vaddr -= UWC_HEADS_SPAN) {
		const struct uwc_heads *heads = uwc_code_heads(approach->code, &span);

		for (size_t i = heads ? heads->count : 0; i-- > 0;)
			if (heads->items[i].pointer <= last && heads->items[i].pointer >= floor &&
			    (heads->items[i].likely || !approach->quick) &&
			    !visit(approach, heads->items[i].pointer))
				return;
		if (span.vaddr <= floor || approach->budget < UWC_HEADS_SPAN)
			return;
		approach->budget -= UWC_HEADS_SPAN / 4;
	}
}

static bool try_head(struct approach *approach, uint64_t head)
{
	if (!keeps_looking(approach, head))
		return false;
	walk_from(approach, head, false);
	return true;
}

/* Tries the starts that a function with an instruction at `place` may have. */
static void try_starts_before(struct approach *approach, const struct uwc_place *place)
{
	struct uwc_bounds bounds = uwc_code_bounds(approach->code, place);

	approach->functions_passed = 0;
	if (bounds.first && bounds.exact)
		walk_from(approach, bounds.first, false);
	else
		for_each_head(approach, place, bounds.range.start, try_head);
	if (!bounds.exact && keeps_looking(approach, bounds.range.start) &&
	    place->vaddr - bounds.range.start < MAX_FUNCTION_BYTES)
		walk_from(approach,
			  bounds.first
				  ? bounds.first
				  : bounds.range.start | (place->state & place->arch->mode_mask),
			  false);
}

/* Code that a compiler moved out of its function is reached by a jump from there. */
static void try_jumps_to(struct approach *approach, uint64_t head)
{
	const struct uwc_place *goal = approach->goal;
	struct uwc_place start = uwc_place_at(goal, head);
	uint64_t sources[MAX_COLD_SOURCES];
	size_t count;

	approach->doubted_at = 0;
	if (uwc_code_references(approach->code, &start, UWC_REFERENCE_CALL, UWC_ANYWHERE, sources,
				1))
		walk_from(approach, head, true);
	count = uwc_code_references(approach->code, &start, UWC_REFERENCE_JUMP, UWC_ANYWHERE,
				    sources, UWC_COUNT(sources));
	for (size_t i = 0; i < count && !approach->done; i++) {
		struct uwc_place source = uwc_place_at(goal, sources[i]);

		approach->doubted_at = 0;
		try_starts_before(approach, &source);
	}
}

static bool try_cold_head(struct approach *approach, uint64_t head)
{
	try_jumps_to(approach, head);
	return !approach->done && approach->budget > 0 &&
	       approach->goal->vaddr - head < MAX_COLD_BYTES;
}

static bool is_worth_indexing(struct uwc_code *code, const struct uwc_place *place)
{
	uint64_t size =
		uwc_module_segment(code->account, place->module, uwc_place_inside(place)).file_size;

	return place->arch->find_references && size > 0 && size <= MAX_INDEXED_BYTES;
}

void uwc_read_from_likely_start(struct uwc_code *code, const struct uwc_place *place,
				struct uwc_readings *readings)
{
	struct approach approach = { .code = code,
				     .goal = place,
				     .readings = readings,
				     .budget = TOTAL_BUDGET,
				     .quick = true };
	uint64_t lazy_entry = place->is_return ? 0 : uwc_code_lazy_entry(code, place);

	/* On the way to the PLT's header, a stub may have pushed something. */
	if (lazy_entry &&
	    lazy_entry + MAX_LAZY_HEADER_BYTES - place->vaddr < 2 * MAX_LAZY_HEADER_BYTES)
		walk_from(&approach, lazy_entry, true);
	if (!approach.done)
		try_starts_before(&approach, place);
}

void uwc_read_from_near_start(struct uwc_code *code, const struct uwc_place *place,
			      struct uwc_readings *readings)
{
	struct approach approach = {
		.code = code, .goal = place, .readings = readings, .budget = NEAR_BUDGET
	};

	try_starts_before(&approach, place);
}

void uwc_read_from_any_start(struct uwc_code *code, const struct uwc_place *place,
			     struct uwc_readings *readings)
{
	struct approach approach = {
		.code = code, .goal = place, .readings = readings, .budget = TOTAL_BUDGET
	};

	try_starts_before(&approach, place);
	if (!approach.done && is_worth_indexing(code, place)) {
		approach.budget = TOTAL_BUDGET;
		for_each_head(&approach, place, 0, try_cold_head);
	}
}
