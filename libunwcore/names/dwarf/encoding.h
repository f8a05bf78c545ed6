/* SPDX-License-Identifier: MIT */
/* How DWARF writes numbers, strings and tables. Only little-endian files are read. */
#pragma once

#include "base/bytes.h"

static inline void uwc_cursor_fail(struct uwc_cursor *cursor)
{
	cursor->left = 0;
	cursor->failed = true;
}

/* A number of `size` bytes, of which the low 8 count. */
static inline uint64_t uwc_take_sized(struct uwc_cursor *cursor, size_t size)
{
	if (size == 8)
		return uwc_take_u64(cursor);
	if (size == 4)
		return uwc_take_u32(cursor);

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

/* NULL if it has no end. */
static inline const char *uwc_take_string(struct uwc_cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;

	return (const char *)uwc_take(cursor, length + 1);
}

/* One of the numbers that begin at the cursor. False if there are not so many. */
static inline bool uwc_table_item(struct uwc_cursor table, uint64_t index, size_t size,
				  uint64_t *item)
{
	uwc_take(&table, index <= UINT32_MAX ? index * size : UINT64_MAX);
	*item = uwc_take_sized(&table, size);
	return !table.failed;
}
