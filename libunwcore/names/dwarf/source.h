/* SPDX-License-Identifier: MIT */
/* What a binary's DWARF says of an address. */
#pragma once

#include "binary/binary.h"
#include "names/source.h"

/*
 * `flags` are enum unwcore_naming_flags. The subprogram is named only if `name_subprogram`. Missing
 * or corrupt DWARF gives no frames.
 */
struct uwc_source_frames uwc_dwarf_source(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags,
					  bool name_subprogram);
/*
 * The symbol that goes with those frames. That is `symbol`, unless it belongs to a twin with which
 * the subprogram was folded.
 */
const char *uwc_dwarf_own_symbol(struct uwc_binary *binary, uint64_t vaddr, const char *symbol);
/* Adds every vaddr at which that answer can change. This reads all of the DWARF. */
void uwc_dwarf_boundaries(struct uwc_binary *binary, uwc_boundaries *boundaries);
/* Whether there is DWARF, and no part that has been read so far was missing or damaged. */
bool uwc_dwarf_is_whole(struct uwc_binary *binary);
