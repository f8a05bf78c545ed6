/* SPDX-License-Identifier: MIT */
/* The headers of an ELF file in memory: the file's, the sections', and then the sections' names. */
#include "elf/image.h"

#include <elf.h>
#include <string.h>

#define SECTION_HEADERS_AT sizeof(Elf64_Ehdr)
/* The null section, and that of the names. */
#define OWN_SECTIONS 2

static uint8_t *put(uint8_t *at, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		at[i] = value >> 8 * i;
	return at + size;
}

static void put_section(uint8_t *at, size_t word, const Elf64_Shdr *section)
{
	at = put(at, section->sh_name, 4);
	at = put(at, section->sh_type, 4);
	at += word; /* flags */
	at = put(at, section->sh_addr, word);
	at = put(at, section->sh_offset, word);
	put(at, section->sh_size, word);
}

void uwc_image_write_headers(uint8_t *image, uint16_t machine, size_t word_size,
			     const struct uwc_image_section *sections, size_t count)
{
	size_t entry_size = word_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	uint8_t *entries = image + SECTION_HEADERS_AT;
	Elf64_Shdr names = { .sh_type = SHT_STRTAB,
			     .sh_offset = SECTION_HEADERS_AT + (OWN_SECTIONS + count) * entry_size,
			     .sh_size = 1 };
	uint8_t *at = image + EI_NIDENT;

	memcpy(image, ELFMAG, sizeof(ELFMAG));
	image[EI_CLASS] = word_size == 8 ? ELFCLASS64 : ELFCLASS32;
	image[EI_DATA] = ELFDATA2LSB;
	image[EI_VERSION] = EV_CURRENT;
	at = put(at, ET_DYN, 2);
	at = put(at, machine, 2);
	at = put(at, EV_CURRENT, 4);
	at += 2 * word_size; /* the entry point and the program headers */
	at = put(at, SECTION_HEADERS_AT, word_size);
	at += 4; /* flags */
	at = put(at, word_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr), 2);
	at += 4; /* the size and count of program headers */
	at = put(at, entry_size, 2);
	at = put(at, OWN_SECTIONS + count, 2);
	put(at, 1, 2); /* the index of the names */

	for (size_t i = 0; i < count; i++) {
		size_t name_size = strlen(sections[i].name) + 1;

		put_section(entries + (OWN_SECTIONS + i) * entry_size, word_size,
			    &(Elf64_Shdr){ .sh_name = names.sh_size,
					   .sh_type = SHT_PROGBITS,
					   .sh_addr = sections[i].vaddr,
					   .sh_offset = sections[i].offset,
					   .sh_size = sections[i].size });
		memcpy(image + names.sh_offset + names.sh_size, sections[i].name, name_size);
		names.sh_size += name_size;
	}
	put_section(entries + entry_size, word_size, &names);
}
