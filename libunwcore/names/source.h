/* SPDX-License-Identifier: MIT */
/* What a locked binary's DWARF says of an address. */
#pragma once

#include "store/module.h"

struct uwc_source_frame {
	const char *name; /* each may be unknown: NULL or 0 */
	const char *file;
	uint32_t line;
};

/* Pointers last until the next call, or until the module is unlocked. */
struct uwc_source {
	/* Inlined functions, innermost first, then their host. */
	const struct uwc_source_frame *frames;
	size_t count;
	uint64_t start; /* of the host's code around the address */
};

/*
 * `flags` are enum unwcore_naming_flags. The host is named only if `name_host`. Missing or corrupt
 * DWARF gives no frames; the only error is UNWCORE_E_NO_MEMORY.
 */
int uwc_source_find(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags, bool name_host,
		    struct uwc_source *source);
