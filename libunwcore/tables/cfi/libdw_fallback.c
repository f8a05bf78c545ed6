/* SPDX-License-Identifier: MIT */
/*
 * libdw reads only ELF files, and whole sections of them. So it gets a little-endian file in
 * memory, whose .eh_frame holds just one FDE and its CIE.
 */
#include "tables/cfi/libdw_fallback.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "elf/image.h"
#include "tables/cfi/libdw_rule.h"
#include "tables/cfi/signing.h"

/* An entry's length and id. The zero length that ends a section takes no more. */
#define HEAD_BYTES 8

/* The body ends with `ops_size` bytes of operations. */
static bool put_entry(uint8_t *at, struct uwc_fde_reader *reader, struct uwc_cfi_span body,
		      size_t ops_size, uint32_t id)
{
	const uint32_t head[] = { htole32(sizeof(id) + body.size), htole32(id) };

	memcpy(at, head, sizeof(head));
	if (!uwc_section_copy(&reader->section, body.offset, at + sizeof(head), body.size))
		return false;
	if (reader->arch->signs_pointers)
		uwc_cfi_erase_signing_ops(at + sizeof(head) + body.size - ops_size, ops_size);
	return true;
}

/* Leaves `fallback->cfi` NULL on failure. */
static void give_to_libdw(struct uwc_libdw_fallback *fallback, struct uwc_fde_reader *reader,
			  uint64_t offset)
{
	const struct uwc_cie *cie;
	struct uwc_fde fde;

	if (!uwc_fde_read(reader, offset, &fde) || !(cie = uwc_cie_read(reader, fde.cie_offset)))
		return;

	size_t fde_at = HEAD_BYTES + cie->body.size;
	size_t size = fde_at + HEAD_BYTES + fde.body.size + HEAD_BYTES;
	uint8_t *image = fallback->image = calloc(1, UWC_IMAGE_HEADER_BYTES + size);

	if (!image ||
	    !put_entry(image + UWC_IMAGE_HEADER_BYTES, reader, cie->body, cie->ops_size, 0) ||
	    !put_entry(image + UWC_IMAGE_HEADER_BYTES + fde_at, reader, fde.body, fde.ops.size,
		       fde_at + 4))
		return;

	/* The FDE keeps its address, from which its pointers may count. */
	struct uwc_image_section section = { ".eh_frame",
					     reader->vaddr + fde.body.offset - HEAD_BYTES - fde_at,
					     UWC_IMAGE_HEADER_BYTES, size };

	uwc_image_write_headers(image, reader->arch->elf_machine, reader->arch->word_size, &section,
				1);
	fallback->offset = offset;
	fallback->elf = elf_memory((char *)image, UWC_IMAGE_HEADER_BYTES + size);
	if (fallback->elf)
		fallback->cfi = dwarf_getcfi_elf(fallback->elf);
}

void uwc_libdw_fallback_clear(struct uwc_libdw_fallback *fallback)
{
	if (fallback->cfi)
		dwarf_cfi_end(fallback->cfi);
	elf_end(fallback->elf);
	free(fallback->image);
	memset(fallback, 0, sizeof(*fallback));
}

bool uwc_libdw_fallback_rule(struct uwc_libdw_fallback *fallback, struct uwc_fde_reader *reader,
			     uint64_t offset, uint64_t vaddr, struct uwc_rule *rule,
			     uint64_t *row_end)
{
	*row_end = vaddr + 1;
	errno = 0;
	if (!fallback->cfi || fallback->offset != offset) {
		uwc_libdw_fallback_clear(fallback);
		give_to_libdw(fallback, reader, offset);
	}

	bool found =
		fallback->cfi && uwc_libdw_rule(fallback->cfi, reader->arch, vaddr, rule, row_end);

	/* libdw's error numbers are private, so errno tells a failed allocation from a bad FDE. */
	if (uwc_allocated(reader->account, errno != ENOMEM) && found)
		return true;
	/* After a failure, libdw's handle may answer otherwise than a new one would. */
	uwc_libdw_fallback_clear(fallback);
	return false;
}
