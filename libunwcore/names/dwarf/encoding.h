/* SPDX-License-Identifier: MIT */
/* How DWARF writes addresses, offsets and lengths. Only little-endian files are read. */
#pragma once

#include "base/bytes.h"

/* A number of 1 to 8 bytes. */
static inline uint64_t uwc_take_sized(struct uwc_cursor *cursor, size_t size)
{
	const uint8_t *bytes = uwc_take(cursor, size);
	uint64_t value = 0;

	for (size_t i = size; bytes && i-- > 0;)
		value = value << 8 | bytes[i];
	return value;
}

/* The length of a unit or a table, which also tells whether its offsets have 4 or 8 bytes. */
static inline uint64_t uwc_take_initial_length(struct uwc_cursor *cursor, uint8_t *offset_size)
{
	uint64_t length = uwc_take_u32(cursor);

	*offset_size = length == UINT32_MAX ? 8 : 4;
	return length == UINT32_MAX ? uwc_take_u64(cursor) : length;
}
