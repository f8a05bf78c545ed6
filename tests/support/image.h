/* SPDX-License-Identifier: MIT */
/* A module made of given bytes of code, with no tables and no symbols. */
#pragma once

#include <elf.h>

#include "code/context.h"
#include "tests/support/check.h"

#define CODE_VADDR 0x100
#define CODE_BYTES 2048

struct image {
	uint8_t bytes[CODE_VADDR + CODE_BYTES];
	unwcore_store *store;
	struct uwc_pc base;
};

static inline void put(uint8_t *at, uint64_t value, size_t width)
{
	for (size_t i = 0; i < width; i++)
		at[i] = (uint8_t)(value >> 8 * i);
}

/* Makes the bytes a little-endian ELF file with one executable segment, and no tables. */
static inline void open_image(struct image *image, uint32_t arch_id)
{
	const struct uwc_arch *arch = uwc_arch_by_id(arch_id);
	struct unwcore_module_id id = { .size = sizeof(id), .path = "/image" };
	struct unwcore_file file = { .size = sizeof(file),
				     .kind = UNWCORE_FILE_BYTES,
				     .bytes = image->bytes,
				     .byte_count = sizeof(image->bytes) };
	size_t word = arch->word_size;
	uint8_t *header = image->bytes;
	uint8_t *segment = header + sizeof(Elf64_Ehdr);

	memset(header, 0, CODE_VADDR);
	memcpy(header, ELFMAG, sizeof(ELFMAG));
	header[EI_CLASS] = word / 4;
	header[EI_DATA] = header[EI_VERSION] = header[20] = 1;
	put(header + 16, ET_DYN | (uint32_t)arch->elf_machine << 16, 4);
	put(header + 24 + word, sizeof(Elf64_Ehdr), word);
	put(header + 30 + 3 * word, (word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)) | 1 << 16,
	    4);
	put(segment, PT_LOAD, 4);
	put(segment + (word == 8 ? 4 : 24), PF_R | PF_X, 4);
	put(segment + 4 * word, sizeof(image->bytes), word);
	put(segment + 5 * word, sizeof(image->bytes), word);
	image->base = (struct uwc_pc){ .arch = arch };
	REQUIRE(unwcore_store_new(NULL, &image->store) == 0);
	REQUIRE(unwcore_store_get_module(image->store, &id, &image->base.module) == 0);
	REQUIRE(unwcore_module_supply(image->base.module, UNWCORE_ROLE_BINARY, &file) == 0);
}

struct piece {
	uint64_t vaddr;
	size_t size;
	const char *bytes;
};

/* Opens x86_64 code, with int3 between its pieces. */
static inline void open_pieces(struct image *image, const struct piece *pieces, size_t count)
{
	memset(image->bytes, 0xcc, sizeof(image->bytes));
	for (size_t i = 0; i < count; i++)
		memcpy(image->bytes + pieces[i].vaddr, pieces[i].bytes, pieces[i].size);
	open_image(image, UNWCORE_ARCH_X86_64);
}
