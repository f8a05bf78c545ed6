/* SPDX-License-Identifier: MIT */
/* The bounds, calls and jump tables of the function that holds an instruction. */
#include "base/array.h"
#include "code/extent.h"
#include "code/readings.h"
#include "code/sites.h"

#define MAX_SWEPT_INSNS 100000
#define TABLE_BUDGET 30000
/* What lies between two runs of one function's code: padding, literals or landing pads. */
#define MAX_GAP_BYTES 15

/* Empty if no start is found. */
static struct uwc_range analyse_function(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_readings readings;
	const struct uwc_extent *extent;
	struct uwc_range range;
	struct uwc_place start;

	readings.count = 0;
	uwc_read_from_likely_start(code, place, &readings);
	if (readings.count == 0)
		uwc_read_from_near_start(code, place, &readings);
	if (readings.count == 0)
		return (struct uwc_range){ 0, 0 };
	start = uwc_place_at(place,
			     readings.items[0].function | (place->state & place->arch->mode_mask));
	extent = uwc_code_extent(code, &start);
	range = (struct uwc_range){ start.vaddr,
				    UWC_MAX(start.vaddr, uwc_place_inside(place)) + 1 };
	for (size_t i = 0; extent && i < extent->range_count; i++)
		if (extent->ranges[i].start <= range.end + MAX_GAP_BYTES)
			range.end = UWC_MAX(range.end, extent->ranges[i].end);
	return range;
}

bool uwc_code_function(struct uwc_code *code, const struct uwc_place *place,
		       struct uwc_range *range)
{
	struct uwc_place inside = uwc_place_with_mode(code, place);
	struct uwc_bounds bounds;
	const struct uwc_range *known;
	struct uwc_range *kept;
	uint64_t key;

	if (!place->module)
		return false;
	bounds = uwc_code_bounds(place);
	*range = bounds.range;
	if (bounds.exact || !uwc_code_executable(code, place->module, uwc_place_inside(place)))
		return bounds.exact;
	inside.vaddr = uwc_place_inside(place);
	inside.is_return = false;
	key = inside.vaddr << 1 | (inside.state & inside.arch->mode_mask);
	uwc_memo_trim(&code->memo);
	known = uwc_memo_find(&code->memo, UWC_ASK_FUNCTION, place->module, key);
	*range = known ? *known : analyse_function(code, &inside);
	if (!known && (kept = uwc_memo_add(&code->memo, UWC_ASK_FUNCTION, place->module, key,
					   sizeof(*kept))) != NULL)
		*kept = *range;
	return range->end != 0;
}

static uint64_t fixed_target(const struct uwc_insn *insn)
{
	const struct uwc_op *op = &insn->ops[0];

	if (!(insn->flags & UWC_INSN_INDIRECT))
		return insn->target;
	if (insn->op_count == 1 && op->kind == UWC_OP_LOAD && op->base == UWC_NO_REG &&
	    op->index == UWC_NO_REG)
		return op->imm;
	return 0;
}

size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_site *sites, size_t capacity)
{
	struct uwc_place at = uwc_place_with_mode(code, place);
	struct uwc_range range;
	struct uwc_insn insn;
	size_t count = 0;

	if (!uwc_code_function(code, &at, &range))
		return 0;
	at = uwc_place_at(&at, range.start | (at.state & at.arch->mode_mask));
	for (uint32_t budget = MAX_SWEPT_INSNS;
	     budget > 0 && count < capacity && at.vaddr < range.end &&
	     uwc_code_decode(code, &at, &insn);
	     budget--) {
		if (insn.flow == UWC_FLOW_CALL)
			sites[count++] =
				(struct uwc_site){ .vaddr = at.vaddr,
						   .target = fixed_target(&insn),
						   .length = insn.length,
						   .flow = insn.flow,
						   .indirect = insn.flags & UWC_INSN_INDIRECT };
		at.vaddr += insn.length;
		at.state = insn.next_state;
	}
	return count;
}

static size_t read_table(struct uwc_search *search, uint64_t *targets, size_t capacity)
{
	struct uwc_path *table = &search->waiting[search->waiting_count - 1];
	uint64_t pointer;
	size_t count = 0;

	while (table->in_table && count < capacity &&
	       uwc_search_table_target(search, table, &pointer)) {
		size_t at = 0;

		while (at < count && targets[at] != pointer)
			at++;
		if (at == count)
			targets[count++] = pointer;
	}
	return count;
}

size_t uwc_code_jump_targets(struct uwc_code *code, const struct uwc_place *jump, uint64_t *targets,
			     size_t capacity)
{
	struct uwc_place from = uwc_place_with_mode(code, jump);
	struct uwc_search *search;
	struct uwc_range range;

	if (!uwc_code_function(code, &from, &range))
		return 0;
	from = uwc_place_at(&from, range.start | (from.state & from.arch->mode_mask));
	search = uwc_search_start(code, UWC_SEARCH_FRAME, &from, TABLE_BUDGET);
	while (search && uwc_search_next(search)) {
		enum uwc_event event = uwc_search_step(search);

		if (search->insn_vaddr == jump->vaddr && event != UWC_EVENT_NEXT)
			return event == UWC_EVENT_TABLE && search->waiting_count > 0
				       ? read_table(search, targets, capacity)
				       : 0;
		if (event == UWC_EVENT_CALL && !uwc_search_call_returns(search))
			uwc_search_drop(search);
	}
	return 0;
}
