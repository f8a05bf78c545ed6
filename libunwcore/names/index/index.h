/* SPDX-License-Identifier: MIT */
/* Naming with the help of the name indexes in the cache on disk. */
#pragma once

#include "names/description.h"

/* The indexes of one binary, and where its files stand among them. */
struct uwc_indexes;

/* Opens them on first use. NULL if none is of use, or if memory runs out. */
struct uwc_indexes *uwc_indexes_of(struct uwc_binary *binary);
/* Does uwc_describe(), from the indexes or the files. Pointers last until the next call. */
struct uwc_description uwc_indexes_describe(struct uwc_indexes *indexes, uint64_t vaddr,
					    uint32_t flags);
/* These do uwc_mode_mask() and uwc_binary_vaddr() as they were done when the files were there. */
uint8_t uwc_indexes_mode_mask(const struct uwc_indexes *indexes);
bool uwc_indexes_vaddr(const struct uwc_indexes *indexes, uint64_t file_off, uint64_t *vaddr);
/* The segments that the binary had. Returns how many. */
size_t uwc_indexes_segments(const struct uwc_indexes *indexes, const struct uwc_segment **segments);
