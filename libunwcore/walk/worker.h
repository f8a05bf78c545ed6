/* SPDX-License-Identifier: MIT */
/* The inside of a worker, and its look-up of code addresses. */
#pragma once

#include "walk/sites.h"
#include "walk/walk.h"

#define UWC_HINT_BITS 9

struct unwcore_worker {
	struct uwc_sites sites;
	unwcore_store *store;
	struct uwc_code *code;
	struct uwc_skew_search *skew_search; /* scratch space, from the first skewed sample */
	uint32_t flags;
	unsigned generation;	    /* of the store, when the caches were last emptied */
	struct uwc_account account; /* marked if an allocation has failed in this sample */
	struct uwc_site passing;    /* one that must not be cached */
	/* By a hash of an address: the index of the mapping that last held one like it. */
	uint16_t mapping_hints[1 << UWC_HINT_BITS];
	struct unwcore_worker_counters counters;
	/* For callers whose frames have another size than ours. */
	struct unwcore_frame *spare_frames;
	size_t spare_capacity;
	struct uwc_lane *lanes; /* of unwcore_unwind_many(), from its first call */
};

/* Between samples: empties the caches if they are stale, or short of room. */
void uwc_worker_refresh(unwcore_worker *worker);

/* Fills the cache from the store. */
struct uwc_site *uwc_walk_learn(struct uwc_walk *walk, const struct uwc_mapping *mapping,
				uint64_t pointer, bool is_return);

/* One module's bytes can be mapped as any architecture's, so that is part of the key. */
static inline uint64_t uwc_site_key(const struct uwc_arch *arch, uint64_t offset, bool is_return)
{
	return 2 * offset + is_return + ((uint64_t)arch->id << 58);
}

const struct uwc_mapping *uwc_walk_other_mapping(struct uwc_walk *walk, uint64_t addr,
						 bool is_return);

/* Sets walk->recent. A return address may lie just past the end of its call's mapping. */
static inline const struct uwc_mapping *uwc_walk_mapping(struct uwc_walk *walk, uint64_t addr,
							 bool is_return)
{
	const struct uwc_mapping *mapping = walk->recent;

	if (addr - mapping->start < mapping->size)
		return mapping;
	return uwc_walk_other_mapping(walk, addr, is_return);
}

/* NULL outside every mapping. The site lasts until the next look-up. */
static inline struct uwc_site *uwc_walk_site(struct uwc_walk *walk, uint64_t pointer,
					     bool is_return)
{
	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, pointer, is_return);

	if (!mapping)
		return NULL;

	uint64_t key = uwc_site_key(walk->arch, pointer + mapping->to_offset, is_return);
	struct uwc_site *site = uwc_sites_find(&walk->worker->sites, key, mapping->serial);

	return site ? site : uwc_walk_learn(walk, mapping, pointer, is_return);
}

static inline uint64_t uwc_site_function(const struct uwc_site *site)
{
	return site->past_function == UWC_NO_FUNCTION ? 0 : site->vaddr - site->past_function;
}

void uwc_site_spot(const struct uwc_walk *walk, const struct uwc_site *site, unwcore_module *module,
		   uint64_t addr, struct uwc_spot *spot);
/* Whether a call may end at the site, which is in walk->recent. Asked once, then kept. */
bool uwc_site_ask_call(struct uwc_walk *walk, struct uwc_site *site);
