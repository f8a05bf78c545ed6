/* SPDX-License-Identifier: MIT */
/* An open-addressed table of byte strings. */
#include "cli/intern.h"
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_INTERNED (UINT32_C(1) << 30)

/* The upper bits keep the slots in order as the table grows. */
static size_t home_of(const struct interner *interner, uint32_t hash)
{
	return (size_t)((uint64_t)hash * interner->slot_count >> 32);
}

static void grow_slots(struct interner *interner)
{
	struct intern_slot *old = interner->slots;
	size_t old_count = interner->slot_count;

	if (interner->count >= MAX_INTERNED)
		fail("more than %u distinct names or addresses", MAX_INTERNED);
	interner->slot_count = old_count ? 2 * old_count : 256;
	interner->slots = allocate(interner->slot_count, sizeof(*interner->slots));
	for (size_t i = 0; i < old_count; i++) {
		size_t slot = home_of(interner, old[i].hash);

		if (!old[i].item)
			continue;
		while (interner->slots[slot].item)
			slot = (slot + 1) & (interner->slot_count - 1);
		interner->slots[slot] = old[i];
	}
	free(old);
}

uint32_t intern_hash(const void *bytes, size_t size)
{
	return (uint32_t)XXH3_64bits(bytes, size);
}

void intern_fetch(const struct interner *interner, uint32_t hash)
{
	if (interner->slots)
		__builtin_prefetch(&interner->slots[home_of(interner, hash)]);
}

uint32_t intern(struct interner *interner, const void *bytes, size_t size)
{
	return intern_hashed(interner, bytes, size, intern_hash(bytes, size));
}

uint32_t intern_hashed(struct interner *interner, const void *bytes, size_t size, uint32_t hash)
{
	if (2 * interner->count >= interner->slot_count)
		grow_slots(interner);

	size_t mask = interner->slot_count - 1, slot = home_of(interner, hash);

	for (; interner->slots[slot].item; slot = (slot + 1) & mask) {
		const struct interned *item = &interner->items[interner->slots[slot].item - 1];

		if (interner->slots[slot].hash == hash && item->size == size &&
		    (!size || !memcmp(item->bytes, bytes, size)))
			return interner->slots[slot].item - 1;
	}
	RESERVE(interner->items, interner->capacity, interner->count + 1);
	interner->items[interner->count] =
		(struct interned){ arena_copy(&interner->arena, bytes, size), (uint32_t)size,
				   hash };
	interner->slots[slot] = (struct intern_slot){ hash, (uint32_t)++interner->count };
	return (uint32_t)interner->count - 1;
}

void interner_free(struct interner *interner)
{
	free(interner->items);
	free(interner->slots);
	arena_free(&interner->arena);
}
