/* SPDX-License-Identifier: MIT */
/* Indexing a unit's subprograms, and a subprogram's inlined calls. */
#include <dwarf.h>

#include "names/dwarf/dwarf.h"

#define MAX_NESTING 512

#define FOR_EACH_CHILD(child, parent)                                                              \
	for (int status = dwarf_child(parent, &(child)); status == 0;                              \
	     status = dwarf_siblingof(&(child), &(child)))

static void add_subprogram(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split,
			   Dwarf_Die *die)
{
	struct uwc_subprogram *subprogram = uwc_arena_copy(
		&dwarf->arena, &(struct uwc_subprogram){ .die = *die, .split = split },
		sizeof(*subprogram));

	if (subprogram)
		uwc_owned_ranges_add_entry(dwarf, &dwarf->found_owned, split, die, subprogram);
}

static void collect_subprograms(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split,
				Dwarf_Die *scope, enum uwc_scope_depth depth, unsigned nesting)
{
	Dwarf_Die die;

	FOR_EACH_CHILD (die, scope) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram &&
		    (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
			add_subprogram(dwarf, split, &die);
		if (nesting < MAX_NESTING &&
		    (depth == UWC_AT_ANY_DEPTH || tag == DW_TAG_namespace || tag == DW_TAG_module))
			collect_subprograms(dwarf, split, &die, depth, nesting + 1);
	}
}

void uwc_dwarf_index_subprograms(struct uwc_dwarf *dwarf, struct uwc_unit *unit,
				 enum uwc_scope_depth depth)
{
	if (unit->subprograms[depth].items || !uwc_libdw_has_headroom(dwarf->account))
		return;
	if (depth == UWC_IN_NAMESPACES)
		uwc_charge(dwarf->account, 0, dwarf->bytes_per_used_unit);
	if (unit->is_unread_skeleton)
		unit->split = uwc_dwarf_split_unit(dwarf, &unit->root);
	unit->is_unread_skeleton = false;
	dwarf->found_owned.count = 0;
	/* With clang's -fsplit-dwarf-inlining, a skeleton has the inlined calls for want of better.
	 */
	collect_subprograms(dwarf, unit->split, unit->split ? &unit->split->root : &unit->root,
			    depth, 0);
	unit->subprograms[depth].items =
		uwc_dwarf_keep_found(dwarf, &unit->subprograms[depth].count);
}

/* False if out of memory. */
static bool add_call(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split, Dwarf_Die *die)
{
	struct uwc_inlined_call call = { .die = *die, .first_range = dwarf->found_ranges.count };

	uwc_dwarf_ranges(dwarf, split, die);
	call.range_count = dwarf->found_ranges.count - call.first_range;
	return UWC_ARRAY_ADD(dwarf->account, dwarf->found_calls, call);
}

static bool is_block(int tag)
{
	return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
	       tag == DW_TAG_catch_block || tag == DW_TAG_with_stmt;
}

static void collect_calls(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split,
			  Dwarf_Die *scope, unsigned nesting)
{
	Dwarf_Die die;

	FOR_EACH_CHILD (die, scope) {
		int tag = dwarf_tag(&die);
		size_t index = dwarf->found_calls.count;
		bool is_call = tag == DW_TAG_inlined_subroutine && add_call(dwarf, split, &die);

		if (nesting < MAX_NESTING && (is_call || is_block(tag)))
			collect_calls(dwarf, split, &die, nesting + 1);
		if (is_call)
			dwarf->found_calls.items[index].next = dwarf->found_calls.count;
	}
}

void uwc_dwarf_index_calls(struct uwc_dwarf *dwarf, struct uwc_subprogram *subprogram)
{
	if (subprogram->calls)
		return;
	dwarf->found_calls.count = dwarf->found_ranges.count = 0;
	collect_calls(dwarf, subprogram->split, &subprogram->die, 0);
	subprogram->calls = uwc_arena_copy(&dwarf->arena, dwarf->found_calls.items,
					   dwarf->found_calls.count * sizeof(subprogram->calls[0]));
	subprogram->call_ranges =
		uwc_arena_copy(&dwarf->arena, dwarf->found_ranges.items,
			       dwarf->found_ranges.count * sizeof(struct uwc_range));
	if (subprogram->calls && subprogram->call_ranges)
		subprogram->call_count = dwarf->found_calls.count;
}

struct uwc_inlined_call *uwc_dwarf_call_at(struct uwc_dwarf *dwarf,
					   struct uwc_subprogram *subprogram,
					   const struct uwc_inlined_call *outer, uint64_t vaddr)
{
	uwc_dwarf_index_calls(dwarf, subprogram);

	struct uwc_inlined_call *calls = subprogram->calls;
	uint32_t end = outer ? outer->next : subprogram->call_count;

	for (uint32_t at = outer ? outer - calls + 1 : 0; at < end; at = calls[at].next)
		for (uint32_t i = 0; i < calls[at].range_count; i++)
			if (uwc_range_has(subprogram->call_ranges[calls[at].first_range + i],
					  vaddr))
				return &calls[at];
	return NULL;
}
