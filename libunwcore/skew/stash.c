/* SPDX-License-Identifier: MIT */
/* A table that is emptied when it is full. */
#include "skew/stash.h"

#include <stdlib.h>

#include "symbols/linkage.h"

#define HINTS 32768
#define MIN_HINTED_BUDGET (4 << 20)
#define MIN_HINTED_ENTRIES 8192 /* fewer stay in the processor's caches */

static void clear_shelf(struct uwc_stash_shelf *shelf)
{
	uwc_map_clear(&shelf->entries, NULL);
	uwc_arena_clear(&shelf->arena);
}

static size_t bytes_on(const struct uwc_stash_shelf *shelf)
{
	return shelf->arena.bytes + uwc_map_bytes(&shelf->entries);
}

static void drop_entries(struct uwc_stash *stash)
{
	clear_shelf(&stash->shelves[0]);
	clear_shelf(&stash->shelves[1]);
	if (stash->hints)
		memset(stash->hints, 0, HINTS * sizeof(void *));
}

void uwc_stash_clear(struct uwc_stash *stash)
{
	free(stash->hints);
	stash->hints = NULL;
	drop_entries(stash);
	uwc_fixups_clear(&stash->fixups);
}

void uwc_stash_trim(struct uwc_stash *stash)
{
	size_t lasting;

	if (uwc_fixups_bytes(&stash->fixups) > stash->budget / 4)
		uwc_fixups_clear(&stash->fixups);
	lasting = bytes_on(&stash->shelves[0]) + uwc_fixups_bytes(&stash->fixups) +
		  (stash->hints ? HINTS * sizeof(void *) : 0);
	if (lasting + bytes_on(&stash->shelves[1]) <= stash->budget)
		return;
	if (lasting > stash->budget / 4 * 3)
		drop_entries(stash);
	else
		clear_shelf(&stash->shelves[1]);
}

void *uwc_stash_add(struct uwc_stash *stash, const struct uwc_stash_key *key, size_t size)
{
	struct uwc_stash_shelf *shelf = &stash->shelves[key->kind == UWC_STASH_PATHS];
	struct uwc_stash_key *entry = uwc_arena_alloc(&shelf->arena, size);

	if (!entry)
		return NULL;
	*entry = *key;
	return uwc_map_add(&shelf->entries, uwc_stash_hash(key), entry) ? entry : NULL;
}

struct uwc_stash_key **uwc_stash_hint(struct uwc_stash *stash, uint64_t addr)
{
	if (!stash->hints && stash->budget >= MIN_HINTED_BUDGET &&
	    stash->shelves[0].entries.count >= MIN_HINTED_ENTRIES)
		stash->hints = calloc(HINTS, sizeof(void *));
	return stash->hints ? &stash->hints[(uwc_mix(addr) >> 40) % HINTS] : NULL;
}

struct slot {
	struct uwc_stash_key key;
	uint64_t target;
	bool is_bound;
};

static void read_slot(struct slot *entry)
{
	struct uwc_binary *binary = uwc_module_lock(entry->key.module);
	struct uwc_symbol symbol;
	struct uwc_slot slot;

	entry->target = 0;
	entry->is_bound = false;
	if (!binary)
		return;
	if (uwc_linkage_slot(binary, entry->key.vaddr, &slot)) {
		entry->is_bound = slot.kind != UWC_SLOT_ADDRESS;
		if (!entry->is_bound)
			entry->target = slot.target;
		else if (slot.kind == UWC_SLOT_IMPORT &&
			 uwc_linkage_exports(binary, slot.name, &symbol, 1) && !symbol.ifunc)
			entry->target = symbol.start;
	}
	uwc_module_unlock(binary);
}

/* NULL for a branch that goes through no fixed word. */
static const struct slot *slot_of_branch(struct uwc_stash *stash, unwcore_module *module,
					 const struct uwc_fixup *branch)
{
	struct uwc_stash_key key = { .kind = UWC_STASH_SLOT,
				     .module = module,
				     .vaddr = branch->target };
	struct slot *entry;

	if (!branch->target || !(branch->flags & UWC_INSN_INDIRECT))
		return NULL;
	entry = uwc_stash_find(stash, &key);
	if (entry)
		return entry;
	entry = uwc_stash_add(stash, &key, sizeof(*entry));
	if (entry)
		read_slot(entry);
	return entry;
}

uint64_t uwc_stash_destination(struct uwc_stash *stash, unwcore_module *module,
			       const struct uwc_fixup *branch)
{
	const struct slot *slot = slot_of_branch(stash, module, branch);

	return slot ? slot->target : branch->flags & UWC_INSN_INDIRECT ? 0 : branch->target;
}

bool uwc_stash_is_bound(struct uwc_stash *stash, unwcore_module *module,
			const struct uwc_fixup *branch)
{
	const struct slot *slot = slot_of_branch(stash, module, branch);

	return slot && slot->is_bound;
}
