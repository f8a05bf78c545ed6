/* SPDX-License-Identifier: MIT */
/* Growing the table of activations, and sweeping it. */
#include "history/nodes.h"

#include <stdlib.h>

enum {
	FIRST_NODES = 256,
	/* Staleness doubles with each step, so these make a node last 8 and 256 times as long. */
	ROOT_BONUS = 3,
	SERVED_BONUS = 8,
	STALENESS_STEPS = 48,
};

void uwc_nodes_clear(struct uwc_nodes *nodes)
{
	free(nodes->items);
	free(nodes->buckets);
	*nodes = (struct uwc_nodes){ 0 };
}

static void fill_buckets(struct uwc_nodes *nodes)
{
	memset(nodes->buckets, 0, 2 * sizeof(nodes->buckets[0]) * nodes->capacity);
	for (uint32_t i = 1; i < nodes->count; i++) {
		struct uwc_node_key key = { nodes->items[i].cfa, nodes->items[i].code };

		uwc_nodes_bucket(nodes, key, uwc_node_hash(key))->node = (uint16_t)i;
	}
}

static bool grow(struct uwc_nodes *nodes)
{
	uint32_t capacity = nodes->capacity ? 4 * nodes->capacity : FIRST_NODES;
	struct uwc_activation *items =
		aligned_alloc(_Alignof(struct uwc_activation), sizeof(*items) * capacity);
	struct uwc_bucket *buckets = items ? malloc(2 * sizeof(*buckets) * capacity) : NULL;

	if (!buckets) {
		free(items);
		return false;
	}
	items[0] = (struct uwc_activation){ 0 };
	if (nodes->count)
		memcpy(items, nodes->items, nodes->count * sizeof(*items));
	free(nodes->items);
	free(nodes->buckets);
	nodes->items = items;
	nodes->buckets = buckets;
	nodes->capacity = capacity;
	nodes->count = UWC_MAX(nodes->count, 1);
	fill_buckets(nodes);
	return true;
}

/* What a sweep needs of a node, packed so that following callers stays in the CPU's cache. */
struct rating {
	uint16_t caller;
	uint16_t staleness; /* and then the node's new number, or 0 if it goes */
};

/* A caller is as fresh as its freshest callee, so the roots of what is in use never age out. */
static void rate_staleness(const struct uwc_nodes *nodes, uint64_t now, struct rating *ratings)
{
	for (uint32_t i = 1; i < nodes->count; i++) {
		const struct uwc_activation *node = &nodes->items[i];
		uint32_t age = (uint32_t)now - node->used;

		ratings[i].caller = node->caller;
		ratings[i].staleness = 32 - __builtin_clz(age | 1) +
				       (node->depth ? 0 : ROOT_BONUS) +
				       (node->is_served ? 0 : SERVED_BONUS);
	}
	for (uint32_t i = 1; i < nodes->count; i++)
		for (uint32_t up = ratings[i].caller;
		     up && ratings[up].staleness > ratings[i].staleness; up = ratings[up].caller)
			ratings[up].staleness = ratings[i].staleness;
}

/* The least staleness that has to go for half of the table to be free. */
static unsigned staleness_limit(const struct uwc_nodes *nodes, const struct rating *ratings)
{
	uint32_t counts[STALENESS_STEPS] = { 0 };
	uint32_t kept = 0;
	unsigned limit = 0;

	for (uint32_t i = 1; i < nodes->count; i++)
		counts[ratings[i].staleness]++;
	while (limit < STALENESS_STEPS && kept + counts[limit] < nodes->capacity / 2)
		kept += counts[limit++];
	return limit;
}

static void sweep(struct uwc_nodes *nodes, uint64_t now)
{
	struct rating *ratings = (void *)nodes->buckets;
	uint32_t kept = 1;

	rate_staleness(nodes, now, ratings);

	unsigned limit = staleness_limit(nodes, ratings);

	ratings[0].staleness = 0;
	for (uint32_t i = 1; i < nodes->count; i++)
		ratings[i].staleness = ratings[i].staleness < limit ? kept++ : 0;
	for (uint32_t i = 1; i < nodes->count; i++) {
		if (!ratings[i].staleness)
			continue;
		nodes->items[i].caller = ratings[ratings[i].caller].staleness;
		nodes->items[ratings[i].staleness] = nodes->items[i];
	}
	nodes->count = kept;
	nodes->swept = now;
	fill_buckets(nodes);
}

bool uwc_nodes_make_room(struct uwc_nodes *nodes, size_t needed, uint64_t now)
{
	while (nodes->count + needed >= nodes->capacity && nodes->capacity < UWC_MAX_NODES)
		if (!grow(nodes))
			return false;
	if (nodes->count + needed > nodes->capacity)
		sweep(nodes, now);
	return true;
}
