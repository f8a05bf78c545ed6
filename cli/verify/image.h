/* SPDX-License-Identifier: MIT */
/* A module's file as it looked in memory, which is how libunwind wants to read it. */
#pragma once

#include <elf.h>
#include <stdbool.h>

#include "unwcore.h"

#define IMAGE_SEGMENTS_MAX 32

/* A 64-bit ELF file of the host's byte order. Any other file has no segments. */
struct loaded_image {
	struct loaded_image *next;
	unwcore_module *module;
	Elf64_Phdr segments[IMAGE_SEGMENTS_MAX];
	size_t segment_count;
	/* The search table of .eh_frame_hdr. */
	uint64_t header_vaddr, table_vaddr, table_entries;
	uint8_t **chunks; /* of the file, each read on first use */
	size_t chunk_count;
};

/* The module's image in the list *images, which gains it if need be. NULL without memory. */
struct loaded_image *image_get(struct loaded_image **images, unwcore_module *module);
void image_free_all(struct loaded_image *images);

/* What `mapping` adds to the ELF addresses of the segment that holds `addr`. */
bool image_bias(const struct loaded_image *image, const struct unwcore_mapping *mapping,
		uint64_t addr, uint64_t *bias);
bool image_word(struct loaded_image *image, uint64_t vaddr, uint64_t *word);
