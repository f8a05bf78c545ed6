/* SPDX-License-Identifier: MIT */
/* Naming the frames of a KERNEL module. */
#pragma once

#include "names/query.h"

/* Where a KERNEL module's symbols are, and how its addresses relate to theirs. */
struct uwc_kernel_view {
	unwcore_module *holder; /* of the table; NULL if there is none that fits */
	uint64_t slide;		/* an address of the recording plus this is one of the table */
	uint32_t owner;
};

/* False if out of memory. */
bool uwc_kernel_find_view(const struct uwc_query *query, struct uwc_kernel_view *view);
/* As uwc_name_in_file(), where `binary` is that of the view's holder, or NULL. */
void uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
			const struct uwc_query *query);
