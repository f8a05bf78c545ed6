/* SPDX-License-Identifier: MIT */
/* Public structs from callers that were built against an older or a newer header. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/*
 * Copies the caller's struct, which begins with its size, into ours; what it lacks is zero, and
 * NULL is all defaults. Returns 0 or an enum unwcore_error.
 */
int uwc_sized_in(void *ours, size_t our_size, const void *theirs);
/* Copies ours into the caller's, keeping its size and zeroing what we lack. */
int uwc_sized_out(void *theirs, const void *ours, size_t our_size);
/* The same where `ours` has its size set, and quicker in the usual case that the sizes agree. */
static inline int uwc_sized_copy(void *theirs, const void *ours, size_t our_size)
{
	if (!theirs || memcmp(theirs, ours, sizeof(uint32_t)) != 0)
		return uwc_sized_out(theirs, ours, our_size);
	memcpy(theirs, ours, our_size);
	return 0;
}

/* Copies an array element between two strides, zeroing the rest. */
void uwc_restride(void *to, size_t to_size, const void *from, size_t from_size);
