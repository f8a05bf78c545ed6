/* SPDX-License-Identifier: MIT */
/* Making an ELF file in memory, since libdw reads nothing else. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Enough for a dozen sections and their names. */
#define UWC_IMAGE_HEADER_BYTES 1152

struct uwc_image_section {
	const char *name;
	uint64_t vaddr;
	uint64_t offset; /* in the image, after its headers */
	uint64_t size;
};

/* Writes the headers of a little-endian file at the start of a zeroed image. */
void uwc_image_write_headers(uint8_t *image, uint16_t machine, size_t word_size,
			     const struct uwc_image_section *sections, size_t count);
