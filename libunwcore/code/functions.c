/* SPDX-License-Identifier: MIT */
/* The bounds and the first call of the function that holds an instruction. */
#include "base/array.h"
#include "code/extent.h"
#include "code/readings.h"
#include "code/sites.h"

#define MAX_SWEPT_INSNS 100000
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
	bounds = uwc_code_bounds(code, place);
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

uint64_t uwc_code_first_call(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_place at = uwc_place_with_mode(code, place);
	struct uwc_range range;
	struct uwc_insn insn;

	if (!uwc_code_function(code, &at, &range))
		return 0;
	at = uwc_place_at(&at, range.start | (at.state & at.arch->mode_mask));
	for (uint32_t budget = MAX_SWEPT_INSNS;
	     budget > 0 && at.vaddr < range.end && uwc_code_decode(code, &at, &insn); budget--) {
		if (insn.flow == UWC_FLOW_CALL)
			return at.vaddr;
		at.vaddr += insn.length;
		at.state = insn.next_state;
	}
	return 0;
}
