/* SPDX-License-Identifier: MIT */
/*
 * A file's DWARF as libdw gets to see it. Given the file itself, libdw reads and inflates every
 * debug section at once, and opens other files by path. So it gets an ELF image in memory with only
 * the sections that naming needs, and their bytes are brought in just before it looks at them.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/bytes.h"
#include "elf/section.h"

enum uwc_dwarf_section {
	/* Read in pieces. */
	UWC_DEBUG_INFO,
	UWC_DEBUG_STR,
	UWC_DEBUG_LINE,
	UWC_DEBUG_LINE_STR,
	/* Read whole when the image is opened. */
	UWC_DEBUG_ABBREV,
	UWC_DEBUG_RANGES,
	UWC_DEBUG_RNGLISTS,
	UWC_DEBUG_ADDR,
	UWC_DEBUG_STR_OFFSETS,
	/* Not shown to libdw. */
	UWC_DEBUG_ARANGES,
	UWC_DEBUG_SECTION_COUNT
};

struct uwc_unit {
	uint64_t offset; /* of its header */
	uint64_t end;
	uint64_t abbrev_offset;
	uint8_t header_size;
	bool may_have_code;
	bool charged;
	bool loaded;
	bool in_aranges;
	bool tried_lines;
	bool has_lines; /* libdw has parsed them */
	struct uwc_unit_index *index;
};

/* A zeroed image is closed. */
struct uwc_image {
	struct uwc_ledger *ledger;
	uint8_t *pages;
	uint64_t size;
	struct uwc_section sections[UWC_DEBUG_SECTION_COUNT];
	Elf *elf;
	Dwarf *dwarf;			 /* NULL until it is opened, and if that fails */
	UWC_LIST(struct uwc_unit) units; /* by offset */
	size_t units_charged;
};

/* Lays the sections out without reading any. False if the file has no DWARF, or memory ran out. */
bool uwc_image_plan(struct uwc_image *image, const struct uwc_elf *file, struct uwc_ledger *ledger);
/* Starts libdw on a planned image. `out_of_memory` must not return. */
bool uwc_image_open(struct uwc_image *image, Dwarf_OOM out_of_memory);
void uwc_image_close(struct uwc_image *image);

/* The unit that holds an offset of .debug_info, or NULL. */
struct uwc_unit *uwc_image_unit(struct uwc_image *image, uint64_t offset);
/* Whether a unit's first entry gives an address. Far cheaper than asking libdw. */
bool uwc_image_has_addresses(const struct uwc_image *image, const struct uwc_unit *unit);
/* Makes all of a unit's entries safe to hand to libdw. */
bool uwc_image_load(struct uwc_image *image, struct uwc_unit *unit);
/* Does that for its first entry alone, and returns it. */
bool uwc_image_load_root(struct uwc_image *image, struct uwc_unit *unit, Dwarf_Die *root);
/* Does the same for the line table at an offset. *table is what follows its length. */
bool uwc_image_load_lines(struct uwc_image *image, uint64_t offset, struct uwc_cursor *table,
			  bool *wide);
/* Makes a string that libdw returned readable, if it is in this image. NULL if that fails. */
const char *uwc_image_string(struct uwc_image *image, const char *text);
/*
 * Charges what libdw is about to allocate, after checking that so much is to be had: it aborts
 * where a hash table cannot grow.
 */
bool uwc_image_expect(struct uwc_image *image, size_t bytes);
