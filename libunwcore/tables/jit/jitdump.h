/* SPDX-License-Identifier: MIT */
/* jitdump.c finds the records of a jitdump, and jitdump_records.c reads what they say. */
#pragma once

#include "base/bytes.h"
#include "tables/jit/file.h"

enum uwc_jitdump_kind {
	UWC_JITDUMP_LOAD = 0,
	UWC_JITDUMP_MOVE = 1,
	UWC_JITDUMP_LINES = 2,
	UWC_JITDUMP_CLOSE = 3,
	UWC_JITDUMP_UNWIND = 4
};

/* The fields of a load record, without its code. */
struct uwc_jitdump_load {
	uint32_t pid;
	uint64_t addr;
	uint64_t size;
	uint64_t index;
	const char *name; /* not terminated if it reaches the end of the cursor */
	size_t name_length;
};

struct uwc_jitdump_load uwc_jitdump_take_load(struct uwc_cursor *record);
/* Adds a record, given without its header. UNWCORE_E_DAMAGED if its fields do not fit into it. */
int uwc_jitdump_add_record(struct uwc_jit_file *file, uint32_t kind, uint64_t time,
			   struct uwc_cursor record);
