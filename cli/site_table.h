/* SPDX-License-Identifier: MIT */
/* A hash table of sites. Any thread reads it without a lock, while one at a time changes it. */
#pragma once

#include "cli/sample.h"
#include <stdatomic.h>

struct site_key {
	unwcore_module *module;
	uint64_t vaddr;
	uint64_t function;
	uint16_t flags;
};

/*
 * A slot points some bytes into its site. That offset is more of the hash, and spares a look at the
 * wrong site. A table that is outgrown stays valid for the threads that still read it.
 */
struct site_table {
	struct site_table *smaller;
	unsigned bits;
	size_t count;
	char *_Atomic slots[];
};

struct site_table *site_table_new(void);
void site_table_free(struct site_table *table);
/* Adds a site, or puts it in the place of one with its key. Returns the table, or a larger one. */
struct site_table *site_table_put(struct site_table *table, struct site *site);

static inline uint64_t site_hash(const unwcore_module *module, uint64_t vaddr)
{
	return (vaddr ^ (uint64_t)(uintptr_t)module << 16) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline size_t site_home(const struct site_table *table, uint64_t hash)
{
	return (size_t)(hash >> (64 - table->bits));
}

static inline size_t site_tag(uint64_t hash)
{
	return (hash >> 28) % _Alignof(struct site);
}

/* From slot *at on, the first site that has the hash's tag, or NULL at an empty slot. */
static inline struct site *site_table_scan(struct site_table *table, uint64_t hash, size_t *at)
{
	for (;; *at = (*at + 1) & (((size_t)1 << table->bits) - 1)) {
		char *slot = atomic_load_explicit(&table->slots[*at], memory_order_acquire);

		if (!slot)
			return NULL;
		if ((uintptr_t)slot % _Alignof(struct site) == site_tag(hash))
			return (struct site *)(void *)(slot - site_tag(hash));
	}
}

static inline bool site_has_key(const struct site *site, struct site_key key)
{
	return site->vaddr == key.vaddr && site->module == key.module &&
	       site->function == key.function && site->flags == key.flags;
}

/* The site, or NULL. *at is where it is or belongs. */
static inline struct site *site_table_find(struct site_table *table, struct site_key key,
					   size_t *at)
{
	uint64_t hash = site_hash(key.module, key.vaddr);
	struct site *site;

	*at = site_home(table, hash);
	while ((site = site_table_scan(table, hash, at)) && !site_has_key(site, key))
		*at = (*at + 1) & (((size_t)1 << table->bits) - 1);
	return site;
}
