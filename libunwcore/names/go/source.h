/* SPDX-License-Identifier: MIT */
/* What a Go binary's own function table says of an address. Stripping leaves that table. */
#pragma once

#include "binary/binary.h"
#include "names/source.h"

/*
 * `flags` are enum unwcore_naming_flags. The function is always named. There are no frames if the
 * binary is not Go, if `vaddr` is in no function of the table, or if that is unreadable, of which
 * the log is warned once.
 */
struct uwc_source_frames uwc_go_source(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags);
/* Adds every vaddr at which that answer can change. */
void uwc_go_boundaries(struct uwc_binary *binary, uwc_boundaries *boundaries);
