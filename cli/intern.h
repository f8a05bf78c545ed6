/* SPDX-License-Identifier: MIT */
/* Numbers distinct byte strings from 0, in the order in which they are first seen. */
#pragma once

#include "cli/util.h"

struct interned {
	const char *bytes; /* aligned to 8 and followed by a NUL; they never move */
	uint32_t size;
	uint32_t hash;
};

/* Starts zeroed. */
struct interner {
	struct interned *items;
	size_t count;
	size_t capacity;
	struct intern_slot {
		uint32_t hash;
		uint32_t item; /* its number plus one */
	} * slots;
	size_t slot_count;
	struct arena arena;
};

/* The string is new if the result equals the count before the call. */
uint32_t intern(struct interner *interner, const void *bytes, size_t size);
/* The same in steps, so that the cache misses of several strings overlap. */
uint32_t intern_hash(const void *bytes, size_t size);
void intern_fetch(const struct interner *interner, uint32_t hash);
uint32_t intern_hashed(struct interner *interner, const void *bytes, size_t size, uint32_t hash);
void interner_free(struct interner *interner);
