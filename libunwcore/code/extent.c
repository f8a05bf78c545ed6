/* SPDX-License-Identifier: MIT */
/* The code that can run in one call's frame: a function, its parts and its tail calls. */
#include "code/extent.h"

#include <stdlib.h>

#include "base/array.h"

#define EXTENT_BUDGET 100000
#define MAX_SLOTS 64

struct survey {
	struct uwc_search *search;
	struct uwc_extent extent;
	uint64_t slots[MAX_SLOTS];
	struct uwc_range *ranges;
	size_t range_count;
	size_t range_capacity;
};

static void cover(struct survey *survey, uint64_t start, uint64_t end)
{
	size_t count = survey->range_count;

	if (count > 0 && survey->ranges[count - 1].end == start)
		survey->ranges[count - 1].end = end;
	else if (UWC_RESERVE(survey->ranges, survey->range_capacity, count + 1))
		survey->ranges[survey->range_count++] = (struct uwc_range){ start, end };
	else
		survey->extent.open = true;
}

static void add_slot(struct survey *survey, uint64_t slot)
{
	for (size_t i = 0; i < survey->extent.slot_count; i++)
		if (survey->slots[i] == slot)
			return;
	if (survey->extent.slot_count < MAX_SLOTS)
		survey->slots[survey->extent.slot_count++] = slot;
	else
		survey->extent.open = true;
}

static bool has_frame(struct uwc_search *search)
{
	const struct uwc_value *sp = uwc_search_reg(search, search->program.arch->sp);

	return uwc_value_is_reg(sp, search->program.arch->sp) ? sp->offset < 0
							      : sp->root >= UWC_INSN_REGS;
}

static void leave(struct survey *survey)
{
	struct uwc_search *search = survey->search;
	struct uwc_place next = uwc_search_place(search);
	const struct uwc_value *target = uwc_search_reg(search, UWC_REG_TARGET);

	if (uwc_search_binding(search)) {
		add_slot(survey, target->vaddr);
	} else if (has_frame(search)) {
		/* A switch whose table is unknown, or a tail call with stack arguments. */
		survey->extent.open = true;
		uwc_search_branch(search, uwc_place_pointer(&next));
	} else if (next.arch->link == UWC_NO_REG ||
		   !uwc_value_is_initial(target, next.arch->link)) {
		survey->extent.open = true;
	}
}

static void follow(struct survey *survey, const struct uwc_bounds *bounds)
{
	struct uwc_search *search = survey->search;

	while (uwc_search_next(search)) {
		uint64_t vaddr = search->path.vaddr;
		const struct uwc_value *target = uwc_search_reg(search, UWC_REG_TARGET);

		cover(survey, vaddr, vaddr + search->insn.length);
		switch (uwc_search_step(search)) {
		case UWC_EVENT_CALL:
			/* Within known bounds, what follows a call is always this function's. */
			if (bounds->exact && uwc_range_has(bounds->range, vaddr)
				    ? search->path.vaddr == bounds->range.end
				    : !uwc_search_call_returns(search))
				uwc_search_drop(search);
			break;
		case UWC_EVENT_TABLE:
			/* These pointers may be to functions, and the program can change them. */
			if (target->width == search->program.arch->word_size &&
			    target->offset == 0 && !has_frame(search) &&
			    (uwc_image_access(&search->program.code->image, search->program.module,
					      target->vaddr) &
			     UWC_ACCESS_WRITE))
				survey->extent.open = true;
			break;
		case UWC_EVENT_LEAVE:
			leave(survey);
			break;
		case UWC_EVENT_RETURN:
			/* A return to what the code put on the stack is a jump. */
			if (search->path.calls == 0 && search->program.arch->call_push &&
			    target->kind != UWC_VALUE_LOADED)
				survey->extent.open = true;
			break;
		default:
			break;
		}
	}
	survey->extent.open |= search->incomplete;
	survey->extent.cost = EXTENT_BUDGET - search->budget;
}

/* No path leads to landing pads, yet they jump to other parts of the function. */
static void cover_stray_jumps(struct survey *survey, const struct uwc_place *start,
			      struct uwc_range range)
{
	struct uwc_code *code = survey->search->program.code;
	struct uwc_place at = *start;
	struct uwc_insn insn;

	for (uint32_t budget = EXTENT_BUDGET; budget > 0 && at.vaddr < range.end; budget--) {
		if (!uwc_code_decode(code, &at, &insn))
			return;
		if (insn.flow == UWC_FLOW_JUMP && !(insn.flags & UWC_INSN_INDIRECT) &&
		    !uwc_range_has(range, insn.target) &&
		    !uwc_search_visited(survey->search, at.vaddr))
			cover(survey, insn.target, insn.target + 1);
		at.vaddr += insn.length;
		at.state = insn.next_state;
	}
}

static void merge_ranges(struct survey *survey)
{
	struct uwc_range *ranges = survey->ranges;
	size_t count = 0;

	if (!uwc_sort_by_key(ranges, survey->range_count, sizeof(ranges[0]))) {
		survey->extent.open = true;
		return;
	}
	for (size_t i = 0; i < survey->range_count; i++) {
		if (count > 0 && ranges[i].start <= ranges[count - 1].end)
			ranges[count - 1].end = UWC_MAX(ranges[count - 1].end, ranges[i].end);
		else
			ranges[count++] = ranges[i];
	}
	survey->extent.range_count = count;
}

static const struct uwc_extent *keep(struct uwc_code *code, const struct uwc_place *start,
				     const struct survey *survey)
{
	size_t slot_bytes = survey->extent.slot_count * sizeof(survey->slots[0]);
	size_t range_bytes = survey->extent.range_count * sizeof(survey->ranges[0]);
	struct uwc_extent *extent =
		uwc_memo_add(&code->memo, UWC_ASK_EXTENT, start->module, uwc_place_pointer(start),
			     sizeof(*extent) + slot_bytes + range_bytes);

	if (!extent)
		return NULL;
	*extent = survey->extent;
	extent->slots = memcpy(extent + 1, survey->slots, slot_bytes);
	if (range_bytes)
		extent->ranges =
			memcpy((char *)(extent + 1) + slot_bytes, survey->ranges, range_bytes);
	return extent;
}

const struct uwc_extent *uwc_code_extent(struct uwc_code *code, const struct uwc_place *start)
{
	const struct uwc_extent *extent =
		uwc_memo_find(&code->memo, UWC_ASK_EXTENT, start->module, uwc_place_pointer(start));
	struct survey survey = { 0 };
	struct uwc_bounds bounds;

	if (extent)
		return extent;
	bounds = uwc_code_bounds(code, start);
	/* One table entry covers a whole PLT. */
	bounds.exact &= bounds.range.start == start->vaddr;
	survey.search = uwc_search_start(code, UWC_SEARCH_FRAME, start, EXTENT_BUDGET);
	if (!survey.search)
		return NULL;
	follow(&survey, &bounds);
	if (bounds.exact && !(survey.range_count == 1 && survey.extent.slot_count == 1)) {
		cover(&survey, bounds.range.start, bounds.range.end);
		if (!start->arch->mode_mask)
			cover_stray_jumps(&survey, start, bounds.range);
	}
	merge_ranges(&survey);
	extent = keep(code, start, &survey);
	free(survey.ranges);
	return extent;
}

bool uwc_extent_meets(const struct uwc_extent *extent, struct uwc_range range)
{
	size_t before =
		uwc_count_up_to(extent->ranges, extent->range_count, sizeof(range), range.end - 1);

	return before > 0 && extent->ranges[before - 1].end > range.start;
}
