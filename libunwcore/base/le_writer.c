/* SPDX-License-Identifier: MIT */
/* LEB128 is as in section 7.6 of DWARF 5. */
#include "base/le_writer.h"

#include <endian.h>

#include "base/array.h"
#include "unwcore.h"

void uwc_put_bytes(struct uwc_le_writer *buffer, const void *bytes, size_t size)
{
	if (buffer->error || size == 0)
		return;
	if (size > UINT32_MAX - buffer->size) {
		buffer->error = UNWCORE_E_LIMIT;
	} else if (!UWC_RESERVE(NULL, buffer->bytes, buffer->capacity, buffer->size + size)) {
		buffer->error = UNWCORE_E_NO_MEMORY;
	} else {
		memcpy(buffer->bytes + buffer->size, bytes, size);
		buffer->size += size;
	}
}

void uwc_put(struct uwc_le_writer *buffer, uint64_t value, size_t size)
{
	uint64_t little = htole64(value);

	uwc_put_bytes(buffer, &little, size);
}

void uwc_put_uleb128(struct uwc_le_writer *buffer, uint64_t value)
{
	uint8_t bytes[UWC_MAX_LEB128_BYTES];
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value;
	uwc_put_bytes(buffer, bytes, size);
}

void uwc_put_sleb128(struct uwc_le_writer *buffer, int64_t value)
{
	uint8_t bytes[UWC_MAX_LEB128_BYTES];
	size_t size = 0;

	for (; value < -0x40 || value >= 0x40; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value & 0x7f;
	uwc_put_bytes(buffer, bytes, size);
}
