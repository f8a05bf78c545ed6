/* SPDX-License-Identifier: MIT */
/* Growing the table of activations, and sweeping it. */
#include "history/activations.h"

#include <stdlib.h>

enum {
	FIRST_CAPACITY = 256,
	/*
	 * Staleness doubles with each step, so these make an activation last 8 and 256 times as
	 * long.
	 */
	ROOT_BONUS = 3,
	NEEDED_BONUS = 8,
	STALENESS_STEPS = 48,
};

void uwc_activations_clear(struct uwc_activations *table)
{
	free(table->items);
	free(table->buckets);
	*table = (struct uwc_activations){ 0 };
}

static void fill_buckets(struct uwc_activations *table)
{
	memset(table->buckets, 0, 2 * sizeof(table->buckets[0]) * table->capacity);
	for (uint32_t i = 1; i < table->count; i++) {
		struct uwc_activation_key key = { table->items[i].cfa, table->items[i].code };

		uwc_activations_bucket(table, key, uwc_activation_hash(key))->number = (uint16_t)i;
	}
}

static bool grow(struct uwc_activations *table)
{
	uint32_t capacity = table->capacity ? 4 * table->capacity : FIRST_CAPACITY;
	struct uwc_activation *items =
		aligned_alloc(_Alignof(struct uwc_activation), sizeof(*items) * capacity);
	struct uwc_activation_bucket *buckets =
		items ? malloc(2 * sizeof(*buckets) * capacity) : NULL;

	if (!buckets) {
		free(items);
		return false;
	}
	items[0] = (struct uwc_activation){ 0 };
	if (table->count)
		memcpy(items, table->items, table->count * sizeof(*items));
	free(table->items);
	free(table->buckets);
	table->items = items;
	table->buckets = buckets;
	table->capacity = capacity;
	table->count = UWC_MAX(table->count, 1);
	fill_buckets(table);
	return true;
}

/*
 * What a sweep needs of an activation, packed so that following callers stays in the CPU's cache.
 */
struct rating {
	uint16_t caller;
	uint16_t staleness; /* and then the activation's new number, or 0 if it goes */
};

/* A caller is as fresh as its freshest callee, so the roots of what is in use never age out. */
static void rate_staleness(const struct uwc_activations *table, uint64_t now,
			   struct rating *ratings)
{
	for (uint32_t i = 1; i < table->count; i++) {
		const struct uwc_activation *activation = &table->items[i];
		uint32_t age = (uint32_t)now - activation->used;

		ratings[i].caller = activation->caller;
		ratings[i].staleness = 32 - __builtin_clz(age | 1) +
				       (activation->depth ? 0 : ROOT_BONUS) +
				       (activation->was_needed ? 0 : NEEDED_BONUS);
	}
	for (uint32_t i = 1; i < table->count; i++)
		for (uint32_t up = ratings[i].caller;
		     up && ratings[up].staleness > ratings[i].staleness; up = ratings[up].caller)
			ratings[up].staleness = ratings[i].staleness;
}

/* The least staleness that has to go for half of the table to be free. */
static unsigned staleness_limit(const struct uwc_activations *table, const struct rating *ratings)
{
	uint32_t counts[STALENESS_STEPS] = { 0 };
	uint32_t kept = 0;
	unsigned limit = 0;

	for (uint32_t i = 1; i < table->count; i++)
		counts[ratings[i].staleness]++;
	while (limit < STALENESS_STEPS && kept + counts[limit] < table->capacity / 2)
		kept += counts[limit++];
	return limit;
}

static void evict(struct uwc_activations *table, uint64_t now)
{
	struct rating *ratings = (void *)table->buckets;
	uint32_t kept = 1;

	rate_staleness(table, now, ratings);

	unsigned limit = staleness_limit(table, ratings);

	ratings[0].staleness = 0;
	for (uint32_t i = 1; i < table->count; i++)
		ratings[i].staleness = ratings[i].staleness < limit ? kept++ : 0;
	for (uint32_t i = 1; i < table->count; i++) {
		if (!ratings[i].staleness)
			continue;
		table->items[i].caller = ratings[ratings[i].caller].staleness;
		table->items[ratings[i].staleness] = table->items[i];
	}
	table->count = kept;
	table->evicted = now;
	fill_buckets(table);
}

bool uwc_activations_grow(struct uwc_activations *table, size_t needed)
{
	while (table->count + needed >= table->capacity && table->capacity < UWC_MAX_ACTIVATIONS)
		if (!grow(table))
			return false;
	return true;
}

void uwc_activations_make_room(struct uwc_activations *table, size_t needed, uint64_t now)
{
	if (table->count + needed > table->capacity)
		evict(table, now);
}
