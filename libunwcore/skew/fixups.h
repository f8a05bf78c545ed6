/* SPDX-License-Identifier: MIT */
/* One worker's cache of what instructions do to their frames. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "unwind/walk.h"

/* A zeroed cache is empty. */
struct uwc_fixups {
	struct uwc_map stretches;
	struct uwc_arena arena;
	struct uwc_stretch *recent;
	/* In the order of decoding, which is mostly that of later use. */
	struct uwc_fixup *items;
	size_t count;
	size_t capacity;
};

void uwc_fixups_clear(struct uwc_fixups *cache);
size_t uwc_fixups_bytes(const struct uwc_fixups *cache);
/* What the instruction at `vaddr` in the module of `in` does. False if it cannot be decoded. */
bool uwc_fixups_get(struct uwc_fixups *cache, struct uwc_code *code, const struct uwc_place *in,
		    uint64_t vaddr, struct uwc_fixup *fixup);
