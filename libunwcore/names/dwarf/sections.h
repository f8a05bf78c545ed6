/* SPDX-License-Identifier: MIT */
/*
 * A file's DWARF as libdw gets to see it. Given the file itself, libdw reads and decompresses every
 * debug section, and opens other files by path, outside the sysroot. So it gets an ELF file in
 * memory instead, which has only the sections that naming needs. That file is complete before libdw
 * opens it, and does not change afterwards.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/section.h"

/* Where one section lies in that file. */
struct uwc_dwarf_section {
	uint8_t *data;
	size_t size;
	bool is_mapped; /* from the real file, so that only what is used gets read */
};

/* Zeroed, it is closed. */
struct uwc_dwarf_sections {
	uint8_t *image;
	size_t image_size;
	struct uwc_dwarf_section info;
	struct uwc_dwarf_section abbrev;
	struct uwc_dwarf_section line;
	Elf *elf;
	Dwarf *libdw; /* NULL until it has been started */
};

enum uwc_dwarf_section_flags {
	UWC_DWARF_WITH_LINES = 1 << 0,
	UWC_DWARF_MAY_MAP = 1 << 1
};

/* Each is false if the DWARF is unusable, or if memory ran out. */
bool uwc_dwarf_sections_load(struct uwc_dwarf_sections *sections, struct uwc_account *account,
			     const struct uwc_elf *file, unsigned flags);
bool uwc_dwarf_sections_start_libdw(struct uwc_dwarf_sections *sections,
				    struct uwc_account *account);
void uwc_dwarf_sections_close(struct uwc_dwarf_sections *sections);

/*
 * libdw ends the process if it runs out of memory, and has no way to return that as an error. So
 * each step that makes it allocate comes after this check that the process is not near its limit.
 */
bool uwc_libdw_has_headroom(struct uwc_account *account);
