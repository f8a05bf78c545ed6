/* SPDX-License-Identifier: MIT */
/* The mappings of one process as they change, and immutable views of them. */
#pragma once

#include <stdatomic.h>

#include "input/process/dsos.h"
#include "input/process/ranges.h"

/* In one process. Linux allows 65,530 by default; injected JIT code has one for each function. */
#define UWC_MAX_MAPPINGS (UINT32_C(1) << 22)

/* Code in a later layer hides code in an earlier one. */
enum uwc_layer {
	UWC_LAYER_DATA,	    /* anonymous memory, where stacks are */
	UWC_LAYER_JIT,	    /* anonymous code */
	UWC_LAYER_FILES,    /* every other real mapping of code */
	UWC_LAYER_INJECTED, /* the files that `perf inject --jit` lays over anonymous code */
	UWC_LAYER_COUNT
};

#define UWC_LAYER_BIT(layer) (1u << (layer))
#define UWC_ALL_LAYERS (UWC_LAYER_BIT(UWC_LAYER_COUNT) - 1)

/* A process's code at one time. Any thread may read and release it. */
struct uwc_snapshot {
	atomic_size_t references;
	unwcore_space *space;
	bool is_32_bit;
};

/* Zeroed, it is an empty address space. */
struct uwc_maps {
	struct uwc_ranges *layers[UWC_LAYER_COUNT];
	struct uwc_range_entry stack; /* the anonymous mapping that last held an sp, or empty */
	bool is_32_bit;
	struct uwc_snapshot *snapshot; /* NULL once it is out of date */
	unwcore_space *space;	       /* the latest snapshot of the code, or NULL */
	struct uwc_ranges *changed;    /* where that is out of date */
	uint64_t generation;	       /* of the images in them */
};

/* What all the maps of a recording share. Zero it, then set up `dsos`. */
struct uwc_maps_context {
	struct uwc_dsos dsos;
	uint64_t random;
	uwc_range_list parts[UWC_LAYER_COUNT];
	uwc_range_list changed;
	UWC_ARRAY(struct unwcore_mapping) mappings;
};

/*
 * Clears the entry's range in one set of layers and puts the entry into another. This and
 * uwc_maps_snapshot() return 0 or an enum unwcore_error.
 */
int uwc_maps_change(struct uwc_maps_context *context, struct uwc_maps *maps,
		    struct uwc_range_entry entry, unsigned clear_layers, unsigned put_layers);
/* The view is borrowed until the maps next change. */
int uwc_maps_snapshot(struct uwc_maps_context *context, struct uwc_maps *maps,
		      struct uwc_snapshot **snapshot);
/* The end of the anonymous mapping that holds `sp`, or 0. */
uint64_t uwc_maps_stack_top(struct uwc_maps *maps, uint64_t sp);
/* Takes constant time. `copy` must be empty. */
void uwc_maps_copy(struct uwc_maps *copy, const struct uwc_maps *maps);
void uwc_maps_clear(struct uwc_maps *maps);
void uwc_maps_context_clear(struct uwc_maps_context *context);

void uwc_snapshot_ref(struct uwc_snapshot *snapshot);
void uwc_snapshot_unref(struct uwc_snapshot *snapshot);
