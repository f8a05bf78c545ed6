/* SPDX-License-Identifier: MIT */
/* The identity under which a binary's entries are filed. */
#include <xxhash.h>

#include "elf/build_id.h"
#include "tables/cache/entry.h"

#define HASH_CHUNK_BYTES 16384

int uwc_cache_hash_file(const struct uwc_elf *file, struct uwc_cache_key *key)
{
	XXH3_state_t *state = XXH3_createState();
	uint8_t chunk[HASH_CHUNK_BYTES];
	XXH128_canonical_t hash;
	size_t count;

	if (!state)
		return UNWCORE_E_NO_MEMORY;
	XXH3_128bits_reset(state);
	for (uint64_t at = 0;
	     (count = uwc_elf_read(file, at, chunk, sizeof(chunk))) && !uwc_must_stop();
	     at += count)
		XXH3_128bits_update(state, chunk, count);
	XXH128_canonicalFromHash(&hash, XXH3_128bits_digest(state));
	XXH3_freeState(state);
	memcpy(key->id, &hash, sizeof(hash));
	key->id_size = sizeof(hash);
	key->id_is_hash = true;
	return count ? UNWCORE_E_NO_MEMORY : 0;
}

struct uwc_cache_key uwc_cache_key_of(const struct uwc_binary *binary)
{
	const struct unwcore_module_id *id = binary->id;
	const struct uwc_elf *file = binary->file;
	struct uwc_cache_key key = { .id_size = file ? file->build_id_size : id->build_id_size };

	if (key.id_size)
		memcpy(key.id, file ? file->build_id : id->build_id, key.id_size);
	return key;
}

bool uwc_cache_has_same_id(const struct uwc_cache_key *stored, const struct uwc_cache_key *wanted)
{
	return stored->id_is_hash == wanted->id_is_hash &&
	       uwc_is_same_id(stored->id, stored->id_size, wanted->id, wanted->id_size);
}
