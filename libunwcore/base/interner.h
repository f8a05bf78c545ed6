/* SPDX-License-Identifier: MIT */
/* Numbers distinct byte strings from 0, in the order in which they are first seen. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

#define UWC_NOT_INTERNED UINT32_MAX

/* It never moves. */
struct uwc_interned {
	uint32_t number;
	uint32_t size;
	char bytes[]; /* aligned to 8 and followed by a NUL */
};

/* A zeroed interner is empty. */
struct uwc_interner {
	UWC_ARRAY(struct uwc_interned *) strings; /* by number */
	struct uwc_map by_hash;
	struct uwc_arena arena;
	bool out_of_memory;
};

/*
 * Returns the string's number, which for a new string equals the count before the call. If out of
 * memory, it sets that flag and returns UWC_NOT_INTERNED.
 */
uint32_t uwc_intern(struct uwc_interner *interner, const void *bytes, size_t size);
/* The same, given the uwc_hash() of the bytes. */
uint32_t uwc_intern_hashed(struct uwc_interner *interner, const void *bytes, size_t size,
			   uint64_t hash);
void uwc_interner_free(struct uwc_interner *interner);
