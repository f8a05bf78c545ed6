/* SPDX-License-Identifier: MIT */
/* An index of a binary's calls, jumps and other references to code, by target. */
#pragma once

#include "binary/binary.h"

/* Code is indexed in chunks of this size, which count from the start of the text. */
#define UWC_REFERENCE_CHUNK_BYTES (32 << 10)

struct uwc_reference_query {
	uint64_t target;
	enum uwc_reference_kind kind;
	struct uwc_range within; /* the chunks that it touches are searched */
};

/* The range that holds the code. It is empty where the CPU's code cannot be indexed. */
struct uwc_range uwc_binary_text(struct uwc_binary *binary);
/* Fills at most `capacity` vaddrs of such instructions, in ascending order. Returns how many. */
size_t uwc_binary_references(struct uwc_binary *binary, const struct uwc_reference_query *query,
			     uint64_t *vaddrs, size_t capacity);
