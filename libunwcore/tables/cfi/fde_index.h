/* SPDX-License-Identifier: MIT */
/* Where the FDE of each function of a CFI section is, in the order of their addresses. */
#pragma once

#include "tables/cfi/fde.h"
#include "tables/table.h"

/* As large as an entry of .eh_frame_hdr. */
struct uwc_fde_index_entry {
	int32_t start;	 /* from the base */
	uint32_t offset; /* an offset in the section, or its size */
};

struct uwc_fde_index {
	uint64_t base;
	struct uwc_fde_index_entry *entries;
	size_t count;
};

/* Fills a zeroed directory, which stays empty if the section is damaged or memory runs out. */
void uwc_fde_index_load(struct uwc_fde_index *index, struct uwc_fde_reader *reader,
			const struct uwc_cfi_source *source);
