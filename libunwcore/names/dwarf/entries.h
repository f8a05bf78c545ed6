/* SPDX-License-Identifier: MIT */
/*
 * A quick walk over a unit's entries, which reads only their tags and where their code is. All
 * other attributes are left to libdw.
 *
 * libdw takes a lock to look up each entry's abbreviation, and decodes that again for each
 * attribute and for each entry that it steps over. With it, naming 20,000 addresses of GoogleTest's
 * tests took 1.3 (gcc) to 1.5 (clang) times the CPU. tests/names/dwarf_test.py and split_test.py
 * compare the results with llvm-symbolizer's.
 */
#pragma once

#include "base/range.h"
#include "names/dwarf/sections.h"

/* The attributes that the walk reads. */
enum uwc_entry_field {
	UWC_FIELD_LOW_PC,
	UWC_FIELD_HIGH_PC,
	UWC_FIELD_RANGES,
	UWC_FIELD_SIBLING,
	UWC_FIELD_OTHER
};

struct uwc_entry {
	const uint8_t *at; /* for dwarf_die_addr_die() */
	uint32_t tag;
	bool has_children;
	uint16_t forms[UWC_FIELD_OTHER]; /* 0 for an attribute that is missing */
	uint64_t values[UWC_FIELD_OTHER];
};

/* What it takes to read the entries of one unit, whole or split. */
struct uwc_unit_layout {
	Dwarf_Die root;
	const uint8_t *start; /* of its header */
	const uint8_t *end;
	const struct uwc_abbreviations *abbreviations;
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;

	/* For range_lists.c. */
	struct uwc_dwarf_section addresses;
	struct uwc_dwarf_section range_lists;
	uint64_t list_table; /* the offset in those at which the lists' offsets begin */
	uint64_t base;	     /* the address to which ranges are relative at first */
	bool is_contiguous;  /* its code is one range, which begins at `base` */
};

/* The abbreviation tables that have been decoded. Units may share one. */
struct uwc_abbreviation_cache {
	struct uwc_arena *arena;
	struct uwc_map tables;
	/* Scratch space. */
	UWC_ARRAY(struct uwc_abbreviation) found;
	UWC_ARRAY(struct uwc_attribute_step) steps;
};

/* A walk over all that is inside one entry, each entry coming before its children. */
struct uwc_entry_walk {
	const struct uwc_unit_layout *unit;
	struct uwc_cursor rest; /* which fails if the entries are damaged */
	size_t depth;
};

/* Fills the first group of fields for a unit of `info`. False if it is damaged or memory ran out.
 */
bool uwc_unit_layout_read(struct uwc_unit_layout *unit, Dwarf_Die *root,
			  const struct uwc_dwarf_section *info,
			  const struct uwc_dwarf_section *abbrev,
			  struct uwc_abbreviation_cache *cache);
void uwc_abbreviation_cache_clear(struct uwc_abbreviation_cache *cache);

struct uwc_entry_walk uwc_entries_inside(const struct uwc_unit_layout *unit, const uint8_t *entry);
/* False after the last. */
bool uwc_entries_next(struct uwc_entry_walk *walk, struct uwc_entry *entry);
/* Leaves out what is inside the entry that has just been returned. */
void uwc_entries_skip_children(struct uwc_entry_walk *walk, const struct uwc_entry *entry);

/* range_lists.c */

/* A walk over the ranges of one entry's code. */
struct uwc_code_walk {
	const struct uwc_unit_layout *unit;
	struct uwc_range only; /* if the entry has no list; empty once it has been returned */
	struct uwc_cursor list;
	uint64_t base;
};

struct uwc_code_walk uwc_entry_code(const struct uwc_unit_layout *unit,
				    const struct uwc_entry *entry);
/* False after the last. A range may be empty. */
bool uwc_entry_code_next(struct uwc_code_walk *walk, struct uwc_range *range);
