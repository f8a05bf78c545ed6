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

void uwc_owned_ranges_add_entry(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges,
				const struct uwc_split_unit *split, Dwarf_Die *die, void *owner)
{
	dwarf->found_ranges.count = 0;
	uwc_dwarf_ranges(dwarf, split, die);
	for (size_t i = 0; i < dwarf->found_ranges.count; i++)
		if (!uwc_owned_ranges_add(dwarf, ranges, dwarf->found_ranges.items[i], owner))
			break;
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

const struct uwc_owned_range *uwc_dwarf_keep_found(struct uwc_dwarf *dwarf, size_t *count)
{
	uwc_owned_ranges *found = &dwarf->found_owned;

	uwc_owned_ranges_sort(dwarf, found);

	const struct uwc_owned_range *kept =
		uwc_arena_copy(&dwarf->arena, found->items, found->count * sizeof(*kept));

	*count = kept ? found->count : 0;
	return kept;
}

struct uwc_range_search uwc_owned_ranges_search(const struct uwc_owned_range *ranges, size_t count,
						uint64_t vaddr)
{
	return (struct uwc_range_search){ .ranges = ranges,
					  .at = uwc_count_up_to(ranges, count, sizeof(ranges[0]),
								vaddr),
					  .steps_left = MAX_OVERLAPS,
					  .vaddr = vaddr };
}

const struct uwc_owned_range *uwc_owned_ranges_next(struct uwc_range_search *search)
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
const struct uwc_owned_range *uwc_owned_ranges_find(const struct uwc_owned_range *ranges,
						    size_t count, uint64_t vaddr)
{
	struct uwc_range_search search = uwc_owned_ranges_search(ranges, count, vaddr);
	const struct uwc_owned_range *found = uwc_owned_ranges_next(&search);

	if (!found)
		return NULL;
	for (size_t at = search.at; at-- > 0 && ranges[at].range.start == found->range.start;)
		if (vaddr < ranges[at].range.end)
			found = &ranges[at];
	return found;
}
