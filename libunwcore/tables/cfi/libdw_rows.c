/* SPDX-License-Identifier: MIT */
/*
 * libdw reads only ELF files, and whole sections of them. So it gets a little-endian file in
 * memory, whose .eh_frame holds just one FDE and its CIE.
 */
#include "tables/cfi/libdw_rows.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "elf/image.h"
#include "tables/cfi/compile.h"

/* An entry's length and id. The zero length that ends a section takes no more. */
#define HEAD_BYTES 8

static bool put_entry(uint8_t *at, struct uwc_fde_reader *reader, struct uwc_cfi_span body,
		      uint32_t id)
{
	const uint32_t head[] = { htole32(sizeof(id) + body.size), htole32(id) };

	memcpy(at, head, sizeof(head));
	return uwc_section_copy(&reader->section, body.offset, at + sizeof(head), body.size);
}

/* Leaves `unusual->cfi` NULL on failure. */
static void begin(struct uwc_unusual *unusual, struct uwc_fde_reader *reader, uint64_t offset)
{
	const struct uwc_cie *cie;
	struct uwc_fde fde;

	if (!uwc_fde_read(reader, offset, &fde) || !(cie = uwc_cie_read(reader, fde.cie_offset)))
		return;

	size_t fde_at = HEAD_BYTES + cie->body.size;
	size_t size = fde_at + HEAD_BYTES + fde.body.size + HEAD_BYTES;
	uint8_t *image = unusual->image = calloc(1, UWC_IMAGE_HEADER_BYTES + size);

	if (!image || !put_entry(image + UWC_IMAGE_HEADER_BYTES, reader, cie->body, 0) ||
	    !put_entry(image + UWC_IMAGE_HEADER_BYTES + fde_at, reader, fde.body, fde_at + 4))
		return;

	/* The FDE keeps its address, from which its pointers may count. */
	struct uwc_image_section section = { ".eh_frame",
					     reader->vaddr + fde.body.offset - HEAD_BYTES - fde_at,
					     UWC_IMAGE_HEADER_BYTES, size };

	uwc_image_write_headers(image, reader->arch->elf_machine, reader->arch->word_size, &section,
				1);
	unusual->offset = offset;
	unusual->elf = elf_memory((char *)image, UWC_IMAGE_HEADER_BYTES + size);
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

bool uwc_unusual_rule(struct uwc_unusual *unusual, struct uwc_fde_reader *reader, uint64_t offset,
		      uint64_t vaddr, struct uwc_rule *rule, uint64_t *row_end)
{
	*row_end = vaddr + 1;
	errno = 0;
	if (!unusual->cfi || unusual->offset != offset) {
		uwc_unusual_clear(unusual);
		begin(unusual, reader, offset);
	}

	bool found =
		unusual->cfi && uwc_compile_cfi(unusual->cfi, reader->arch, vaddr, rule, row_end);

	/* libdw's error numbers are private, so errno tells a failed allocation from a bad FDE. */
	if (uwc_allocated(reader->account, errno != ENOMEM) && found)
		return true;
	/* After a failure, libdw's handle may answer otherwise than a new one would. */
	uwc_unusual_clear(unusual);
	return false;
}
