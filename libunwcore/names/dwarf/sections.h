/* SPDX-License-Identifier: MIT */
/*
 * A file's DWARF as libdw gets to see it. Given the file itself, libdw reads and decompresses every
 * debug section, and opens other files by path, outside the sysroot. So it gets an ELF file in
 * memory instead, which has only the sections that naming needs. That file is complete before libdw
 * opens it, and does not change afterwards.
 */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/array.h"
#include "elf/section.h"
#include "names/dwarf/encoding.h"

/* At least so many zeros follow each section, and end an unterminated string or number. */
#define UWC_DWARF_PADDING 16
/* An estimate of libdw's heap, from the growth of resident memory. Only the budget rests on it. */
#define UWC_BYTES_PER_ABBREV_BYTE 5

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
	bool has_own_pages; /* or else it is on the heap */
	struct uwc_dwarf_section info;
	struct uwc_dwarf_section abbrev;
	struct uwc_dwarf_section line;
	struct uwc_dwarf_section line_str;
	struct uwc_dwarf_section str;
	struct uwc_dwarf_section addr;
	struct uwc_dwarf_section ranges;
	struct uwc_dwarf_section rnglists;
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
/* Starts libdw on an ELF file in memory, or returns NULL. The caller ends *elf in either case. */
Dwarf *uwc_libdw_start(struct uwc_account *account, uint8_t *image, size_t size, Elf **elf);

/* The rest of a section. The cursor has failed if `offset` is beyond its end. */
static inline struct uwc_cursor uwc_dwarf_section_from(const struct uwc_dwarf_section *section,
						       uint64_t offset)
{
	struct uwc_cursor rest = uwc_cursor_over(section->data, section->size, false);

	uwc_take(&rest, offset);
	return rest;
}

/* Whether a unit is a skeleton or a split unit. Before DWARF 5, libdw can only guess which. */
static inline bool uwc_is_split_type(uint8_t type)
{
	return type == DW_UT_skeleton || type == DW_UT_split_compile;
}
