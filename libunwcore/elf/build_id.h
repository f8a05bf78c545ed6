/* SPDX-License-Identifier: MIT */
/* Build-ids: reading one from notes, comparing two, and writing one in hex. */
#pragma once

#include "base/bytes.h"
#include "elf/file.h"

#define UWC_HEX_ID_SIZE (2 * UNWCORE_MAX_BUILD_ID + 1)

/*
 * Copies at most `capacity` bytes of the first NT_GNU_BUILD_ID among the notes, and returns how
 * many; 0 if there is none. `alignment` is that of their section or segment.
 */
size_t uwc_build_id_in_notes(struct uwc_cursor notes, uint64_t alignment, uint8_t *id,
			     size_t capacity);
/* Sets the file's `build_id`, if it has one. */
void uwc_elf_read_build_id(struct uwc_elf *file);

/* Whether `recorded` is the id `own`, as it is or in perf's form. An empty id matches none. */
bool uwc_is_same_id(const uint8_t *own, size_t own_size, const uint8_t *recorded, size_t size);
/* The size of an id before perf padded it with zeros. */
size_t uwc_unpadded_id_size(const uint8_t *id, size_t size);
void uwc_hex_id(const uint8_t *id, size_t size, char hex[UWC_HEX_ID_SIZE]);
