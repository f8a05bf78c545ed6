/* SPDX-License-Identifier: MIT */
/* Sorted lists of address ranges, which may overlap. */
#include "names/dwarf/dwarf.h"

#define MAX_OVERLAPS 1024
#define MAX_RANGES (16 << 20)

bool uwc_owned_ranges_add(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges, struct uwc_range range,
			  void *owner)
{
	struct uwc_owned_range owned = { range, 0, owner };

	return range.start >= range.end || !uwc_dwarf_is_kept(dwarf, range.start) ||
	       (ranges->count < MAX_RANGES && UWC_ARRAY_ADD(dwarf->account, *ranges, owned));
}

void uwc_owned_ranges_sort(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges)
{
	uint64_t highest_end = 0;

	UWC_ARRAY_SORT(dwarf->account, *ranges);
	for (size_t i = 0; i < ranges->count; i++) {
		highest_end = UWC_MAX(highest_end, ranges->items[i].range.end);
		ranges->items[i].highest_end = highest_end;
	}
}

struct uwc_range_index uwc_dwarf_keep_found(struct uwc_dwarf *dwarf)
{
	uwc_owned_ranges *found = &dwarf->found_owned;

	uwc_owned_ranges_sort(dwarf, found);

	const struct uwc_owned_range *kept =
		uwc_arena_copy(&dwarf->arena, found->items, found->count * sizeof(*kept));

	return (struct uwc_range_index){ kept, kept ? found->count : 0 };
}

struct uwc_range_search uwc_range_index_search(struct uwc_range_index index, uint64_t vaddr)
{
	return (struct uwc_range_search){ .ranges = index.items,
					  .at = UWC_ARRAY_UP_TO(index, vaddr),
					  .steps_left = MAX_OVERLAPS,
					  .vaddr = vaddr };
}

const struct uwc_owned_range *uwc_range_search_next(struct uwc_range_search *search)
{
	while (search->at > 0 && search->steps_left > 0 &&
	       search->ranges[search->at - 1].highest_end > search->vaddr) {
		const struct uwc_owned_range *candidate = &search->ranges[--search->at];

		search->steps_left--;
		if (search->vaddr < candidate->range.end)
			return candidate;
	}
	return NULL;
}

/*
 * Of several units with a copy of one inline function, the linker keeps the first one's code and
 * may point them all at it. So among ranges that start together, the first counts.
 */
const struct uwc_owned_range *uwc_range_index_find(struct uwc_range_index index, uint64_t vaddr)
{
	const struct uwc_owned_range *ranges = index.items;
	struct uwc_range_search search = uwc_range_index_search(index, vaddr);
	const struct uwc_owned_range *found = uwc_range_search_next(&search);

	if (!found)
		return NULL;
	for (size_t at = search.at; at-- > 0 && ranges[at].range.start == found->range.start;)
		if (vaddr < ranges[at].range.end)
			found = &ranges[at];
	return found;
}
