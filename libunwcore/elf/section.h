/* SPDX-License-Identifier: MIT */
/*
 * The contents of a section, read as they are asked for. A profile needs little of a large binary,
 * so a section is read in small blocks unless it is compressed or its reader wants all of it.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "elf/file.h"

/* A zeroed section is empty. For bytes that are in memory already, set `data` and `size` alone. */
struct uwc_section {
	const uint8_t *data; /* NULL until all of it has been read */
	uint64_t size;

	const struct uwc_elf *file;
	uint64_t file_off;
	uint64_t stored_size;
	uint32_t compression; /* 0, or an ELFCOMPRESS_ value */
	bool is_damaged;
	struct uwc_arena arena; /* holds all that has been read */
	struct uwc_map blocks;	/* by number */
	struct uwc_map strings; /* by offset */
};

/* Each describes a section without reading it. False if it lies outside the file or is empty. */
bool uwc_section_at(struct uwc_section *section, struct uwc_account *account,
		    const struct uwc_elf *file, uint64_t file_off, uint64_t size);
bool uwc_section_of(struct uwc_section *section, struct uwc_account *account,
		    const struct uwc_elf *file, Elf_Scn *scn);
/* Makes a section that has not been read yet charge another account. */
void uwc_section_charge_to(struct uwc_section *section, struct uwc_account *account);
void uwc_section_close(struct uwc_section *section);

/* False if the section lacks any of those bytes. */
bool uwc_section_copy(struct uwc_section *section, uint64_t offset, void *buffer, size_t size);
/* The string at `offset`, or NULL. It lasts until the section is closed. */
const char *uwc_section_string(struct uwc_section *section, uint64_t offset);
/* Reads all of it, and sets `data`. False if it is damaged. */
bool uwc_section_load(struct uwc_section *section);
/* The same, into the caller's memory. */
bool uwc_section_read_into(const struct uwc_section *section, uint8_t *data);
/* The same for a compressed section whose stored bytes are in memory already. */
bool uwc_section_decompress(const struct uwc_section *section, const uint8_t *stored,
			    uint8_t *data);
