/* SPDX-License-Identifier: MIT */
/* Allocation that is charged to one part of a binary, and whose failures are remembered. */
#pragma once

#include <stdlib.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

/*
 * A look-up that runs out of memory finds nothing, sets `starved` and caches nothing, so that its
 * caller can tell a failure from an absence and a later look-up can succeed.
 */
struct uwc_ledger {
	size_t *bytes; /* the part's */
	bool starved;
};

/* Passes on the result of a call that allocates. */
static inline bool uwc_fed(struct uwc_ledger *ledger, bool succeeded)
{
	if (!succeeded)
		ledger->starved = true;
	return succeeded;
}

static inline bool uwc_ledger_grow(struct uwc_ledger *ledger, void *items_pointer, size_t *capacity,
				   size_t needed, size_t item_size)
{
	size_t before = *capacity;

	if (!uwc_fed(ledger, uwc_grow(items_pointer, capacity, needed, item_size)))
		return false;
	*ledger->bytes += (*capacity - before) * item_size;
	return true;
}

/* A growing array. A zeroed one is empty. */
#define UWC_LIST(type)                                                                             \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

#define UWC_LIST_RESERVE(ledger, list, more)                                                       \
	((list).count + (more) <= (list).capacity ||                                               \
	 uwc_ledger_grow(ledger, &(list).items, &(list).capacity, (list).count + (more),           \
			 sizeof((list).items[0])))
/* False if out of memory. */
#define UWC_LIST_ADD(ledger, list, item)                                                           \
	(UWC_LIST_RESERVE(ledger, list, 1) && ((list).items[(list).count++] = (item), true))
/* These two are for items that begin with a uint64_t key. */
#define UWC_LIST_SORT(ledger, list)                                                                \
	uwc_fed(ledger, uwc_sort_by_key((list).items, (list).count, sizeof((list).items[0])))
#define UWC_LIST_UP_TO(list, key)                                                                  \
	uwc_count_up_to((list).items, (list).count, sizeof((list).items[0]), key)

static inline void *uwc_ledger_alloc(struct uwc_ledger *ledger, struct uwc_arena *arena,
				     size_t size)
{
	size_t before = arena->bytes;
	void *memory = uwc_arena_alloc(arena, size);

	*ledger->bytes += arena->bytes - before;
	uwc_fed(ledger, memory);
	return memory;
}

static inline void *uwc_ledger_copy(struct uwc_ledger *ledger, struct uwc_arena *arena,
				    const void *bytes, size_t size)
{
	void *copy = uwc_ledger_alloc(ledger, arena, size);

	return copy && size ? memcpy(copy, bytes, size) : copy;
}

static inline char *uwc_ledger_string(struct uwc_ledger *ledger, struct uwc_arena *arena,
				      const char *text, size_t length)
{
	char *copy = uwc_ledger_alloc(ledger, arena, length + 1);

	if (copy) {
		memcpy(copy, text, length);
		copy[length] = '\0';
	}
	return copy;
}

/* Remembers `value` under an address that outlasts the map. */
static inline bool uwc_ledger_remember(struct uwc_ledger *ledger, struct uwc_map *map,
				       const void *address, const void *value)
{
	size_t before = uwc_map_bytes(map);
	bool added = uwc_map_add(map, (uintptr_t)address, (void *)value);

	*ledger->bytes += uwc_map_bytes(map) - before;
	return uwc_fed(ledger, added);
}

static inline void *uwc_recall(const struct uwc_map *map, const void *address)
{
	return uwc_map_find(map, (uintptr_t)address, NULL, NULL);
}
