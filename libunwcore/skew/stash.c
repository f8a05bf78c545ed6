/* SPDX-License-Identifier: MIT */
/* A table that is emptied when it is full, and a cache of decoded instructions. */
#include "skew/stash.h"

#include <stdlib.h>

#include "symbols/linkage.h"

#define MIN_DECODED 64
#define DECODED_GROWTH 8
#define MAX_DECODED 32768
#define HINTS 32768
#define MIN_HINTED_BUDGET (4 << 20)
#define MIN_HINTED_ENTRIES 8192 /* fewer stay in the processor's caches */

struct uwc_stashed_fixup {
	uint64_t vaddr;
	unwcore_module *module;
	struct uwc_fixup fixup; /* its length is 0 if there is no instruction */
};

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
	free(stash->decoded);
	stash->decoded = NULL;
	stash->decoded_count = stash->decoded_room = 0;
}

void uwc_stash_trim(struct uwc_stash *stash)
{
	size_t lasting = bytes_on(&stash->shelves[0]) +
			 stash->decoded_count * sizeof(stash->decoded[0]) +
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

/* Neighbouring instructions get neighbouring slots. */
static struct uwc_stashed_fixup *slot_of(const struct uwc_stash *stash, uint64_t vaddr)
{
	return &stash->decoded[((uwc_mix(vaddr >> 6) >> 40) + (vaddr & 63)) &
			       (stash->decoded_count - 1)];
}

static void grow_decoded(struct uwc_stash *stash)
{
	struct uwc_stashed_fixup *old = stash->decoded, *larger;
	size_t old_count = stash->decoded_count;
	size_t count = old ? old_count * DECODED_GROWTH : MIN_DECODED;

	while (count > MIN_DECODED &&
	       (count > MAX_DECODED || count * sizeof(*old) > stash->budget / 4))
		count /= 2;
	stash->decoded_room = SIZE_MAX;
	if (count == old_count || !(larger = calloc(count, sizeof(*old))))
		return;
	stash->decoded = larger;
	stash->decoded_count = count;
	stash->decoded_room = count / 2;
	for (size_t i = 0; i < old_count; i++)
		if (old[i].module)
			*slot_of(stash, old[i].vaddr) = old[i];
	free(old);
}

bool uwc_stash_fixup(struct uwc_stash *stash, struct uwc_code *code, const struct uwc_place *in,
		     uint64_t vaddr, struct uwc_fixup *fixup)
{
	const struct uwc_stashed_fixup *slot = stash->decoded ? slot_of(stash, vaddr) : NULL;
	struct uwc_place place = { .arch = in->arch, .module = in->module, .vaddr = vaddr };
	struct uwc_insn insn;

	if (slot && slot->vaddr == vaddr && slot->module == in->module) {
		*fixup = slot->fixup;
		return fixup->length;
	}
	if (uwc_code_decode(code, &place, &insn))
		in->arch->fixup(&insn, fixup);
	else
		*fixup = (struct uwc_fixup){ 0 };
	if (stash->decoded_room-- == 0)
		grow_decoded(stash);
	if (stash->decoded)
		*slot_of(stash, vaddr) = (struct uwc_stashed_fixup){ vaddr, in->module, *fixup };
	return fixup->length;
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
