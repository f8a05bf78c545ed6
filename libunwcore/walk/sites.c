/* SPDX-License-Identifier: MIT */
/* The tables start small and double up to their share; from then on new entries replace old. */
#include "walk/sites.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/cpu.h"

#define FIRST_CAPACITY 1024
/* All of libLLVM has a thousand distinct rules of about 80 bytes. Pages are touched as needed. */
#define POOL_BYTES (1U << 20)
#define POOL_HEADROOM (POOL_BYTES / 2)
#define NO_RULE_OFFSET 0
#define PAIR_PROBES 4

static bool allocate_entries(struct uwc_sites *sites, size_t capacity)
{
	size_t bytes = (capacity + UWC_SITE_PROBES) * sizeof(struct uwc_site);
	struct uwc_site *entries = aligned_alloc(UWC_CACHE_LINE, bytes);

	if (!entries)
		return false;
	sites->entries = memset(entries, 0, bytes);
	sites->capacity = capacity;
	sites->shift = 64 - __builtin_ctzll(capacity / 2);
	sites->count = 0;
	return true;
}

bool uwc_sites_init(struct uwc_sites *sites, size_t bytes)
{
	*sites = (struct uwc_sites){ .max_capacity = FIRST_CAPACITY, .pool = malloc(POOL_BYTES) };
	while (sites->max_capacity <= bytes / 2 / sizeof(struct uwc_site))
		sites->max_capacity *= 2;
	if (!sites->pool || !allocate_entries(sites, FIRST_CAPACITY))
		return false;
	sites->pool_used = offsetof(struct uwc_pooled, rule.slots);
	memset(sites->pool + NO_RULE_OFFSET, 0, sites->pool_used);
	return true;
}

void uwc_sites_destroy(struct uwc_sites *sites)
{
	uwc_map_clear(&sites->interned, NULL);
	free(sites->pairs);
	free(sites->entries);
	free(sites->pool);
}

void uwc_sites_clear(struct uwc_sites *sites)
{
	memset(sites->entries, 0, (sites->capacity + UWC_SITE_PROBES) * sizeof(struct uwc_site));
	sites->count = 0;
	uwc_map_clear(&sites->interned, NULL);
	sites->pool_used = offsetof(struct uwc_pooled, rule.slots);
	free(sites->pairs);
	sites->pairs = NULL;
	sites->pair_capacity = sites->pair_count = 0;
}

void uwc_sites_make_room(struct uwc_sites *sites)
{
	if (sites->pool_used > POOL_BYTES - POOL_HEADROOM)
		uwc_sites_clear(sites);
}

/* Frame records are described from fp; say the same from the CFA. */
static void rebase_on_cfa(struct uwc_location cfa, struct uwc_location *location)
{
	int64_t offset = (int64_t)location->offset - cfa.offset;

	if (location->where == UWC_AT_REG && location->base == cfa.base && offset >= INT32_MIN &&
	    offset <= INT32_MAX)
		*location = (struct uwc_location){ .where = UWC_AT_CFA,
						   .reg = location->reg,
						   .offset = (int32_t)offset };
}

static enum uwc_shape find_shape(struct uwc_pooled *pooled, const struct uwc_arch *arch)
{
	struct uwc_rule *rule = &pooled->rule;

	if (rule->flags || rule->cfa.where != UWC_IS_REG ||
	    (rule->cfa.base != arch->sp && rule->cfa.base != arch->fp))
		return UWC_SHAPE_OTHER;
	pooled->cfa_offset = rule->cfa.offset;
	pooled->ra_offset = pooled->fp_offset = UWC_NO_SLOT;
	if (rule->ra.where == UWC_UNDEFINED)
		return rule->cfa.base == arch->sp ? UWC_SHAPE_ROOT : UWC_SHAPE_OTHER;
	rebase_on_cfa(rule->cfa, &rule->ra);
	if (rule->ra.where == UWC_AT_CFA && rule->ra.offset)
		pooled->ra_offset = rule->ra.offset;
	else if (rule->ra.where != UWC_IS_REG || rule->ra.base != arch->link || rule->ra.offset)
		return UWC_SHAPE_OTHER;
	for (size_t i = 0; i < rule->slot_count; i++) {
		struct uwc_location *slot = &rule->slots[i];

		rebase_on_cfa(rule->cfa, slot);
		if (slot->where == UWC_UNDEFINED && slot->reg < UWC_MAX_REGS &&
		    slot->reg != arch->sp && slot->reg != arch->fp)
			continue;
		if (slot->where != UWC_AT_CFA || !slot->offset || slot->reg >= UWC_MAX_REGS ||
		    slot->reg == arch->sp)
			return UWC_SHAPE_OTHER;
		if (slot->reg == arch->fp)
			pooled->fp_offset = slot->offset;
	}
	/* fp can hold anything; only a return address in the dump shows that the CFA is near it. */
	if (rule->cfa.base != arch->sp)
		return pooled->ra_offset == UWC_NO_SLOT ? UWC_SHAPE_OTHER : UWC_SHAPE_ON_FP;
	return rule->cfa.offset > 0 ? UWC_SHAPE_ON_SP : UWC_SHAPE_AT_SP;
}

static size_t pooled_size(const struct uwc_pooled *pooled)
{
	return offsetof(struct uwc_pooled, rule) + uwc_rule_size(&pooled->rule);
}

static bool same_pooled(const void *value, const void *wanted)
{
	return pooled_size(value) == pooled_size(wanted) &&
	       memcmp(value, wanted, pooled_size(wanted)) == 0;
}

bool uwc_sites_intern(struct uwc_sites *sites, const struct uwc_arch *arch,
		      const struct uwc_rule *rule, uint32_t *offset)
{
	struct uwc_pooled *fresh = (struct uwc_pooled *)(sites->pool + sites->pool_used);

	*offset = NO_RULE_OFFSET;
	if (!rule)
		return true;
	if (sites->pool_used + sizeof(*fresh) > POOL_BYTES)
		return false;
	memset(fresh, 0, offsetof(struct uwc_pooled, rule));
	memcpy(&fresh->rule, rule, uwc_rule_size(rule));
	fresh->shape = find_shape(fresh, arch);

	uint64_t key = uwc_hash(fresh, pooled_size(fresh));
	const char *kept = uwc_map_find(&sites->interned, key, same_pooled, fresh);

	if (!kept) {
		if (!uwc_map_add(&sites->interned, key, fresh))
			return false;
		kept = (const char *)fresh;
		sites->pool_used += pooled_size(fresh);
	}
	*offset = (uint32_t)(kept - sites->pool);
	return true;
}

static struct uwc_site *place(struct uwc_sites *sites, const struct uwc_site *site)
{
	struct uwc_site *home = uwc_sites_home(sites, site->key, site->serial);
	unsigned probe = 0;

	while (probe < UWC_SITE_PROBES && home[probe].serial)
		probe++;
	if (probe == UWC_SITE_PROBES)
		probe = sites->count % UWC_SITE_PROBES;
	sites->count++;
	home[probe] = *site;
	return &home[probe];
}

struct uwc_site *uwc_sites_add(struct uwc_sites *sites, const struct uwc_site *site)
{
	struct uwc_site *old = sites->entries;
	size_t capacity = sites->capacity;

	/* Without the memory to grow, the table works on at its size. */
	if (sites->count >= capacity / 2 && capacity < sites->max_capacity &&
	    allocate_entries(sites, UWC_MIN(capacity * 4, sites->max_capacity))) {
		for (size_t i = 0; i < capacity + UWC_SITE_PROBES; i++)
			if (old[i].serial)
				place(sites, &old[i]);
		free(old);
	}
	return place(sites, site);
}

static struct uwc_pair *home_of_pair(const struct uwc_sites *sites, const struct uwc_pair *pair)
{
	uint64_t hash = uwc_site_hash(pair->caller_key, pair->caller_serial) +
			uwc_site_hash(pair->callee_key << 20, pair->callee_serial);

	return &sites->pairs[hash >> (64 - __builtin_ctzll(sites->pair_capacity))];
}

bool uwc_sites_find_verdict(const struct uwc_sites *sites, struct uwc_pair *pair)
{
	if (!sites->pairs)
		return false;

	const struct uwc_pair *known = home_of_pair(sites, pair);

	for (unsigned probe = 0; probe < PAIR_PROBES; probe++, known++) {
		if (known->caller_key == pair->caller_key &&
		    known->callee_key == pair->callee_key &&
		    known->caller_serial == pair->caller_serial &&
		    known->callee_serial == pair->callee_serial) {
			pair->verdict = known->verdict;
			return true;
		}
	}
	return false;
}

static void place_pair(struct uwc_sites *sites, const struct uwc_pair *pair)
{
	struct uwc_pair *home = home_of_pair(sites, pair);
	unsigned probe = 0;

	while (probe < PAIR_PROBES && home[probe].caller_serial)
		probe++;
	home[probe < PAIR_PROBES ? probe : sites->pair_count % PAIR_PROBES] = *pair;
	sites->pair_count++;
}

static void grow_pairs(struct uwc_sites *sites)
{
	struct uwc_pair *old = sites->pairs;
	size_t old_count = old ? sites->pair_capacity + PAIR_PROBES : 0;
	size_t capacity = old ? sites->pair_capacity * 2 : FIRST_CAPACITY / 4;
	struct uwc_pair *pairs = calloc(capacity + PAIR_PROBES, sizeof(pairs[0]));

	if (!pairs)
		return;
	sites->pairs = pairs;
	sites->pair_capacity = capacity;
	sites->pair_count = 0;
	for (size_t i = 0; i < old_count; i++)
		if (old[i].caller_serial)
			place_pair(sites, &old[i]);
	free(old);
}

void uwc_sites_add_verdict(struct uwc_sites *sites, const struct uwc_pair *pair)
{
	if (sites->pair_count >= sites->pair_capacity / 3 &&
	    sites->pair_capacity < sites->max_capacity / 4)
		grow_pairs(sites);
	if (sites->pairs)
		place_pair(sites, pair);
}
