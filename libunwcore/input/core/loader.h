/* SPDX-License-Identifier: MIT */
/*
 * The files of a core that has no NT_FILE note. The kernel drops that note when it is too large,
 * and qemu-user writes none.
 */
#pragma once

#include "input/core/program.h"

/* The dynamic loader's list is followed for so many libraries. */
#define UWC_MAX_LOADED_OBJECTS (1 << 16)

/*
 * Adds the executable mappings of the program, of the libraries in the loader's list, and of any
 * other image, in no order. Their paths are interned. Returns 0 or UNWCORE_E_NO_MEMORY.
 */
int uwc_core_list_loaded_files(const struct uwc_core_contents *core, struct uwc_dsos *dsos,
			       uwc_core_mappings *mappings);
/* A path for an unknown file, which only a build-id can then find. NULL if out of memory. */
const char *uwc_core_unknown_path(struct uwc_dsos *dsos, uint64_t addr);
