/* SPDX-License-Identifier: MIT */
/* Open addressing with linear probing. */
#include "base/map.h"

#include <stdlib.h>
#include <xxhash.h>

uint64_t uwc_hash(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}

static size_t home_of(const struct uwc_map *map, uint64_t key)
{
	return uwc_mix(key) >> (64 - __builtin_ctzll(map->capacity));
}

static size_t after(const struct uwc_map *map, size_t index)
{
	return (index + 1) & (map->capacity - 1);
}

void *uwc_map_find(const struct uwc_map *map, uint64_t key, uwc_map_match *match,
		   const void *wanted)
{
	if (map->count == 0)
		return NULL;
	for (size_t i = home_of(map, key); map->slots[i].value; i = after(map, i))
		if (map->slots[i].key == key && (!match || match(map->slots[i].value, wanted)))
			return map->slots[i].value;
	return NULL;
}

void uwc_map_prefetch(const struct uwc_map *map, uint64_t key)
{
	if (map->count)
		__builtin_prefetch(&map->slots[home_of(map, key)]);
}

static void place(struct uwc_map *map, struct uwc_map_slot slot)
{
	size_t i = home_of(map, slot.key);

	while (map->slots[i].value)
		i = after(map, i);
	map->slots[i] = slot;
	map->count++;
}

static bool grow(struct uwc_map *map)
{
	struct uwc_map larger = { .capacity = map->capacity ? map->capacity * 2 : 8,
				  .account = map->account };

	larger.slots = calloc(larger.capacity, sizeof(larger.slots[0]));
	if (!uwc_allocated(map->account, larger.slots))
		return false;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			place(&larger, map->slots[i]);
	uwc_charge(map->account, uwc_map_bytes(map), uwc_map_bytes(&larger));
	free(map->slots);
	*map = larger;
	return true;
}

bool uwc_map_add(struct uwc_map *map, uint64_t key, void *value)
{
	if (map->count >= map->capacity / 8 * 5 && !grow(map))
		return false;
	place(map, (struct uwc_map_slot){ key, value });
	return true;
}

void uwc_map_remove(struct uwc_map *map, uint64_t key, const void *value)
{
	if (map->count == 0)
		return;

	size_t mask = map->capacity - 1;
	size_t hole = home_of(map, key);

	for (; map->slots[hole].key != key || map->slots[hole].value != value;
	     hole = after(map, hole))
		if (!map->slots[hole].value)
			return;
	/* Pull back every later entry whose probe would otherwise stop at the hole. */
	for (size_t i = after(map, hole); map->slots[i].value; i = after(map, i)) {
		if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole] = (struct uwc_map_slot){ 0 };
	map->count--;
}

void uwc_map_clear(struct uwc_map *map, void (*destroy)(void *value))
{
	for (size_t i = 0; destroy && i < map->capacity; i++)
		if (map->slots[i].value)
			destroy(map->slots[i].value);
	free(map->slots);
	uwc_charge(map->account, uwc_map_bytes(map), 0);
	*map = (struct uwc_map){ .account = map->account };
}
