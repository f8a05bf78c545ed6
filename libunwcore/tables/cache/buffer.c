/* SPDX-License-Identifier: MIT */
/* Numbers and records that rule entries and name indexes write alike. */
#include "tables/cache/buffer.h"

#include <endian.h>

#include "base/array.h"
#include "tables/cache/entry.h"

void uwc_put_bytes(struct uwc_cache_buffer *buffer, const void *bytes, size_t size)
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

void uwc_put(struct uwc_cache_buffer *buffer, uint64_t value, size_t size)
{
	uint64_t little = htole64(value);

	uwc_put_bytes(buffer, &little, size);
}

void uwc_put_uleb128(struct uwc_cache_buffer *buffer, uint64_t value)
{
	uint8_t bytes[UWC_MAX_LEB128_BYTES];
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value;
	uwc_put_bytes(buffer, bytes, size);
}

void uwc_put_sleb128(struct uwc_cache_buffer *buffer, int64_t value)
{
	uint8_t bytes[UWC_MAX_LEB128_BYTES];
	size_t size = 0;

	for (; value < -0x40 || value >= 0x40; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value & 0x7f;
	uwc_put_bytes(buffer, bytes, size);
}

void uwc_put_segment(struct uwc_cache_buffer *buffer, const struct uwc_segment *segment)
{
	uwc_put(buffer, segment->vaddr, 8);
	uwc_put(buffer, segment->file_off, 8);
	uwc_put(buffer, segment->file_size, 8);
	uwc_put(buffer, (segment->executable ? PF_X : 0) | (segment->writable ? PF_W : 0), 4);
	uwc_put(buffer, 0, 4);
}

uint64_t uwc_seal_envelope(struct uwc_cache_buffer *buffer)
{
	if (buffer->error)
		return 0;

	uint64_t checksum = uwc_cache_checksum(buffer->bytes, buffer->size);
	uint64_t little = htole64(checksum);

	memcpy(buffer->bytes + UWC_CACHE_CHECKSUM_AT, &little, sizeof(little));
	return checksum;
}
