/* SPDX-License-Identifier: MIT */
/* A map from the hash of a string to its one copy. */
#include "base/interner.h"

#include <stdlib.h>

struct wanted_string {
	const void *bytes;
	size_t size;
};

static bool is_wanted(const void *value, const void *context)
{
	const struct uwc_interned *string = value;
	const struct wanted_string *wanted = context;

	return string->size == wanted->size &&
	       (!wanted->size || !memcmp(string->bytes, wanted->bytes, wanted->size));
}

uint32_t uwc_intern(struct uwc_interner *interner, const void *bytes, size_t size)
{
	return uwc_intern_hashed(interner, bytes, size, uwc_hash(bytes, size));
}

uint32_t uwc_intern_hashed(struct uwc_interner *interner, const void *bytes, size_t size,
			   uint64_t hash)
{
	struct uwc_interned *string = uwc_map_find(&interner->by_hash, hash, is_wanted,
						   &(struct wanted_string){ bytes, size });

	if (string)
		return string->number;
	string = uwc_arena_alloc(&interner->arena, sizeof(*string) + size + 1);
	if (!string || interner->strings.count == UWC_NOT_INTERNED ||
	    !UWC_ARRAY_RESERVE(NULL, interner->strings, 1) ||
	    !uwc_map_add(&interner->by_hash, hash, string)) {
		interner->out_of_memory = true;
		return UWC_NOT_INTERNED;
	}
	*string = (struct uwc_interned){ (uint32_t)interner->strings.count, (uint32_t)size };
	if (size)
		memcpy(string->bytes, bytes, size);
	string->bytes[size] = '\0';
	interner->strings.items[interner->strings.count++] = string;
	return string->number;
}

void uwc_interner_free(struct uwc_interner *interner)
{
	free(interner->strings.items);
	uwc_map_clear(&interner->by_hash, NULL);
	uwc_arena_clear(&interner->arena);
	*interner = (struct uwc_interner){ 0 };
}
