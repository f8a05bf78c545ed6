/* SPDX-License-Identifier: MIT */
/* Listing the addresses at which a unit, a subprogram, an inlined call or a line begins or ends. */
#include "names/dwarf/dwarf.h"

static void add_range(struct uwc_dwarf *dwarf, uwc_boundaries *boundaries, struct uwc_range range)
{
	if (!UWC_ARRAY_RESERVE(dwarf->account, *boundaries, 2))
		return;
	boundaries->items[boundaries->count++] = range.start;
	boundaries->items[boundaries->count++] = range.end;
}

static void add_calls(struct uwc_dwarf *dwarf, uwc_boundaries *boundaries,
		      struct uwc_subprogram *subprogram)
{
	uwc_dwarf_index_calls(dwarf, subprogram);
	for (uint32_t at = 0; at < subprogram->call_count; at++) {
		const struct uwc_inlined_call *call = &subprogram->calls[at];

		for (uint32_t i = 0; i < call->range_count; i++)
			add_range(dwarf, boundaries,
				  subprogram->call_ranges[call->first_range + i]);
	}
}

static void add_unit(struct uwc_dwarf *dwarf, uwc_boundaries *boundaries, struct uwc_unit *unit)
{
	for (unsigned depth = 0; depth < UWC_SCOPE_DEPTHS; depth++) {
		uwc_dwarf_index_subprograms(dwarf, unit, depth);
		for (size_t i = 0; i < unit->subprograms[depth].count; i++) {
			const struct uwc_owned_range *code = &unit->subprograms[depth].items[i];

			add_range(dwarf, boundaries, code->range);
			add_calls(dwarf, boundaries, code->owner);
		}
	}
	uwc_dwarf_line_boundaries(dwarf, unit, boundaries);
}

void uwc_dwarf_add_boundaries(struct uwc_dwarf *dwarf, uwc_boundaries *boundaries)
{
	uwc_dwarf_read_attributes(dwarf);
	for (size_t i = 0; i < dwarf->by_aranges.count; i++)
		add_range(dwarf, boundaries, dwarf->by_aranges.items[i].range);
	for (size_t i = 0; i < dwarf->by_attributes.count; i++)
		add_range(dwarf, boundaries, dwarf->by_attributes.items[i].range);
	for (size_t i = 0; i < dwarf->units.count && !dwarf->account->out_of_memory; i++)
		add_unit(dwarf, boundaries, &dwarf->units.items[i]);
}
