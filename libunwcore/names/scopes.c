/* SPDX-License-Identifier: MIT */
/* Indexing a unit's functions, and a function's inlined calls, each when an address needs it. */
#include <dwarf.h>

#include "names/debug.h"

#define MAX_NESTING 512
#define MAX_EXTENTS (4 << 20) /* of the calls in one function */

enum step {
	STEP_OVER,
	STEP_INTO,
	STEP_FAIL
};

struct walk {
	struct uwc_dwarf *dwarf;
	enum step (*visit)(struct walk *walk, Dwarf_Die *die);
	bool deep;
	const uint8_t *limit; /* the end of the unit */
};

static bool walk_children(struct walk *walk, Dwarf_Die *parent, unsigned depth, uint8_t **after);

/*
 * Visits an entry and what is inside it, then moves to its sibling or to the zero that ends the
 * list. That is done by hand after a descent: without DW_AT_sibling, which LLVM never writes, libdw
 * would parse the children again, and so each entry once for every level above it.
 */
static bool walk_entry(struct walk *walk, Dwarf_Die *die, unsigned depth, uint8_t **next)
{
	struct uwc_dwarf *dwarf = walk->dwarf;
	size_t call = dwarf->found_calls.count;
	enum step step = walk->visit(walk, die);
	bool is_call = dwarf->found_calls.count > call;
	Dwarf_Die sibling = { 0 };

	*next = NULL;
	if (step == STEP_FAIL || (step == STEP_INTO && depth < MAX_NESTING &&
				  !walk_children(walk, die, depth + 1, next)))
		return false;
	if (is_call)
		dwarf->found_calls.items[call].next = dwarf->found_calls.count;
	if (!*next && dwarf_siblingof(die, &sibling) >= 0)
		*next = sibling.addr;
	return true;
}

/* Sets *after to the byte after the children, or to NULL if there are none. */
static bool walk_children(struct walk *walk, Dwarf_Die *parent, unsigned depth, uint8_t **after)
{
	Dwarf_Die die;
	uint8_t *next;

	*after = NULL;
	if (dwarf_child(parent, &die) != 0)
		return true;
	for (;; die = uwc_entry_at(parent, next)) {
		if (!walk_entry(walk, &die, depth, &next))
			return false;
		if (!next || next <= (uint8_t *)die.addr || next >= walk->limit) {
			*after = (uint8_t *)walk->limit;
			return true;
		}
		if (*next == 0) {
			*after = next + 1;
			return true;
		}
	}
}

static bool walk_inside(struct walk *walk, const struct uwc_unit_index *index, Dwarf_Die *parent)
{
	uint8_t *after;

	walk->limit = index->limit;
	return walk_children(walk, parent, 0, &after);
}

static bool has_code(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

static bool add_host(struct uwc_dwarf *dwarf, Dwarf_Die *die)
{
	struct uwc_host *host = uwc_ledger_alloc(&dwarf->ledger, &dwarf->arena, sizeof(*host));

	if (!host)
		return false;
	*host = (struct uwc_host){ .entry = die->addr };
	return uwc_dwarf_add_spans(dwarf, &dwarf->found_hosts, die, host);
}

static enum step visit_for_hosts(struct walk *walk, Dwarf_Die *die)
{
	int tag = dwarf_tag(die);

	if (tag == DW_TAG_subprogram && has_code(die) && !add_host(walk->dwarf, die))
		return STEP_FAIL;
	return walk->deep || tag == DW_TAG_namespace || tag == DW_TAG_module ? STEP_INTO
									     : STEP_OVER;
}

struct uwc_unit_index *uwc_dwarf_unit_index(struct uwc_dwarf *dwarf, struct uwc_unit *unit)
{
	struct uwc_unit_index index = { 0 };

	if (!unit->index && uwc_image_load(&dwarf->main, unit) &&
	    uwc_image_load_root(&dwarf->main, unit, &index.root)) {
		index.limit = dwarf->main.sections[UWC_DEBUG_INFO].data + unit->end;
		unit->index = uwc_ledger_copy(&dwarf->ledger, &dwarf->arena, &index, sizeof(index));
	}
	return unit->index;
}

const struct uwc_sorted_spans *uwc_dwarf_hosts(struct uwc_dwarf *dwarf,
					       struct uwc_unit_index *index, bool deep)
{
	struct uwc_sorted_spans *hosts = &index->hosts[deep];
	struct walk walk = { .dwarf = dwarf, .visit = visit_for_hosts, .deep = deep };
	uwc_spans *found = &dwarf->found_hosts;

	if (hosts->ready)
		return hosts;
	found->count = 0;
	if (!walk_inside(&walk, index, &index->root) || !uwc_spans_sort(&dwarf->ledger, found))
		return NULL;
	hosts->items = uwc_ledger_copy(&dwarf->ledger, &dwarf->arena, found->items,
				       found->count * sizeof(found->items[0]));
	hosts->count = found->count;
	hosts->ready = hosts->items != NULL;
	return hosts->ready ? hosts : NULL;
}

static bool add_call(struct uwc_dwarf *dwarf, Dwarf_Die *die)
{
	struct uwc_call call = { .entry = die->addr, .first_extent = dwarf->found_extents.count };
	struct uwc_extent extent;
	Dwarf_Addr base;

	for (ptrdiff_t at = 0; dwarf->found_extents.count < MAX_EXTENTS &&
			       (at = dwarf_ranges(die, at, &base, &extent.start, &extent.end)) > 0;)
		if (!UWC_LIST_ADD(&dwarf->ledger, dwarf->found_extents, extent))
			return false;
	call.extent_count = dwarf->found_extents.count - call.first_extent;
	return UWC_LIST_ADD(&dwarf->ledger, dwarf->found_calls, call);
}

static enum step visit_for_calls(struct walk *walk, Dwarf_Die *die)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_inlined_subroutine:
		return add_call(walk->dwarf, die) ? STEP_INTO : STEP_FAIL;
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_with_stmt:
		return STEP_INTO;
	default:
		return STEP_OVER;
	}
}

static bool index_calls(struct uwc_dwarf *dwarf, struct uwc_unit_index *index,
			struct uwc_host *host)
{
	struct walk walk = { .dwarf = dwarf, .visit = visit_for_calls };
	Dwarf_Die die = uwc_entry_at(&index->root, host->entry);

	dwarf->found_calls.count = dwarf->found_extents.count = 0;
	if (!walk_inside(&walk, index, &die))
		return false;
	host->call_count = dwarf->found_calls.count;
	host->calls = uwc_ledger_copy(&dwarf->ledger, &dwarf->arena, dwarf->found_calls.items,
				      host->call_count * sizeof(host->calls[0]));
	host->extents = uwc_ledger_copy(&dwarf->ledger, &dwarf->arena, dwarf->found_extents.items,
					dwarf->found_extents.count * sizeof(host->extents[0]));
	host->has_calls = host->calls && host->extents;
	return host->has_calls;
}

static bool holds(const struct uwc_host *host, const struct uwc_call *call, uint64_t vaddr)
{
	const struct uwc_extent *extents = host->extents + call->first_extent;

	for (uint32_t i = 0; i < call->extent_count; i++)
		if (vaddr >= extents[i].start && vaddr < extents[i].end)
			return true;
	return false;
}

bool uwc_dwarf_find_calls(struct uwc_dwarf *dwarf, struct uwc_unit_index *index,
			  struct uwc_host *host, uint64_t vaddr)
{
	if (!host->has_calls && !index_calls(dwarf, index, host))
		return false;
	for (uint32_t at = 0, end = host->call_count; at < end;) {
		const struct uwc_call *call = &host->calls[at];

		if (!holds(host, call, vaddr)) {
			at = call->next;
			continue;
		}
		if (!UWC_LIST_ADD(&dwarf->ledger, dwarf->path, at))
			return false;
		end = call->next;
		at++;
	}
	return true;
}
