/* SPDX-License-Identifier: MIT */
/* Hashing, and a hash table from 64-bit keys to pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/account.h"

/* XXH3. */
uint64_t uwc_hash(const void *bytes, size_t size);

/* Spreads a key over the high bits of the result. */
static inline uint64_t uwc_mix(uint64_t key)
{
	return key * UINT64_C(0x9e3779b97f4a7c15);
}

struct uwc_map_slot {
	uint64_t key;
	void *value; /* NULL in an empty slot */
};

/* A zeroed map is empty. To visit every value, loop over the slots. */
struct uwc_map {
	struct uwc_map_slot *slots;
	size_t capacity;
	size_t count;
	struct uwc_account *account; /* or NULL */
};

/* Tells values with one key apart, where the key is only a hash of what is wanted. */
typedef bool uwc_map_match(const void *value, const void *wanted);

/* The value under `key`, or NULL. `match` may be NULL. */
void *uwc_map_find(const struct uwc_map *map, uint64_t key, uwc_map_match *match,
		   const void *wanted);
/* The same, for a map whose keys are addresses. */
static inline void *uwc_map_find_address(const struct uwc_map *map, const void *address)
{
	return uwc_map_find(map, (uintptr_t)address, NULL, NULL);
}

/* Prefetches the slot at which a search for `key` starts. */
void uwc_map_prefetch(const struct uwc_map *map, uint64_t key);
/* Adds a value that is not NULL, beside any others with that key. False if out of memory. */
bool uwc_map_add(struct uwc_map *map, uint64_t key, void *value);
void uwc_map_remove(struct uwc_map *map, uint64_t key, const void *value);
/* Empties the map and frees its slots. `destroy` is called on each value unless it is NULL. */
void uwc_map_clear(struct uwc_map *map, void (*destroy)(void *value));

static inline size_t uwc_map_bytes(const struct uwc_map *map)
{
	return map->capacity * sizeof(map->slots[0]);
}
