/* SPDX-License-Identifier: MIT */
/* Changing the table of sites. */
#include "cli/site_table.h"
#include <stdlib.h>

#define FIRST_BITS 10
#define SLOTS_AHEAD 32

static struct site_table *new_table(unsigned bits, struct site_table *smaller)
{
	struct site_table *table = allocate(1, sizeof(*table) + (sizeof(char *) << bits));

	table->smaller = smaller;
	table->bits = bits;
	return table;
}

struct site_table *site_table_new(void)
{
	return new_table(FIRST_BITS, NULL);
}

void site_table_free(struct site_table *table)
{
	for (struct site_table *smaller; table; table = smaller) {
		smaller = table->smaller;
		free(table);
	}
}

static void place(struct site_table *table, struct site *site)
{
	struct site_key key = { site->module, site->vaddr, site->function, site->flags };
	size_t at;

	table->count += !site_table_find(table, key, &at);
	atomic_store_explicit(&table->slots[at],
			      (char *)site + site_tag(site_hash(key.module, key.vaddr)),
			      memory_order_release);
}

struct site_table *site_table_put(struct site_table *table, struct site *site)
{
	size_t size = (size_t)1 << table->bits;

	place(table, site);
	if (2 * table->count <= size)
		return table;

	struct site_table *larger = new_table(table->bits + 2, table);

	for (size_t i = 0; i < size; i++) {
		char *slot = table->slots[i];

		__builtin_prefetch(table->slots[(i + SLOTS_AHEAD) & (size - 1)]);
		if (slot)
			place(larger, (void *)(slot - (uintptr_t)slot % _Alignof(struct site)));
	}
	return larger;
}
