/* SPDX-License-Identifier: MIT */
/* The bytes of a cache entry, which unwcore-cache(5) defines. */
#pragma once

#include "base/le_writer.h"
#include "tables/table.h"

#define UWC_CACHE_MAGIC "UNWRULES"
#define UWC_CACHE_VERSION 1
/* Raise it when the same section would now compile to other rules. */
#define UWC_CACHE_REVISION 5

#define UWC_CACHE_MAX_ENTRY_BYTES (1 << 30)
#define UWC_CACHE_MAX_SEGMENTS 256
#define UWC_CACHE_NO_RULE UINT32_MAX
/* Beside the index of a function's first row. */
#define UWC_CACHE_HAS_EPILOGUE (UINT32_C(1) << 31)

enum uwc_cache_sizes {
	UWC_CACHE_CHECKSUM_AT = 24,
	UWC_CACHE_ENVELOPE_BYTES = 32,
	UWC_CACHE_HEADER_BYTES = 144,
	UWC_CACHE_SEGMENT_BYTES = 32,
	UWC_CACHE_FUNCTION_BYTES = 16,
	UWC_CACHE_ROW_BYTES = 8,
	UWC_CACHE_RULE_BYTES = 24,
	UWC_CACHE_SLOT_BYTES = 8
};

/* The arrays after the header, in their order. */
enum uwc_cache_array {
	UWC_CACHE_SEGMENTS,
	UWC_CACHE_FUNCTIONS,
	UWC_CACHE_ROWS,
	UWC_CACHE_RULES,
	UWC_CACHE_SLOTS,
	UWC_CACHE_ARRAY_COUNT
};

/* Which table, or which name index, of which build. */
struct uwc_cache_key {
	uint8_t id[UNWCORE_MAX_BUILD_ID];
	uint8_t id_size;
	bool id_is_hash; /* of the whole file, which has no build-id */
	uint8_t kind;	 /* enum uwc_table_kind */
	bool is_index;
	uint64_t source_hash;
};

/* The file's own build-id, or else the recorded one; its size may be 0. */
struct uwc_cache_key uwc_cache_key_of(const struct uwc_binary *binary);
/* Gives a key the id of a file that has no build-id. Returns 0 or an enum unwcore_error. */
int uwc_cache_hash_file(const struct uwc_elf *file, struct uwc_cache_key *key);
bool uwc_cache_has_same_id(const struct uwc_cache_key *stored, const struct uwc_cache_key *wanted);

/* A checked entry. It points into the bytes that it was decoded from. */
struct uwc_cache_entry {
	uint8_t *bytes;
	size_t size;
	uint32_t version;
	uint32_t revision;
	struct uwc_cache_key key;
	const struct uwc_arch *arch;
	uint64_t entry_point;
	uint32_t counts[UWC_CACHE_ARRAY_COUNT];
	const uint8_t *arrays[UWC_CACHE_ARRAY_COUNT];
};

uint64_t uwc_cache_checksum(const uint8_t *bytes, size_t size);
/* Checks everything, so that no later use has to. Returns 0 or an enum unwcore_error. */
int uwc_cache_decode(uint8_t *bytes, size_t size, struct uwc_cache_entry *decoded);
const char *uwc_cache_section(const struct uwc_cache_entry *decoded);
struct uwc_segment uwc_cache_segment_at(const uint8_t *bytes);
struct uwc_segment uwc_cache_segment(const struct uwc_cache_entry *decoded, size_t index);
/* Takes over the entry's malloc'd bytes in any case. NULL if out of memory. */
struct uwc_table *uwc_cache_table(struct uwc_account *account,
				  const struct uwc_cache_entry *decoded);

/* A name index has segments and an envelope of the same form. */
void uwc_put_segment(struct uwc_le_writer *buffer, const struct uwc_segment *segment);
/* Fills in the checksum of an envelope, for all that the buffer holds. Returns it. */
uint64_t uwc_seal_envelope(struct uwc_le_writer *buffer);
/* Compiles all of a table. Returns 0 or an enum unwcore_error. Free decoded->bytes in any case. */
int uwc_cache_encode(const struct uwc_binary *binary, const struct uwc_cache_key *key,
		     struct uwc_table *table, struct uwc_cache_entry *decoded);
