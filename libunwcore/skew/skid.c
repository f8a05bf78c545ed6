/* SPDX-License-Identifier: MIT */
/* Measuring skid: the shortest path from the sampled instruction to the interrupt's. */
#include "skew/search.h"

enum {
	MAX_NESTING = 2,
	MAX_RETURNS = 4,
};

static uint32_t shortest(struct uwc_search *search, const struct uwc_place *from,
			 const struct uwc_paths *paths, uint64_t vaddr, unsigned nesting)
{
	uint32_t fewest = UNWCORE_SKID_UNKNOWN;

	for (size_t i = 0; i < paths->count; i++)
		if (paths->endings[i].kind == UWC_STAYS && paths->endings[i].vaddr == vaddr)
			return paths->endings[i].steps;
	for (size_t i = 0; i < paths->count && nesting < MAX_NESTING; i++) {
		const struct uwc_ending *call = &paths->endings[i];
		struct uwc_place entry = { .arch = from->arch, .module = from->module };
		struct uwc_fixup fixup;
		uint32_t steps;

		if (call->kind != UWC_CALLS || call->steps >= fewest ||
		    !uwc_fixups_get(&search->stash->fixups, search->walk->code, from,
				    call->vaddr - call->call_length, &fixup))
			continue;
		entry.vaddr = uwc_stash_destination(search->stash, from->module, &fixup);
		if (!entry.vaddr)
			continue;
		steps = shortest(search, from,
				 uwc_paths_from(search->explorer, search->walk->code, &entry, NULL,
						UWC_PATHS_ENTRY | UWC_PATHS_EACH_STOP),
				 vaddr, nesting + 1);
		if (steps != UNWCORE_SKID_UNKNOWN)
			fewest = UWC_MIN(fewest, call->steps + steps);
	}
	return fewest;
}

uint32_t uwc_skid_within(struct uwc_search *search, const struct uwc_spot *from, uint64_t addr)
{
	return shortest(search, &from->place, uwc_search_paths(search, from, UWC_PATHS_EACH_STOP),
			addr - uwc_spot_addr(from, 0), 0);
}

uint32_t uwc_skid_along(struct uwc_search *search, const struct unwcore_frame *frames, size_t count,
			uint64_t addr)
{
	struct uwc_spot spot = search->leaf;
	uint32_t steps = 0;

	/* Otherwise it has gone round a loop, any number of times. */
	if (addr == spot.addr)
		return search->first->fixup.flags & UWC_INSN_REPEATS ? 0 : UNWCORE_SKID_UNKNOWN;
	for (size_t i = 1;; i++) {
		uint32_t within = uwc_skid_within(search, &spot, addr);
		uint32_t to_return =
			uwc_search_paths(search, &spot, UWC_PATHS_EACH_STOP)->return_steps;

		if (within != UNWCORE_SKID_UNKNOWN)
			return steps + within;
		if (i >= count || i > MAX_RETURNS || !to_return ||
		    !uwc_walk_find(search->walk, frames[i].ip, true, &spot))
			return UNWCORE_SKID_UNKNOWN;
		steps += to_return;
	}
}
