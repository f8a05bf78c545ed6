/* SPDX-License-Identifier: MIT */
/*
 * libdw reads only ELF files, and whole sections of them. So it gets a little-endian file in
 * memory, whose .eh_frame holds just one FDE and its CIE.
 */
#include "tables/cfi/libdw_rows.h"

#include <errno.h>
#include <stdlib.h>

#include "tables/cfi/compile.h"

#define SECTION_HEADERS_AT 64
#define NAMES_AT 256
#define ENTRIES_AT 272
/* An entry's length and id. The zero length that ends a section takes no more. */
#define HEAD_BYTES 8
#define LIBDW_BYTES 4096

static const char names[] = "\0.eh_frame";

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

static void put_headers(uint8_t *image, const struct uwc_arch *arch, uint64_t vaddr, size_t size)
{
	size_t word = arch->word_size;
	size_t entry_size = word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	uint8_t *at = image + EI_NIDENT;

	memcpy(image, ELFMAG, sizeof(ELFMAG));
	image[EI_CLASS] = word == 8 ? ELFCLASS64 : ELFCLASS32;
	image[EI_DATA] = ELFDATA2LSB;
	image[EI_VERSION] = EV_CURRENT;
	at = put(at, ET_DYN, 2);
	at = put(at, arch->elf_machine, 2);
	at = put(at, EV_CURRENT, 4);
	at += 2 * word; /* the entry point and the program headers */
	at = put(at, SECTION_HEADERS_AT, word);
	at += 4; /* flags */
	at = put(at, word == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr), 2);
	at += 4; /* the size and count of program headers */
	at = put(at, entry_size, 2);
	at = put(at, 3, 2); /* sections */
	put(at, 1, 2);	    /* the one with the names */

	memcpy(image + NAMES_AT, names, sizeof(names));
	put_section(image + SECTION_HEADERS_AT + entry_size, word,
		    &(Elf64_Shdr){ .sh_type = SHT_STRTAB,
				   .sh_offset = NAMES_AT,
				   .sh_size = sizeof(names) });
	put_section(image + SECTION_HEADERS_AT + 2 * entry_size, word,
		    &(Elf64_Shdr){ .sh_name = 1,
				   .sh_type = SHT_PROGBITS,
				   .sh_addr = vaddr,
				   .sh_offset = ENTRIES_AT,
				   .sh_size = size });
}

static bool put_entry(uint8_t *at, struct uwc_fde_reader *reader, struct uwc_cfi_span body,
		      uint32_t id)
{
	at = put(at, sizeof(id) + body.size, 4);
	return uwc_cfi_copy(&reader->section, body, put(at, id, sizeof(id)));
}

/* Leaves `unusual->cfi` NULL on failure, with errno set if memory ran out. */
static void begin(struct uwc_unusual *unusual, struct uwc_fde_reader *reader, uint64_t offset)
{
	const struct uwc_cie *cie;
	struct uwc_fde fde;

	if (!uwc_fde_read(reader, offset, &fde) || !(cie = uwc_cie_read(reader, fde.cie_offset)))
		return;

	size_t fde_at = HEAD_BYTES + cie->body.size;
	size_t size = fde_at + HEAD_BYTES + fde.body.size + HEAD_BYTES;
	uint8_t *image = unusual->image = calloc(1, ENTRIES_AT + size);

	if (!image || !put_entry(image + ENTRIES_AT, reader, cie->body, 0) ||
	    !put_entry(image + ENTRIES_AT + fde_at, reader, fde.body, fde_at + 4))
		return;
	/* The FDE keeps its address, from which its pointers may count. */
	put_headers(image, reader->arch,
		    reader->section.bytes.vaddr + fde.body.offset - HEAD_BYTES - fde_at, size);
	unusual->offset = offset;
	unusual->bytes = ENTRIES_AT + size + LIBDW_BYTES;
	unusual->elf = elf_memory((char *)image, ENTRIES_AT + size);
	if (unusual->elf)
		unusual->cfi = dwarf_getcfi_elf(unusual->elf);
}

void uwc_unusual_clear(struct uwc_unusual *unusual)
{
	if (unusual->cfi)
		dwarf_cfi_end(unusual->cfi);
	elf_end(unusual->elf);
	free(unusual->image);
	memset(unusual, 0, sizeof(*unusual));
}

int uwc_unusual_rule(struct uwc_unusual *unusual, struct uwc_fde_reader *reader, uint64_t offset,
		     uint64_t vaddr, struct uwc_rule *rule, uint64_t *row_end)
{
	int found = 0;

	*row_end = vaddr + 1;
	if (!unusual->cfi || unusual->offset != offset) {
		uwc_unusual_clear(unusual);
		errno = 0;
		begin(unusual, reader, offset);
		if (errno == ENOMEM)
			found = UNWCORE_E_NO_MEMORY;
	}
	if (!found && unusual->cfi)
		found = uwc_compile_cfi(unusual->cfi, reader->arch, vaddr, rule, row_end);
	/* After a failure, libdw's handle may answer otherwise than a new one would. */
	if (found <= 0)
		uwc_unusual_clear(unusual);
	return found;
}
