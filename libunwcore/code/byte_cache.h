/* SPDX-License-Identifier: MIT */
/* One worker's cache of the bytes of modules. */
#pragma once

#include "base/arena.h"
#include "store/queries.h"

/* A zeroed cache with a `block_count` is empty. */
struct uwc_byte_cache {
	struct uwc_block_slot *slots;
	struct uwc_arena blocks;
	const struct uwc_block *recent;
	size_t block_count; /* a power of two */
};

/* How many blocks fit into `bytes`. */
size_t uwc_byte_cache_blocks(size_t bytes);
void uwc_byte_cache_clear(struct uwc_byte_cache *cache);

enum uwc_access {
	UWC_ACCESS_READ = 1 << 0,
	UWC_ACCESS_WRITE = 1 << 1,
	UWC_ACCESS_EXECUTE = 1 << 2
};

/* The enum uwc_access bits of the segment that holds `vaddr`; 0 if none does. */
unsigned uwc_byte_cache_access(struct uwc_byte_cache *cache, unwcore_module *module,
			       uint64_t vaddr);
/* The bytes from `vaddr` to the end of their block, which last until the cache's next use. */
struct uwc_bytes uwc_byte_cache_peek(struct uwc_byte_cache *cache, unwcore_module *module,
				     uint64_t vaddr);
size_t uwc_byte_cache_read(struct uwc_byte_cache *cache, unwcore_module *module, uint64_t vaddr,
			   void *buffer, size_t size);
