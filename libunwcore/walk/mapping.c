/* SPDX-License-Identifier: MIT */
/* Finding the mapping of an address that is not in the walk's recent one. */
#include "walk/fast_path.h"

#define HINTED_RANGE_BITS 18

/* The hint spares a search, whose branches the CPU cannot predict. */
static inline const struct uwc_mapping *find_mapping(struct uwc_walk *walk, uint64_t addr)
{
	const unwcore_space *space = walk->space;
	const struct uwc_mapping *found = uwc_mappings_find(space->own, space->patch_count, addr);
	uint16_t *hint = &walk->worker->mapping_hints[uwc_mix(addr >> HINTED_RANGE_BITS) >>
						      (64 - UWC_HINT_BITS)];

	if (found)
		return found->module ? found : NULL;
	if (*hint < space->count &&
	    addr - space->mappings[*hint].start < space->mappings[*hint].size)
		return &space->mappings[*hint];
	found = uwc_mappings_find(space->mappings, space->count, addr);
	if (found)
		*hint = (uint16_t)(found - space->mappings);
	return found;
}

const struct uwc_mapping *uwc_walk_other_mapping(struct uwc_walk *walk, uint64_t addr,
						 bool is_return)
{
	const struct uwc_mapping *mapping = find_mapping(walk, addr);

	if (!mapping && is_return)
		mapping = find_mapping(walk, addr - 1);
	if (mapping)
		walk->recent = mapping;
	return mapping;
}

bool uwc_fast_change_mapping(struct uwc_fast_walk *fast)
{
	const struct uwc_mapping *mapping = find_mapping(fast->walk, fast->next_pc);

	if (mapping)
		fast->walk->recent = mapping;
	else if (!uwc_walk_other_mapping(fast->walk, fast->next_pc, true))
		return false;
	uwc_fast_copy_mapping(fast);
	return true;
}
