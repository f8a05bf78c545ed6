/* SPDX-License-Identifier: MIT */
/* What a binary's DWARF says of an address. */
#pragma once

#include "binary/binary.h"

struct uwc_source_frame {
	const char *name; /* each may be unknown: NULL or 0 */
	const char *file;
	uint32_t line;
};

/* Pointers last until the next look-up. */
struct uwc_source_frames {
	/* The subprogram, then the functions that are inlined into it, outermost first. */
	const struct uwc_source_frame *frames;
	size_t count;
	uint64_t start; /* of the subprogram's code around the address */
};

/*
 * `flags` are enum unwcore_naming_flags. The subprogram is named only if `name_subprogram`. Missing
 * or corrupt DWARF gives no frames.
 */
struct uwc_source_frames uwc_dwarf_source(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags,
					  bool name_subprogram);
