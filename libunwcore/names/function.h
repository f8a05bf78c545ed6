/* SPDX-License-Identifier: MIT */
/* Which symbol or PLT stub names an address of a locked binary. */
#pragma once

#include "binary/linkage_tables.h"
#include "names/source.h"

struct uwc_function {
	const char *name; /* raw, perhaps with a version; NULL if no symbol is known to apply */
	uint64_t start;	  /* 0 if not known; it may be known without a name */
	bool is_stub;
	bool is_label; /* its symbol has no size */
};

struct uwc_function uwc_function_at(struct uwc_linkage *linkage, uint64_t vaddr);
/*
 * Adds every vaddr at which that answer, or the reason for having no name, can change. The array is
 * charged to the binary's account.
 */
void uwc_function_boundaries(struct uwc_binary *binary, uwc_boundaries *boundaries);

#define UWC_MAX_RESTORED_SEGMENTS 16

/* The executable segments that a missing binary had, by its debug file. Returns how many. */
size_t uwc_code_by_debug_file(const struct uwc_elf *debug,
			      struct uwc_segment code[UWC_MAX_RESTORED_SEGMENTS]);
/* The vaddr that a missing binary had at this offset, by the segments of its debug file. */
bool uwc_vaddr_by_debug_file(const struct uwc_elf *debug, uint64_t file_off, uint64_t *vaddr);
