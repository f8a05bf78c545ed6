/* SPDX-License-Identifier: MIT */
/* The entries of a CFI section, read one at a time. */
#pragma once

#include "base/bytes.h"
#include "base/range.h"
#include "elf/section.h"
#include "tables/cfi/interpreter.h"

#define UWC_CACHED_CIES 8

/* A part of the section. */
struct uwc_cfi_span {
	uint32_t offset;
	uint32_t size;
};

struct uwc_cie {
	uint32_t offset;
	struct uwc_cfi_span body; /* what follows the length and the id */
	uint32_t ops_size;	  /* of the initial operations, with which the body ends */
	uint8_t encoding;
	bool has_augmentation_data; /* before the operations of its FDEs */
	bool is_interpretable;
	struct uwc_cfi_setup setup;
};

struct uwc_fde {
	struct uwc_range range; /* empty for a CIE or an unreadable entry */
	uint32_t cie_offset;
	struct uwc_cfi_span body;
	struct uwc_cfi_span ops; /* right only if the interpreter can run its CIE */
};

struct uwc_fde_reader {
	const struct uwc_arch *arch;
	bool is_eh_frame;
	struct uwc_section section;
	uint64_t vaddr; /* of the section */
	struct uwc_account *account;
	size_t cies_read;
	struct uwc_cie cies[UWC_CACHED_CIES];
};

/* False at the end of the section. The next entry follows the body. */
bool uwc_fde_read(struct uwc_fde_reader *reader, uint64_t offset, struct uwc_fde *fde);
/* NULL if there is none. It lasts until the reader's next use. */
const struct uwc_cie *uwc_cie_read(struct uwc_fde_reader *reader, uint64_t offset);
/* Reads a DW_EH_PE-encoded pointer that is stored at `vaddr`. */
uint64_t uwc_take_pointer(struct uwc_cursor *cursor, uint8_t encoding, const struct uwc_arch *arch,
			  uint64_t vaddr);
