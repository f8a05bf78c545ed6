/* SPDX-License-Identifier: MIT */
/* One worker's cache of the bytes of modules. */
#include "code/image.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/map.h"

#define BLOCK_BYTES 1024
#define MIN_BLOCKS 16
/* More is read from the file at once, and displaces no block. */
#define MAX_CACHED_READ 2048

/* The part of an aligned block that lies in one segment. */
struct uwc_block {
	const unwcore_module *module;
	uint64_t vaddr;
	uint32_t size;
	uint32_t access; /* enum uwc_access; 0 if no segment has any of these bytes */
	uint8_t bytes[BLOCK_BYTES];
};

struct uwc_block_slot {
	struct uwc_block *block; /* NULL until it is first used */
	uint32_t tag;		 /* a hash of its place, which spares a miss from reading it */
};

size_t uwc_image_block_count(size_t bytes)
{
	size_t count = MIN_BLOCKS;

	while (count * 2 <= bytes / BLOCK_BYTES)
		count *= 2;
	return count;
}

void uwc_image_clear(struct uwc_image_cache *cache)
{
	uwc_arena_clear(&cache->blocks);
	free(cache->slots);
	cache->slots = NULL;
	cache->recent = NULL;
}

static bool fill_block(struct uwc_block *block, unwcore_module *module, uint64_t vaddr)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	uint64_t aligned = vaddr & ~(uint64_t)(BLOCK_BYTES - 1);
	const struct uwc_segment *found;

	if (!binary)
		return false;
	found = uwc_binary_segment(binary, vaddr);

	struct uwc_segment segment = found ? *found : (struct uwc_segment){ .vaddr = vaddr };
	bool has_file = binary->file;

	block->module = module;
	block->vaddr = vaddr - UWC_MIN(vaddr - aligned, vaddr - segment.vaddr);

	uint64_t offset = block->vaddr - segment.vaddr;

	block->size = uwc_module_unlock_and_read(
		binary, segment.file_off + offset, block->bytes,
		UWC_MIN(BLOCK_BYTES - (block->vaddr - aligned), segment.file_size - offset));
	if (vaddr - block->vaddr < block->size) {
		block->access = UWC_ACCESS_READ | (segment.writable ? UWC_ACCESS_WRITE : 0) |
				(segment.executable ? UWC_ACCESS_EXECUTE : 0);
	} else {
		block->access = 0;
		block->vaddr = has_file ? vaddr : aligned;
		block->size = has_file ? 1 : BLOCK_BYTES;
	}
	return true;
}

/* The one block that may hold `vaddr`, or NULL if out of memory. */
static struct uwc_block *block_for(struct uwc_image_cache *cache, const unwcore_module *module,
				   uint64_t vaddr)
{
	uint64_t number =
		vaddr / BLOCK_BYTES + (uwc_mix(uwc_module_identity(module)->serial) >> 40);
	uint32_t tag = (uint32_t)(uwc_mix(number) >> 32) | 1;

	if (!cache->slots && !(cache->slots = calloc(cache->block_count, sizeof(cache->slots[0]))))
		return NULL;

	struct uwc_block_slot *slot = &cache->slots[number & (cache->block_count - 1)];

	if (!slot->block && !(slot->block = uwc_arena_alloc(&cache->blocks, sizeof(*slot->block))))
		return NULL;
	if (slot->tag != tag)
		slot->block->module = NULL;
	slot->tag = tag;
	return slot->block;
}

/* The block that holds `vaddr`, or NULL. It is `spare` if the cache has no memory. */
static const struct uwc_block *find_block(struct uwc_image_cache *cache, unwcore_module *module,
					  uint64_t vaddr, struct uwc_block *spare)
{
	if (!module)
		return NULL;

	struct uwc_block *block = block_for(cache, module, vaddr);

	if (!block) {
		block = spare;
		block->module = NULL;
	}
	if ((block->module != module || vaddr - block->vaddr >= block->size) &&
	    !fill_block(block, module, vaddr))
		return NULL;
	return block->access ? block : NULL;
}

unsigned uwc_image_access(struct uwc_image_cache *cache, unwcore_module *module, uint64_t vaddr)
{
	struct uwc_block spare;
	const struct uwc_block *block = find_block(cache, module, vaddr, &spare);

	return block ? block->access : 0;
}

struct uwc_bytes uwc_image_peek(struct uwc_image_cache *cache, unwcore_module *module,
				uint64_t vaddr)
{
	const struct uwc_block *block = cache->recent;

	if (!block || block->module != module || vaddr - block->vaddr >= block->size ||
	    !block->access) {
		struct uwc_block spare;

		block = find_block(cache, module, vaddr, &spare);
		cache->recent = block = block == &spare ? NULL : block;
	}
	if (!block)
		return (struct uwc_bytes){ .vaddr = vaddr };
	return (struct uwc_bytes){ block->bytes + (vaddr - block->vaddr),
				   block->size - (vaddr - block->vaddr), vaddr };
}

size_t uwc_image_read(struct uwc_image_cache *cache, unwcore_module *module, uint64_t vaddr,
		      void *buffer, size_t size)
{
	struct uwc_block spare;
	size_t done = 0;
	struct uwc_binary *binary = size > MAX_CACHED_READ ? uwc_module_lock(module) : NULL;

	if (binary) {
		done = uwc_binary_read(binary, vaddr, buffer, size);
		vaddr += done;
		uwc_module_unlock(binary);
	}
	while (done < size) {
		const struct uwc_block *block = find_block(cache, module, vaddr, &spare);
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
