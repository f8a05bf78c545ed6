/* SPDX-License-Identifier: MIT */
/* The result of unwcore_symbolize() while it is being filled, one frame after another. */
#pragma once

#include "base/arena.h"
#include "unwcore.h"

struct uwc_name_span {
	size_t first;
	size_t count;
};

struct unwcore_names {
	struct uwc_arena strings;
	struct unwcore_name *names;
	size_t name_count;
	size_t name_capacity;
	size_t frame_count;
	struct uwc_name_span spans[]; /* one for each frame */
};

unwcore_names *uwc_names_new(size_t frame_count);
/*
 * Gives a frame its next name, with copies of the strings. Times of 0 mean for ever. One frame's
 * names must be added together. Returns 0 or UNWCORE_E_NO_MEMORY.
 */
int uwc_names_add(unwcore_names *names, size_t frame, struct unwcore_name name);
/* The same for a symbol that is still mangled, unless `naming_flags` want it so. */
int uwc_names_add_mangled(unwcore_names *names, size_t frame, struct unwcore_name name,
			  uint32_t naming_flags);
