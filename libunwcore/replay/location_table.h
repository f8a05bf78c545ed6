/* SPDX-License-Identifier: MIT */
/*
 * A hash table of locations. Unlike a uwc_map, any thread can read it without a lock while one
 * thread changes it.
 */
#pragma once

#include <stdatomic.h>

#include "replay/location.h"

struct uwc_location_key {
	unwcore_module *module;
	uint64_t vaddr;
	uint64_t function;
	uint16_t flags;
};

/*
 * Locations are aligned, so the low bits of a pointer to one are free. A slot keeps a tag there,
 * some more bits of the hash, which saves a cache miss on most locations that do not match.
 */
struct uwc_location_table {
	struct uwc_location_table
		*smaller; /* outgrown, but kept for the threads that still read it */
	unsigned bits;
	size_t count;
	char *_Atomic slots[];
};

/* Returns an empty table to replace `smaller`, which may be NULL; or NULL if out of memory. */
struct uwc_location_table *uwc_location_table_new(struct uwc_location_table *smaller);
void uwc_location_table_free(struct uwc_location_table *table);
/*
 * Adds a location, which replaces any with the same key. Returns the table, or a larger one that
 * takes its place, or NULL if out of memory.
 */
struct uwc_location_table *uwc_location_table_put(struct uwc_location_table *table,
						  struct uwc_frame_location *location);

static inline uint64_t uwc_location_hash(const unwcore_module *module, uint64_t vaddr)
{
	return uwc_mix(vaddr ^ (uint64_t)(uintptr_t)module << 16);
}

static inline size_t uwc_location_home(const struct uwc_location_table *table, uint64_t hash)
{
	return (size_t)(hash >> (64 - table->bits));
}

static inline size_t uwc_location_tag(uint64_t hash)
{
	return (hash >> 28) % _Alignof(struct uwc_frame_location);
}

/* Advances *at to the first location with the hash's tag. Returns NULL at an empty slot. */
static inline struct uwc_frame_location *uwc_location_table_scan(struct uwc_location_table *table,
								 uint64_t hash, size_t *at)
{
	for (;; *at = (*at + 1) & (((size_t)1 << table->bits) - 1)) {
		char *slot = atomic_load_explicit(&table->slots[*at], memory_order_acquire);

		if (!slot)
			return NULL;
		if ((uintptr_t)slot % _Alignof(struct uwc_frame_location) == uwc_location_tag(hash))
			return (struct uwc_frame_location *)(void *)(slot - uwc_location_tag(hash));
	}
}

static inline bool uwc_location_has_key(const struct uwc_frame_location *location,
					struct uwc_location_key key)
{
	return location->vaddr == key.vaddr && location->module == key.module &&
	       location->function == key.function && location->flags == key.flags;
}

/* Returns the location or NULL, and sets *at to the slot where it is or belongs. */
static inline struct uwc_frame_location *
uwc_location_table_find(struct uwc_location_table *table, struct uwc_location_key key, size_t *at)
{
	uint64_t hash = uwc_location_hash(key.module, key.vaddr);
	struct uwc_frame_location *location;

	*at = uwc_location_home(table, hash);
	while ((location = uwc_location_table_scan(table, hash, at)) &&
	       !uwc_location_has_key(location, key))
		*at = (*at + 1) & (((size_t)1 << table->bits) - 1);
	return location;
}
