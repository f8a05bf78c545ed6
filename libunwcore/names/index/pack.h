/* SPDX-License-Identifier: MIT */
/*
 * Packing the names of an index, by replacing text with references to earlier copies of it. The
 * names of a C++ program shrink to a sixth. No compression library promises the same bytes from
 * each of its versions, and an index has to be the same from any host.
 */
#pragma once

#include "base/bytes.h"
#include "tables/cache/buffer.h"

void uwc_pack(struct uwc_cache_buffer *packed, const uint8_t *plain, size_t size);
/* False unless the cursor's bytes give exactly `size` bytes. */
bool uwc_unpack(struct uwc_cursor packed, uint8_t *plain, size_t size);

/* uwc_take_leb128(), with a short cut for numbers below 2^63, since a look-up reads dozens. */
static inline uint64_t uwc_take_short_leb128(struct uwc_cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (size_t size = 1; size <= cursor->left && size < UWC_MAX_LEB128_BYTES; size++) {
		uint8_t byte = cursor->at[size - 1];

		value |= (uint64_t)(byte & 0x7f) << 7 * (size - 1);
		if (byte < 0x80) {
			cursor->at += size;
			cursor->left -= size;
			return is_signed ? (uint64_t)uwc_sign_extend(value, 7 * size) : value;
		}
	}
	return uwc_take_leb128(cursor, is_signed);
}
