/* SPDX-License-Identifier: MIT */
/* One frame to be named, and the namers for each kind of module. */
#pragma once

#include "names/names.h"
#include "store/module.h"

struct uwc_query {
	unwcore_names *names;
	const struct unwcore_naming_options *options;
	size_t index;
	struct unwcore_frame frame;
};

/* An address inside the frame's instruction: for a caller, inside its call. */
static inline uint64_t uwc_query_address(const struct uwc_query *query, uint8_t mode_mask)
{
	/* The return address into a signal trampoline is its start, with no call before it. */
	uint16_t flags = query->frame.flags & (UNWCORE_FRAME_RETURN_ADDRESS | UNWCORE_FRAME_SIGNAL);
	uint64_t address = query->frame.vaddr & ~(uint64_t)mode_mask;

	return address - (address && flags == UNWCORE_FRAME_RETURN_ADDRESS);
}

/* Each adds at least one name for the frame, and returns 0 or UNWCORE_E_NO_MEMORY. */
int uwc_name_in_file(struct uwc_binary *binary, const struct uwc_query *query);
/* `binary` is the one that uwc_kernel_lock() returned with `view`. */
struct uwc_kernel_view {
	uint64_t slide; /* an address of the recording plus this is one of the table */
	uint32_t owner;
	bool usable;
};
int uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
		       const struct uwc_query *query);

/* Locks whatever holds a KERNEL module's symbols. NULL if out of memory. */
struct uwc_binary *uwc_kernel_lock(unwcore_module *module, struct uwc_kernel_view *view);
