/* SPDX-License-Identifier: MIT */
/* A worker's cache: what it knows of each code address, its rules, and verdicts on calls. */
#pragma once

#include "arch/arch.h"
#include "base/map.h"

/* The simple shapes of rule, which the fast path applies without a look at their slots. */
enum uwc_rule_shape {
	UWC_SHAPE_NONE, /* there is no rule */
	UWC_SHAPE_OTHER,
	UWC_SHAPE_ROOT,
	UWC_SHAPE_ON_FP, /* the CFA is fp plus an offset, and all else is in slots near it */
	UWC_SHAPE_AT_SP, /* the same with sp, and an offset that only a leaf can have */
	UWC_SHAPE_ON_SP	 /* with an offset above 0 */
};

#define UWC_NO_SLOT (-(INT64_C(1) << 62))

/* A rule in the pool. Only its first uwc_rule_size() bytes exist. */
struct uwc_cached_rule {
	/* From the CFA. Each is UWC_NO_SLOT if there is none, which so lies outside any dump. */
	int64_t ra_offset;
	int64_t fp_offset;
	int32_t cfa_offset;
	uint32_t shape; /* enum uwc_rule_shape */
	struct uwc_rule rule;
};

enum uwc_address_traits {
	UWC_ADDRESS_MODE = 1 << 0, /* the decoder state that the pointer gave */
	UWC_ADDRESS_CALL_KNOWN = 1 << 1,
	UWC_ADDRESS_FOLLOWS_CALL = 1 << 2,
	/* The caller that its rule gives must follow a call. */
	UWC_ADDRESS_CHECK_CALL = 1 << 3,
	/* That call must be able to lead to this function. */
	UWC_ADDRESS_CHECK_TARGET = 1 << 4,
	/* It is JIT code, and the frame record that its rule uses may be an ancestor's. */
	UWC_ADDRESS_CHECK_RECORD = 1 << 5,
	/* It has no first rule, since the function has moved sp to another stack. */
	UWC_ADDRESS_SWITCHED = 1 << 6,
	/* It has none, since a system call has just returned, perhaps in a new thread. */
	UWC_ADDRESS_AFTER_CLONE = 1 << 7
};

#define UWC_ADDRESS_CHECKS                                                                         \
	(UWC_ADDRESS_CHECK_CALL | UWC_ADDRESS_CHECK_TARGET | UWC_ADDRESS_CHECK_RECORD)

#define UWC_NO_FUNCTION UINT32_MAX

/* Two to a cache line. */
struct uwc_address_entry {
	uint64_t key;
	uint32_t serial; /* of the module; 0 in an empty entry */
	uint32_t rule;	 /* an offset in the pool */
	uint64_t vaddr;
	uint32_t past_function; /* `vaddr` less the function's start, or UWC_NO_FUNCTION */
	unsigned method : 7;
	bool may_call_anything : 1; /* its call is known to need no verdict on the callee */
	uint8_t traits;		    /* enum uwc_address_traits */
	uint16_t frame_flags;
};

/* The verdict on a call, with the keys of the two entries. */
struct uwc_call_verdict {
	uint64_t caller_key;
	uint64_t callee_key;
	uint32_t caller_serial;
	uint32_t callee_serial;
	uint32_t verdict;
};

struct uwc_address_cache {
	struct uwc_address_entry *entries;
	unsigned shift; /* turns a hash into the number of a cache line */
	size_t capacity;
	size_t max_capacity;
	size_t count;

	char *pool;
	size_t pool_used;
	struct uwc_map interned;

	struct uwc_call_verdict *pairs;
	size_t pair_capacity;
	size_t pair_count;
};

/* An entry is within this many of its hash's index; the table has that many to spare at its end. */
#define UWC_ADDRESS_PROBES 8

bool uwc_addresses_init(struct uwc_address_cache *cache, size_t bytes);
void uwc_addresses_destroy(struct uwc_address_cache *cache);
void uwc_addresses_clear(struct uwc_address_cache *cache);
/* Between samples: empties the cache if the pool may not have room for the next one's rules. */
void uwc_addresses_make_room(struct uwc_address_cache *cache);

/* The offset of the rule, which may be NULL, in the pool. False if out of memory. */
bool uwc_addresses_intern(struct uwc_address_cache *cache, const struct uwc_arch *arch,
			  const struct uwc_rule *rule, uint32_t *offset);
/* May move or replace other entries. */
struct uwc_address_entry *uwc_addresses_add(struct uwc_address_cache *cache,
					    const struct uwc_address_entry *entry);

bool uwc_addresses_find_verdict(const struct uwc_address_cache *cache,
				struct uwc_call_verdict *pair);
void uwc_addresses_add_verdict(struct uwc_address_cache *cache,
			       const struct uwc_call_verdict *pair);

static inline uint64_t uwc_address_hash(uint64_t key, uint32_t serial)
{
	return uwc_mix(key + ((uint64_t)serial << 32));
}

/* The first entry of a cache line, which holds two. */
static inline struct uwc_address_entry *uwc_addresses_home(const struct uwc_address_cache *cache,
							   uint64_t hash)
{
	return &cache->entries[2 * (hash >> cache->shift)];
}

static inline struct uwc_address_entry *
uwc_addresses_home_of_key(const struct uwc_address_cache *cache, uint64_t key, uint32_t serial)
{
	return uwc_addresses_home(cache, uwc_address_hash(key, serial));
}

static inline struct uwc_address_entry *uwc_addresses_find(const struct uwc_address_cache *cache,
							   uint64_t key, uint32_t serial)
{
	struct uwc_address_entry *entry = uwc_addresses_home_of_key(cache, key, serial);

	for (unsigned probe = 0; probe < UWC_ADDRESS_PROBES && entry->serial; probe++, entry++)
		if (entry->key == key && entry->serial == serial)
			return entry;
	return NULL;
}

static inline const struct uwc_cached_rule *
uwc_addresses_rule(const struct uwc_address_cache *cache, uint32_t offset)
{
	return (const struct uwc_cached_rule *)(cache->pool + offset);
}
