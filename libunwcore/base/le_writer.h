/* SPDX-License-Identifier: MIT */
/* Writing little-endian numbers and bytes to memory, for a cursor of base/bytes.h to read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UWC_MAX_LEB128_BYTES 10

/* A zeroed buffer is empty. A failed write is remembered, so that a writer may check once. */
struct uwc_le_writer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
	uint32_t count; /* of its items, for a writer that counts them */
	int error;	/* UNWCORE_E_LIMIT from 4 GiB on, or UNWCORE_E_NO_MEMORY */
};

void uwc_put_bytes(struct uwc_le_writer *buffer, const void *bytes, size_t size);
/* The low `size` bytes of a value. */
void uwc_put(struct uwc_le_writer *buffer, uint64_t value, size_t size);
void uwc_put_uleb128(struct uwc_le_writer *buffer, uint64_t value);
void uwc_put_sleb128(struct uwc_le_writer *buffer, int64_t value);
