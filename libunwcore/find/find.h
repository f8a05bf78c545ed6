/* SPDX-License-Identifier: MIT */
/* The search for a module's files. Any number of threads may search at once. */
#pragma once

#include "elf/file.h"
#include "find/debuginfod.h"

/* What the searches of one store share. */
struct uwc_finder {
	const struct unwcore_store_options *options;
	struct uwc_debuginfod debuginfod;
};

/*
 * The binary of a FILE or VDSO module, from the caller's callback or the built-in search. Returns
 * 0, or an enum unwcore_error that `problem` (UNWCORE_MAX_MESSAGE bytes) explains.
 */
int uwc_find_binary(struct uwc_finder *finder, const struct unwcore_module_id *id,
		    struct uwc_elf **file, char *problem);
/* The separate debug file of a module. `binary` is NULL if that is missing. */
int uwc_find_debug(struct uwc_finder *finder, const struct unwcore_module_id *id,
		   const struct uwc_elf *binary, struct uwc_elf **file);
/*
 * The size of the debug file on disk, or 0. No server or callback is asked. False if out of memory.
 */
bool uwc_find_debug_size(struct uwc_finder *finder, const struct unwcore_module_id *id,
			 const struct uwc_elf *binary, uint64_t *size);
/* The dwz file that the .gnu_debugaltlink of `debug` names. */
int uwc_find_alt(struct uwc_finder *finder, const struct uwc_elf *debug, struct uwc_elf **file);

/* These two return a descriptor, UNWCORE_E_NOT_FOUND or UNWCORE_E_NO_MEMORY. */

/* A recorded path that is no ELF file, such as a perf map. */
int uwc_find_recorded(struct uwc_finder *finder, const char *path);
/* A kallsyms that belongs to this KERNEL module's build. */
int uwc_find_kallsyms(struct uwc_finder *finder, const struct unwcore_module_id *id);
