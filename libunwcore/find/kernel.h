/* SPDX-License-Identifier: MIT */
/* The search for the files of the kernel and its modules. */
#pragma once

#include "find/find.h"

/* Whether a KERNEL module is the kernel itself, and not code that it has loaded. */
bool uwc_is_kernel_proper(const struct unwcore_module_id *id);
/* The vmlinux or .ko of a KERNEL module, not yet linked. Returns 0 or an enum unwcore_error. */
int uwc_find_kernel_image(struct uwc_finder *finder, const struct unwcore_module_id *id,
			  struct uwc_elf **file, struct uwc_miss *miss);

/* ---- running_kernel.c ---- */

/* The build-id of the running kernel, or of its module of that name. Returns its size, or 0. */
size_t uwc_read_running_id(const struct unwcore_module_id *id,
			   uint8_t build_id[UNWCORE_MAX_BUILD_ID]);
/* By its build-id; or without one, by whether this machine has recorded it since it booted. */
bool uwc_is_running_kernel(const struct unwcore_module_id *id);
/*
 * For a module without a build-id that this machine recorded since it booted: writes the id that it
 * has now, of at most UNWCORE_MAX_BUILD_ID bytes. Returns its size, or 0.
 */
size_t uwc_running_build_id(const struct uwc_finder *finder, const struct unwcore_module_id *id,
			    uint8_t *build_id);

/* ---- kallsyms.c ---- */

/* Whether the user has named a kallsyms or a vmlinux, now or when making the pack. */
bool uwc_has_named_kernel(const struct uwc_finder *finder);
/* Whether a kallsyms is found without the caller's naming it, and shows its addresses. */
bool uwc_has_own_kallsyms(struct uwc_finder *finder, const struct unwcore_module_id *id);
