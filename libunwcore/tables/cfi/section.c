/* SPDX-License-Identifier: MIT */
/* Functions that run together lie together, so one read of a block serves several FDEs. */
#include "tables/cfi/section.h"

#include <stdlib.h>

#include "base/array.h"

#define BLOCK_BYTES 1024

static size_t block_count(const struct uwc_cfi_section *section)
{
	return section->bytes.size / BLOCK_BYTES + 1;
}

static bool read_bytes(const struct uwc_cfi_section *section, size_t offset, uint8_t *copy,
		       size_t size)
{
	return uwc_elf_read(section->file, section->file_off + offset, copy, size) == size;
}

/* NULL if it cannot be kept. */
static const uint8_t *block_at(struct uwc_cfi_section *section, size_t index)
{
	size_t offset = index * BLOCK_BYTES;
	size_t size = UWC_MIN(BLOCK_BYTES, section->bytes.size - offset);

	if (!section->blocks &&
	    !(section->blocks = calloc(block_count(section), sizeof(uint8_t *))))
		return NULL;
	if (section->blocks[index] || section->has_shrunk)
		return section->blocks[index];

	uint8_t *block = uwc_arena_alloc(&section->arena, size);

	section->has_shrunk = block && !read_bytes(section, offset, block, size);
	if (!section->has_shrunk)
		section->blocks[index] = block;
	return section->blocks[index];
}

bool uwc_cfi_copy(struct uwc_cfi_section *section, struct uwc_cfi_span span, uint8_t *copy)
{
	if (section->bytes.data) {
		memcpy(copy, section->bytes.data + span.offset, span.size);
		return true;
	}
	for (size_t done = 0, part; done < span.size; done += part) {
		size_t offset = span.offset + done;
		const uint8_t *block =
			span.size <= BLOCK_BYTES ? block_at(section, offset / BLOCK_BYTES) : NULL;

		if (!block)
			return read_bytes(section, span.offset, copy, span.size);
		part = UWC_MIN(span.size - done, BLOCK_BYTES - offset % BLOCK_BYTES);
		memcpy(copy + done, block + offset % BLOCK_BYTES, part);
	}
	return true;
}

bool uwc_cfi_read_whole(struct uwc_cfi_section *section)
{
	size_t size = section->bytes.size;

	if (section->bytes.data)
		return true;
	section->whole = malloc(size);
	if (!section->whole)
		return false;

	size_t count = uwc_elf_read(section->file, section->file_off, section->whole, size);

	memset(section->whole + count, 0, size - count);
	section->bytes.data = section->whole;
	return true;
}

size_t uwc_cfi_section_bytes(const struct uwc_cfi_section *section)
{
	return (section->bytes.data ? section->bytes.size : 0) + section->arena.bytes +
	       (section->blocks ? block_count(section) * sizeof(uint8_t *) : 0);
}

void uwc_cfi_section_clear(struct uwc_cfi_section *section)
{
	free(section->whole);
	free(section->blocks);
	uwc_arena_clear(&section->arena);
}
