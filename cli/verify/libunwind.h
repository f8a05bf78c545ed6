/* SPDX-License-Identifier: MIT */
/* Unwinds samples with libunwind's remote API, as a second opinion. */
#pragma once

#include <stdbool.h>

#include "unwcore.h"

/* It has one user at a time, and must be freed before the store of the spaces that it has seen. */
struct libunwind;

enum libunwind_end {
	LIBUNWIND_ROOT,		/* by libunwind's own account */
	LIBUNWIND_OUTSIDE_DUMP, /* it asked for memory that is in neither the dump nor a file */
	LIBUNWIND_FAILED,
	LIBUNWIND_FULL,
};

struct libunwind_chain {
	uint64_t *ips; /* the caller's buffer: the user leaf, then return addresses */
	size_t capacity;
	size_t count;
	size_t first_guess; /* the first frame that it found without a table, or SIZE_MAX */
	enum libunwind_end end;
};

/* The one architecture that libunwind serves; UNWCORE_ARCH_UNKNOWN in a build without it. */
uint32_t libunwind_arch(void);
/* Whether the sample is of that architecture, and has registers and a dump. */
bool libunwind_accepts(const struct unwcore_sample *sample);

/* Returns NULL, or why libunwind cannot be had. */
const char *libunwind_load(void);
/* NULL without memory, or without libunwind. */
struct libunwind *libunwind_new(void);
void libunwind_free(struct libunwind *unwinder);
/* The sample must be acceptable. Returns 0 or UNWCORE_E_NO_MEMORY. */
int libunwind_unwind(struct libunwind *unwinder, unwcore_space *space,
		     const struct unwcore_sample *sample, struct libunwind_chain *chain);
