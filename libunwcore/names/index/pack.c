/* SPDX-License-Identifier: MIT */
/* LZ77 in its plainest form: literal bytes, then a copy, and so on. */
#include "names/index/pack.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/map.h"

/* A shorter copy saves a byte or two, and takes as long to unpack as a long one. */
#define LEAST_COPY 8
#define HASH_BITS 12
#define MAX_TRIES 16

/* Chains of the places at which the same LEAST_COPY bytes may begin. Each is stored plus 1. */
struct places {
	uint32_t last[1 << HASH_BITS];
	uint32_t earlier[];
};

struct copy {
	size_t length;
	size_t distance;
};

static void note_place(struct places *places, const uint8_t *plain, size_t at)
{
	uint32_t *last = &places->last[uwc_mix(uwc_le64(plain + at)) >> (64 - HASH_BITS)];

	places->earlier[at] = *last;
	*last = at + 1;
}

/* `at` must have been noted. A copy ends before its own place. */
static struct copy longest_copy(const struct places *places, const uint8_t *plain, size_t size,
				size_t at)
{
	struct copy best = { 0 };
	uint32_t place = places->earlier[at];

	for (unsigned tries = 0; place && tries < MAX_TRIES; tries++) {
		size_t from = place - 1, limit = UWC_MIN(size - at, at - from), length = 0;

		while (length < limit && plain[from + length] == plain[at + length])
			length++;
		if (length > best.length)
			best = (struct copy){ length, at - from };
		place = places->earlier[from];
	}
	return best;
}

static void put_literals(struct uwc_cache_buffer *packed, const uint8_t *bytes, size_t size)
{
	uwc_put_uleb128(packed, size);
	uwc_put_bytes(packed, bytes, size);
}

void uwc_pack(struct uwc_cache_buffer *packed, const uint8_t *plain, size_t size)
{
	struct places *places = calloc(1, sizeof(*places) + size * sizeof(places->earlier[0]));
	size_t written = 0;

	if (!places) {
		packed->error = UNWCORE_E_NO_MEMORY;
		return;
	}
	for (size_t at = 0; at + LEAST_COPY <= size; at++) {
		note_place(places, plain, at);
		if (at < written)
			continue;

		struct copy copy = longest_copy(places, plain, size, at);

		if (copy.length >= LEAST_COPY) {
			put_literals(packed, plain + written, at - written);
			uwc_put_uleb128(packed, copy.length);
			uwc_put_uleb128(packed, copy.distance);
			written = at + copy.length;
		}
	}
	put_literals(packed, plain + written, size - written);
	free(places);
}

bool uwc_unpack(struct uwc_cursor packed, uint8_t *plain, size_t size)
{
	for (size_t at = 0;;) {
		uint64_t length = uwc_take_short_leb128(&packed, false);
		const uint8_t *literals = uwc_take(&packed, length);

		if (packed.failed || length > size - at)
			return false;
		memcpy(plain + at, literals, length);
		at += length;
		if (!packed.left)
			return at == size;
		length = uwc_take_short_leb128(&packed, false);

		uint64_t distance = uwc_take_short_leb128(&packed, false);

		if (distance > at || length > distance || length > size - at)
			return false;
		memcpy(plain + at, plain + at - distance, length);
		at += length;
	}
}
