/* SPDX-License-Identifier: MIT */
/* simpleperf's list of the files that its samples hit, with the symbols that they hit in each. */
#pragma once

#include "base/array.h"
#include "input/perfdata/header.h"

enum uwc_listed_type {
	UWC_LISTED_KERNEL,
	UWC_LISTED_KERNEL_MODULE,
	UWC_LISTED_ELF,
	UWC_LISTED_DEX,	      /* its symbols are at file offsets */
	UWC_LISTED_SYMBOL_MAP /* its symbols are at addresses in the process */
};

#define UWC_UNKNOWN_OFFSET UINT64_MAX

/* The strings are in the feature, and have no terminators. */
struct uwc_listed_symbol {
	uint64_t start;
	uint64_t size;
	struct uwc_cursor name;
};

struct uwc_listed_file {
	struct uwc_cursor path;
	uint64_t type;	      /* enum uwc_listed_type */
	uint64_t code_vaddr;  /* the lowest */
	uint64_t code_offset; /* of that in the file, or in a kernel module's memory; or unknown */
	UWC_ARRAY(struct uwc_listed_symbol) symbols;
};

/*
 * Takes the next file off the bytes of either form of the feature. `file` is zeroed at first, and
 * its symbols are freed at last. Returns 1, 0 at the end, UNWCORE_E_DAMAGED or UNWCORE_E_NO_MEMORY.
 */
int uwc_file_list_next(struct uwc_cursor *list, uint32_t feature_id, struct uwc_listed_file *file);
