/* SPDX-License-Identifier: MIT */
/* Instructions are found by their stretch of code, so that neighbours share one lookup. */
#include "skew/fixups.h"

#include <stdlib.h>

#define STRETCH_BYTES 64

struct uwc_stretch {
	unwcore_module *module;
	uint64_t start;
	uint16_t numbers[STRETCH_BYTES]; /* the index of an address's fixup plus one, or 0 */
};

void uwc_fixups_clear(struct uwc_fixups *cache)
{
	uwc_map_clear(&cache->stretches, NULL);
	uwc_arena_clear(&cache->arena);
	free(cache->items);
	*cache = (struct uwc_fixups){ 0 };
}

size_t uwc_fixups_bytes(const struct uwc_fixups *cache)
{
	return uwc_map_bytes(&cache->stretches) + cache->arena.bytes +
	       cache->capacity * sizeof(cache->items[0]);
}

static bool is_of_module(const void *stretch, const void *module)
{
	return ((const struct uwc_stretch *)stretch)->module == module;
}

/* NULL if out of memory. */
static struct uwc_stretch *stretch_at(struct uwc_fixups *cache, unwcore_module *module,
				      uint64_t start)
{
	struct uwc_stretch *stretch = cache->recent;

	if (stretch && stretch->start == start && stretch->module == module)
		return stretch;
	stretch = uwc_map_find(&cache->stretches, start, is_of_module, module);
	if (!stretch) {
		stretch = uwc_arena_alloc(&cache->arena, sizeof(*stretch));
		if (!stretch || !uwc_map_add(&cache->stretches, start, stretch))
			return NULL;
		*stretch = (struct uwc_stretch){ .module = module, .start = start };
	}
	return cache->recent = stretch;
}

static void decode(struct uwc_code *code, const struct uwc_place *in, uint64_t vaddr,
		   struct uwc_fixup *fixup)
{
	struct uwc_place place = { .arch = in->arch, .module = in->module, .vaddr = vaddr };
	struct uwc_insn insn;

	if (uwc_code_decode(code, &place, &insn))
		in->arch->fixup(&insn, fixup);
	else
		*fixup = (struct uwc_fixup){ 0 };
}

bool uwc_fixups_get(struct uwc_fixups *cache, struct uwc_code *code, const struct uwc_place *in,
		    uint64_t vaddr, struct uwc_fixup *fixup)
{
	size_t offset = vaddr % STRETCH_BYTES;
	struct uwc_stretch *stretch;

	if (cache->count == UINT16_MAX)
		uwc_fixups_clear(cache);
	stretch = stretch_at(cache, in->module, vaddr - offset);
	if (stretch && stretch->numbers[offset]) {
		*fixup = cache->items[stretch->numbers[offset] - 1];
		return fixup->length;
	}
	decode(code, in, vaddr, fixup);
	if (stretch && UWC_RESERVE(cache->items, cache->capacity, cache->count + 1)) {
		cache->items[cache->count++] = *fixup;
		stretch->numbers[offset] = cache->count;
	}
	return fixup->length;
}
