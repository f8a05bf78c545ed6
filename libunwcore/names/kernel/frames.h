/* SPDX-License-Identifier: MIT */
/* Naming the frames of a KERNEL module, from a kallsyms and from its image: a vmlinux or a .ko. */
#pragma once

#include "names/query.h"

/* Where a KERNEL module's names are, and how its addresses relate to theirs. */
struct uwc_kernel_view {
	/* To be locked while frames are named. NULL with an image, since two locks take turns then.
	 */
	unwcore_module *holder;
	unwcore_module *kallsyms; /* the stand-in that has the table; NULL if none fits */
	uint64_t slide;		  /* an address of the recording plus this is one of the table */
	uint32_t owner;
	bool has_sought_image;
	bool has_image;	   /* or an index of its names */
	uint8_t mode_mask; /* of the image */
	uint64_t to_image; /* an address of the recording plus this is a vaddr of the image */
};

/* False if out of memory. */
bool uwc_kernel_find_view(const struct uwc_query *query, struct uwc_kernel_view *view);
/* As uwc_name_in_file(), where `binary` is that of the view's holder, or NULL. */
void uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
			const struct uwc_query *query);
