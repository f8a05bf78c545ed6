/* SPDX-License-Identifier: MIT */
/* What debug information says of an address, whether it is DWARF or Go's own table. */
#pragma once

#include "base/array.h"

struct uwc_source_frame {
	const char *name;	  /* each may be unknown: NULL or 0 */
	const char *linkage_name; /* if `name` is its demangled form */
	const char *file;
	uint32_t line;
	/* The source has no such call: the compiler made it up, and then inlined it. */
	bool is_artificial;
};

/* Pointers last until the next look-up. */
struct uwc_source_frames {
	/* The subprogram, then the functions that are inlined into it, outermost first. */
	const struct uwc_source_frame *frames;
	size_t count;
	uint64_t start; /* of the subprogram's code around the address */
};

/* The vaddrs at which an answer may differ from that for the byte before, in any order. */
typedef UWC_ARRAY(uint64_t) uwc_boundaries;
