/* SPDX-License-Identifier: MIT */
/*
 * An image is an ELF file as it lay in the process. A core mostly has the first page of each, with
 * its program headers and its build-id. Otherwise the headers come from the file.
 */
#pragma once

#include "elf/file.h"
#include "input/core/notes.h"

#define UWC_MAX_CORE_IMAGES (1 << 18)
#define UWC_MAX_IMAGE_CODE 8

/* Whole pages of an executable segment. */
struct uwc_image_code {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
};

/* These are addresses in the process. */
struct uwc_core_image {
	uint64_t start;
	uint64_t end;
	uint64_t bias; /* from a vaddr to an address */
	uint64_t entry;
	uint64_t program_headers;
	uint64_t dynamic;  /* or 0 */
	uint64_t code_end; /* to the byte */
	uint16_t program_header_count;
	bool is_fixed; /* it can be loaded only with no bias */
	struct uwc_recorded_id build_id;
	size_t code_count;
	struct uwc_image_code code[UWC_MAX_IMAGE_CODE];
};

typedef UWC_ARRAY(struct uwc_core_image) uwc_core_images;

/* Lists the images whose first pages begin a segment, by address. 0, or a described error. */
int uwc_core_find_images(const struct uwc_core_dump *dump, uint64_t page_size,
			 uwc_core_images *images);
/* The one that begins at `start`, or NULL. */
const struct uwc_core_image *uwc_core_image_at(const uwc_core_images *images, uint64_t start);
/* The file with no bias. False if it is not for the dump's CPU, or has no code. */
bool uwc_image_of_file(const struct uwc_core_dump *dump, uint64_t page_size,
		       const struct uwc_elf *file, struct uwc_core_image *image);
void uwc_image_move(struct uwc_core_image *image, uint64_t distance);
