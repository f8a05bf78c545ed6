/* SPDX-License-Identifier: MIT */
/* The symbols that a recording holds for one module, as simpleperf's do. */
#pragma once

#include <stdint.h>

struct uwc_recorded_symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name_at; /* an offset from the end of the symbols */
};

/* One block of bytes with no pointers, since the store copies and compares it. */
struct uwc_recorded_table {
	/* Add it to a file offset, or to an address in the kernel, for an address of the table. */
	uint64_t bias;
	uint64_t count;
	struct uwc_recorded_symbol symbols[]; /* by start. Their terminated names follow. */
};
