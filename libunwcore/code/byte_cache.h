/* SPDX-License-Identifier: MIT */
/* One worker's cache of the bytes of modules. */
#pragma once

#include "base/arena.h"
#include "store/queries.h"

/* The part of an aligned block that lies in one segment. */
struct uwc_block {
	uint64_t vaddr;
	uint8_t *bytes;	 /* NULL until it is first used */
	uint32_t serial; /* of the module; 0 if the block holds nothing */
	uint16_t size;
	uint16_t access; /* enum uwc_access; 0 if no segment has any of these bytes */
};

/* A zeroed cache with a `block_count` is empty. */
struct uwc_byte_cache {
	struct uwc_block *slots;
	struct uwc_arena blocks;
	const struct uwc_block *recent; /* NULL, or one that has bytes */
	size_t block_count;		/* a power of two */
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
size_t uwc_byte_cache_read(struct uwc_byte_cache *cache, unwcore_module *module, uint64_t vaddr,
			   void *buffer, size_t size);
/* The block that holds `vaddr`, or NULL. It becomes the recent one. */
const struct uwc_block *uwc_byte_cache_find(struct uwc_byte_cache *cache, unwcore_module *module,
					    uint64_t vaddr);

static inline bool uwc_block_holds(const struct uwc_block *block, const unwcore_module *module,
				   uint64_t vaddr)
{
	return block->serial == uwc_module_identity(module)->serial &&
	       vaddr - block->vaddr < block->size;
}

/* The bytes from `vaddr` to the end of their block, which last until the cache's next use. */
static inline struct uwc_bytes uwc_byte_cache_peek(struct uwc_byte_cache *cache,
						   unwcore_module *module, uint64_t vaddr)
{
	const struct uwc_block *block = cache->recent;

	if (!block || !module || !uwc_block_holds(block, module, vaddr))
		block = uwc_byte_cache_find(cache, module, vaddr);
	if (!block)
		return (struct uwc_bytes){ .vaddr = vaddr };
	return (struct uwc_bytes){ block->bytes + (vaddr - block->vaddr),
				   block->size - (vaddr - block->vaddr), vaddr };
}
