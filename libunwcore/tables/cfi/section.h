/* SPDX-License-Identifier: MIT */
/* The bytes of a CFI section: in memory, or read from a file as they are asked for. */
#pragma once

#include "base/arena.h"
#include "store/module.h"

/* The largest CFI section. Chromium's is 20 MiB. */
#define UWC_MAX_CFI_BYTES (UINT64_C(1) << 30)

struct uwc_cfi_span {
	uint32_t offset;
	uint32_t size;
};

/* Set the first field, and the next two if it has no data. Zero the rest. */
struct uwc_cfi_section {
	struct uwc_bytes bytes;
	const struct uwc_elf *file;
	uint64_t file_off;

	uint8_t *whole; /* the data, if it is from the file */
	uint8_t **blocks;
	struct uwc_arena arena;
	bool has_shrunk; /* the file; no more room is spent on its blocks */
};

/* For a span within the section. False if the file no longer has it. */
bool uwc_cfi_copy(struct uwc_cfi_section *section, struct uwc_cfi_span span, uint8_t *copy);
/* Sets the data. False if out of memory. */
bool uwc_cfi_read_whole(struct uwc_cfi_section *section);
/* Its heap, with any data that it was given. */
size_t uwc_cfi_section_bytes(const struct uwc_cfi_section *section);
void uwc_cfi_section_clear(struct uwc_cfi_section *section);
