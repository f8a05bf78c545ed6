/* SPDX-License-Identifier: MIT */
/* One worker's cache of the bytes of modules. */
#include "code/byte_cache.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/map.h"

#define BLOCK_BYTES 1024
#define MIN_BLOCKS 16
/* More is read from the file at once, and displaces no block. */
#define MAX_CACHED_READ 2048

size_t uwc_byte_cache_blocks(size_t bytes)
{
	size_t count = MIN_BLOCKS;

	while (count * 2 <= bytes / BLOCK_BYTES)
		count *= 2;
	return count;
}

void uwc_byte_cache_clear(struct uwc_byte_cache *cache)
{
	uwc_arena_clear(&cache->blocks);
	free(cache->slots);
	cache->slots = NULL;
	cache->recent = NULL;
}

static void fill_block(struct uwc_account *account, struct uwc_block *block, unwcore_module *module,
		       uint64_t vaddr)
{
	struct uwc_segment segment = uwc_module_segment(account, module, vaddr);
	uint64_t aligned = vaddr & ~(uint64_t)(BLOCK_BYTES - 1);

	block->serial = uwc_module_identity(module)->serial;
	block->vaddr = vaddr - UWC_MIN(vaddr - aligned, vaddr - segment.vaddr);
	block->size = uwc_module_read(account, module, block->vaddr, block->bytes,
				      BLOCK_BYTES - (block->vaddr - aligned));
	if (vaddr - block->vaddr < block->size) {
		block->access = UWC_ACCESS_READ | (segment.writable ? UWC_ACCESS_WRITE : 0) |
				(segment.executable ? UWC_ACCESS_EXECUTE : 0);
	} else {
		bool has_file = uwc_module_traits(account, module).has_file;

		block->access = 0;
		block->vaddr = has_file ? vaddr : aligned;
		block->size = has_file ? 1 : BLOCK_BYTES;
	}
}

/* The one block that may hold `vaddr`, or NULL if out of memory. */
static struct uwc_block *block_for(struct uwc_byte_cache *cache, const unwcore_module *module,
				   uint64_t vaddr)
{
	uint64_t number =
		vaddr / BLOCK_BYTES + (uwc_mix(uwc_module_identity(module)->serial) >> 40);

	if (!cache->slots)
		cache->slots = uwc_account_alloc(cache->blocks.account,
						 cache->block_count * sizeof(cache->slots[0]));
	if (!cache->slots)
		return NULL;

	struct uwc_block *block = &cache->slots[number & (cache->block_count - 1)];

	if (!block->bytes)
		block->bytes = uwc_arena_alloc(&cache->blocks, BLOCK_BYTES);
	return block->bytes ? block : NULL;
}

const struct uwc_block *uwc_byte_cache_find(struct uwc_byte_cache *cache, unwcore_module *module,
					    uint64_t vaddr)
{
	struct uwc_block *block = module ? block_for(cache, module, vaddr) : NULL;

	if (block && !uwc_block_holds(block, module, vaddr)) {
		struct uwc_account *account = cache->blocks.account;

		if (!uwc_has_failed(account))
			fill_block(account, block, module, vaddr);
		if (uwc_has_failed(account)) {
			block->serial = 0;
			return NULL;
		}
	}
	cache->recent = block && block->access ? block : NULL;
	return cache->recent;
}

unsigned uwc_byte_cache_access(struct uwc_byte_cache *cache, unwcore_module *module, uint64_t vaddr)
{
	const struct uwc_block *block = uwc_byte_cache_find(cache, module, vaddr);

	return block ? block->access : 0;
}

size_t uwc_byte_cache_read(struct uwc_byte_cache *cache, unwcore_module *module, uint64_t vaddr,
			   void *buffer, size_t size)
{
	size_t done = 0;

	if (module && size > MAX_CACHED_READ)
		done = uwc_module_read(cache->blocks.account, module, vaddr, buffer, size);
	vaddr += done;
	while (done < size) {
		const struct uwc_block *block = uwc_byte_cache_find(cache, module, vaddr);
		size_t part;

		if (!block)
			break;
		part = UWC_MIN(size - done, block->size - (vaddr - block->vaddr));
		memcpy((uint8_t *)buffer + done, block->bytes + (vaddr - block->vaddr), part);
		done += part;
		vaddr += part;
	}
	return done;
}
