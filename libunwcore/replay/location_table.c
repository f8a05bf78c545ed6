/* SPDX-License-Identifier: MIT */
/* Adding to the table of locations, and growing it. */
#include "replay/location_table.h"

#include <stdlib.h>

#define FIRST_BITS 10
#define SLOTS_AHEAD 32

struct uwc_location_table *uwc_location_table_new(struct uwc_location_table *smaller)
{
	unsigned bits = smaller ? smaller->bits + 2 : FIRST_BITS;
	struct uwc_location_table *table = calloc(1, sizeof(*table) + (sizeof(char *) << bits));

	if (!table)
		return NULL;
	table->smaller = smaller;
	table->bits = bits;
	return table;
}

void uwc_location_table_free(struct uwc_location_table *table)
{
	for (struct uwc_location_table *smaller; table; table = smaller) {
		smaller = table->smaller;
		free(table);
	}
}

static void insert(struct uwc_location_table *table, struct uwc_frame_location *location)
{
	struct uwc_location_key key = { location->module, location->vaddr, location->function,
					location->flags };
	size_t at;

	table->count += !uwc_location_table_find(table, key, &at);
	atomic_store_explicit(&table->slots[at],
			      (char *)location +
				      uwc_location_tag(uwc_location_hash(key.module, key.vaddr)),
			      memory_order_release);
}

struct uwc_location_table *uwc_location_table_put(struct uwc_location_table *table,
						  struct uwc_frame_location *location)
{
	size_t size = (size_t)1 << table->bits;

	insert(table, location);
	if (2 * table->count <= size)
		return table;

	struct uwc_location_table *larger = uwc_location_table_new(table);

	for (size_t i = 0; larger && i < size; i++) {
		char *slot = table->slots[i];

		__builtin_prefetch(table->slots[(i + SLOTS_AHEAD) & (size - 1)]);
		if (slot)
			insert(larger,
			       (void *)(slot -
					(uintptr_t)slot % _Alignof(struct uwc_frame_location)));
	}
	return larger;
}
