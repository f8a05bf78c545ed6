/* SPDX-License-Identifier: MIT */
/* One worker's memory of what it has worked out about code. Forgetting never changes a result. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "skew/fixups.h"

enum uwc_stash_kind {
	UWC_STASH_FIRST_STEP,
	UWC_STASH_PATHS,
	UWC_STASH_CALLERS,
	UWC_STASH_SITES,
	UWC_STASH_RETURN,
	UWC_STASH_CALLEE,
	UWC_STASH_IMPORT,
	UWC_STASH_STUB,
	UWC_STASH_TAKEN,
	UWC_STASH_VARIABLE,
	UWC_STASH_LINK,
	UWC_STASH_SLOT,
	UWC_STASH_CASES,
	UWC_STASH_RETURNS
};

/* Every entry begins with its key. What `other` and `detail` mean is up to the kind. */
struct uwc_stash_key {
	unwcore_module *module;
	unwcore_module *other;
	uint64_t vaddr;
	uint64_t detail;
	enum uwc_stash_kind kind;
};

struct uwc_stash_shelf {
	struct uwc_map entries;
	struct uwc_arena arena;
};

/* A zeroed stash with a `budget` is empty. */
struct uwc_stash {
	/* The second has the paths. They are large and cheap to find again, so they go first. */
	struct uwc_stash_shelf shelves[2];
	struct uwc_fixups fixups;
	struct uwc_stash_key **hints;
	size_t budget;
};

void uwc_stash_clear(struct uwc_stash *stash);
/* Keeps to the budget. Entries last until this is called, so call it between samples. */
void uwc_stash_trim(struct uwc_stash *stash);

static inline uint64_t uwc_stash_hash(const struct uwc_stash_key *key)
{
	return uwc_mix(uwc_mix(key->detail + key->kind + (uintptr_t)key->other) + key->vaddr) +
	       (uintptr_t)key->module;
}

static inline bool uwc_stash_has_key(const void *entry, const void *wanted)
{
	const struct uwc_stash_key *a = entry;
	const struct uwc_stash_key *b = wanted;

	return a->vaddr == b->vaddr && a->detail == b->detail && a->module == b->module &&
	       a->other == b->other && a->kind == b->kind;
}

/* Most keys are in the map's first choice of slot, which is tried here without a call. */
static inline void *uwc_stash_find(const struct uwc_stash *stash, const struct uwc_stash_key *key)
{
	const struct uwc_map *map = &stash->shelves[key->kind == UWC_STASH_PATHS].entries;
	uint64_t hash = uwc_stash_hash(key);

	if (map->count) {
		const struct uwc_map_slot *slot =
			&map->slots[uwc_mix(hash) >> (64 - __builtin_ctzll(map->capacity))];

		if (slot->key == hash && slot->value && uwc_stash_has_key(slot->value, key))
			return slot->value;
	}
	return uwc_map_find(map, hash, uwc_stash_has_key, key);
}

/* Where to note the entry last used for a run-time address; others share the place. May be NULL. */
struct uwc_stash_key **uwc_stash_hint(struct uwc_stash *stash, uint64_t addr);
/* A new entry of `size` bytes, of which only the key is set. NULL if out of memory. */
void *uwc_stash_add(struct uwc_stash *stash, const struct uwc_stash_key *key, size_t size);

/* The vaddr to which a branch goes, directly or by a word that the loader fills; or 0. */
uint64_t uwc_stash_destination(struct uwc_stash *stash, unwcore_module *module,
			       const struct uwc_fixup *branch);
/* Whether it goes through a word that the loader binds to one function. */
bool uwc_stash_is_bound(struct uwc_stash *stash, unwcore_module *module,
			const struct uwc_fixup *branch);
