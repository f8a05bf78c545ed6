/* SPDX-License-Identifier: MIT */
/* Keeps a process's layers of mappings, and flattens them into a space when a sample needs one. */
#include "input/process/maps.h"

#include <stdlib.h>

#include "input/process/jit.h"
#include "store/space.h"

/* A space with fewer mappings is made anew for each change; a larger one is patched. */
#define MIN_PATCHED_COUNT 128

void uwc_snapshot_ref(struct uwc_snapshot *snapshot)
{
	if (snapshot)
		atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
}

void uwc_snapshot_unref(struct uwc_snapshot *snapshot)
{
	if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1)
		return;
	unwcore_space_unref(snapshot->space);
	free(snapshot);
}

uint64_t uwc_maps_stack_top(struct uwc_maps *maps, uint64_t sp)
{
	if (sp < maps->stack.start || sp >= maps->stack.end) {
		const struct uwc_range_entry *entry =
			uwc_ranges_find(maps->layers[UWC_LAYER_DATA], sp, sp + 1);

		if (!entry)
			return 0;
		maps->stack = *entry;
	}
	return maps->stack.end;
}

static void forget_snapshot(struct uwc_maps *maps)
{
	uwc_snapshot_unref(maps->snapshot);
	maps->snapshot = NULL;
}

void uwc_maps_forget_space(struct uwc_maps *maps)
{
	forget_snapshot(maps);
	unwcore_space_unref(maps->space);
	maps->space = NULL;
	uwc_ranges_unref(maps->changed);
	maps->changed = NULL;
}

void uwc_maps_set_live_pid(struct uwc_maps *maps, int32_t pid)
{
	maps->live_pid = pid;
	if (pid)
		uwc_maps_forget_space(maps);
}

static bool note_change(struct uwc_maps_context *context, struct uwc_maps *maps, uint64_t start,
			uint64_t end)
{
	if (!maps->space || maps->space->count < MIN_PATCHED_COUNT) {
		uwc_maps_forget_space(maps);
		return true;
	}

	const struct uwc_mapping *first = uwc_space_find(maps->space, start);
	const struct uwc_mapping *last = uwc_space_find(maps->space, end - 1);
	struct uwc_range_entry whole = { .start = first ? first->start : start,
					 .end = last ? last->start + last->size : end };

	forget_snapshot(maps);
	return uwc_ranges_put(&maps->changed, whole, &context->random);
}

/* Whether the layer would stay as it is. JIT compilers announce the same memory again and again. */
static bool is_settled(const struct uwc_ranges *layer, struct uwc_range_entry entry, bool put)
{
	const struct uwc_range_entry *old = uwc_ranges_find(layer, entry.start, entry.end);

	if (!put)
		return !old;
	return old && old->dso && old->dso == entry.dso && old->to_offset == entry.to_offset &&
	       old->start <= entry.start && old->end >= entry.end;
}

int uwc_maps_change(struct uwc_maps_context *context, struct uwc_maps *maps,
		    struct uwc_range_entry entry, unsigned clear_layers, unsigned put_layers)
{
	size_t count = 0;

	if (entry.start < maps->stack.end && maps->stack.start < entry.end)
		maps->stack = (struct uwc_range_entry){ 0 };
	for (unsigned i = 0; i < UWC_LAYER_COUNT; i++) {
		struct uwc_ranges **layer = &maps->layers[i];
		bool put = put_layers & UWC_LAYER_BIT(i);

		count += uwc_ranges_count(*layer);
		if ((!put && !(clear_layers & UWC_LAYER_BIT(i))) || is_settled(*layer, entry, put))
			continue;
		if (i != UWC_LAYER_DATA && !note_change(context, maps, entry.start, entry.end))
			return UNWCORE_E_NO_MEMORY;
		if (put ? !uwc_ranges_put(layer, entry, &context->random)
			: !uwc_ranges_erase(layer, entry.start, entry.end, &context->random))
			return UNWCORE_E_NO_MEMORY;
	}
	return count > UWC_MAX_MAPPINGS ? UNWCORE_E_LIMIT : 0;
}

/* May replace *dso with the image that it stands for in this process. */
static int resolve(struct uwc_maps_context *context, const struct uwc_maps *maps,
		   struct uwc_dso **dso)
{
	if ((*dso)->key.kind != UNWCORE_MODULE_JIT)
		return uwc_dsos_resolve(&context->dsos, *dso, maps->live_pid);
	if (maps->jit.inherited && *dso != &maps->jit.own->dso)
		*dso = &maps->jit.inherited->dso;
	return uwc_jit_dso_resolve(context, *dso);
}

/* An entry with no image is a hole. */
static int add_mapping(struct uwc_maps_context *context, const struct uwc_maps *maps,
		       struct uwc_range_entry entry)
{
	int error = entry.dso ? resolve(context, maps, &entry.dso) : 0;
	struct unwcore_mapping mapping = { entry.start, entry.end, entry.start + entry.to_offset,
					   entry.dso ? entry.dso->module : NULL };

	if (error)
		return error;
	return UWC_ARRAY_ADD(NULL, context->mappings, mapping) ? 0 : UNWCORE_E_NO_MEMORY;
}

/* Adds the code that shows in [start, end), from this layer and through its gaps. */
static int flatten(struct uwc_maps_context *context, const struct uwc_maps *maps, unsigned layer,
		   uint64_t start, uint64_t end)
{
	if (start >= end || (layer == UWC_LAYER_DATA && !maps->space))
		return 0;
	/* A patch has to hide what was there. */
	if (layer == UWC_LAYER_DATA)
		return add_mapping(context, maps,
				   (struct uwc_range_entry){ .start = start, .end = end });

	uwc_range_list *parts = &context->parts[layer];
	int error = 0;

	parts->count = 0;
	if (!uwc_ranges_list(maps->layers[layer], start, end, parts))
		return UNWCORE_E_NO_MEMORY;
	for (size_t i = 0; i < parts->count && !error; i++) {
		error = flatten(context, maps, layer - 1, start, parts->items[i].start);
		if (!error)
			error = add_mapping(context, maps, parts->items[i]);
		start = parts->items[i].end;
	}
	return error ? error : flatten(context, maps, layer - 1, start, end);
}

static int new_space(const struct uwc_maps_context *context, unwcore_space **space)
{
	return unwcore_space_new(context->mappings.items, context->mappings.count,
				 sizeof(context->mappings.items[0]), space);
}

/* Applies a space's patches to a copy, which is far quicker than going through the layers. */
static int absorb_patches(struct uwc_maps_context *context, const unwcore_space *patched,
			  unwcore_space **plain)
{
	const struct uwc_mapping *old = patched->mappings, *old_end = old + patched->count;
	const struct uwc_mapping *patch = patched->own, *patch_end = patch + patched->patch_count;
	uint64_t covered = 0;

	context->mappings.count = 0;
	if (!UWC_ARRAY_RESERVE(NULL, context->mappings, patched->count + patched->patch_count))
		return UNWCORE_E_NO_MEMORY;
	while (old < old_end || patch < patch_end) {
		bool is_patch = old == old_end || (patch < patch_end && patch->start <= old->start);
		const struct uwc_mapping *next = is_patch ? patch++ : old++;

		/* Patches cover the whole of any mapping that they touch. */
		if (next->start < covered)
			continue;
		covered = next->start + next->size;
		if (next->module)
			context->mappings.items[context->mappings.count++] =
				(struct unwcore_mapping){ next->start, covered,
							  next->start + next->to_offset,
							  next->module };
	}
	return new_space(context, plain);
}

static int patch_space(struct uwc_maps_context *context, struct uwc_maps *maps)
{
	uwc_range_list *changed = &context->changed;
	unwcore_space *patched;
	int error = 0;

	changed->count = context->mappings.count = 0;
	if (!uwc_ranges_list(maps->changed, 0, UINT64_MAX, changed))
		return UNWCORE_E_NO_MEMORY;
	for (size_t i = 0; i < changed->count && !error; i++)
		error = flatten(context, maps, UWC_LAYER_COUNT - 1, changed->items[i].start,
				changed->items[i].end);
	if (!error)
		error = uwc_space_patch(maps->space, context->mappings.items,
					context->mappings.count, &patched);
	if (error)
		return error;
	uwc_maps_forget_space(maps);
	/* This balances copying the patches at each change against absorbing them now and then. */
	if ((uint64_t)patched->patch_count * patched->patch_count <= 4 * (uint64_t)patched->count) {
		maps->space = patched;
		return 0;
	}
	error = absorb_patches(context, patched, &maps->space);
	unwcore_space_unref(patched);
	return error;
}

static int make_space(struct uwc_maps_context *context, struct uwc_maps *maps)
{
	context->mappings.count = 0;

	int error = flatten(context, maps, UWC_LAYER_COUNT - 1, 0, UINT64_MAX);

	return error ? error : new_space(context, &maps->space);
}

static int make_snapshot(struct uwc_maps_context *context, struct uwc_maps *maps)
{
	int error = maps->changed ? patch_space(context, maps) : 0;

	if (!error && !maps->space)
		error = make_space(context, maps);
	if (error)
		return error;
	maps->snapshot = malloc(sizeof(*maps->snapshot));
	if (!maps->snapshot)
		return UNWCORE_E_NO_MEMORY;
	atomic_init(&maps->snapshot->references, 1);
	maps->snapshot->space = unwcore_space_ref(maps->space);
	maps->snapshot->is_32_bit = maps->is_32_bit;
	return 0;
}

int uwc_maps_snapshot(struct uwc_maps_context *context, struct uwc_maps *maps,
		      struct uwc_snapshot **snapshot)
{
	if (maps->generation != context->dsos.generation) {
		uwc_maps_forget_space(maps);
		maps->generation = context->dsos.generation;
	}

	int error = maps->snapshot ? 0 : make_snapshot(context, maps);

	*snapshot = maps->snapshot;
	return error;
}

void uwc_maps_copy(struct uwc_maps *copy, const struct uwc_maps *maps)
{
	*copy = *maps;
	for (unsigned i = 0; i < UWC_LAYER_COUNT; i++)
		uwc_ranges_ref(copy->layers[i]);
	uwc_ranges_ref(copy->changed);
	uwc_ranges_ref(copy->moved_text);
	uwc_snapshot_ref(copy->snapshot);
	unwcore_space_ref(copy->space);
}

void uwc_maps_clear(struct uwc_maps *maps)
{
	uwc_maps_forget_space(maps);
	for (unsigned i = 0; i < UWC_LAYER_COUNT; i++)
		uwc_ranges_unref(maps->layers[i]);
	uwc_ranges_unref(maps->moved_text);
	*maps = (struct uwc_maps){ 0 };
}

void uwc_maps_context_clear(struct uwc_maps_context *context)
{
	uwc_dsos_clear(&context->dsos);
	for (unsigned i = 0; i < UWC_LAYER_COUNT; i++)
		free(context->parts[i].items);
	free(context->changed.items);
	free(context->mappings.items);
}
