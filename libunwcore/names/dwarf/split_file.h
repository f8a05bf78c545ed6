/* SPDX-License-Identifier: MIT */
/*
 * A file of split DWARF: a .dwo file, an object file with the same sections, or a package of many.
 *
 * libdw would search for these and map them by itself, and before 0.191 it reads no packages. So it
 * gets only the entries and their abbreviations, as an ELF file in memory. The strings, addresses
 * and ranges that those refer to by number are looked up without it.
 */
#pragma once

#include "names/dwarf/package.h"
#include "names/dwarf/sections.h"

struct uwc_split_file {
	struct uwc_elf *elf; /* not owned */
	struct uwc_section sections[UWC_SPLIT_SECTIONS];
	struct uwc_section strings; /* which are read one by one, since few are needed */
	struct uwc_section index;   /* empty unless it is a package */
};

/* What came from one .dwo file. That is one unit, or after link-time optimisation several. */
struct uwc_dwo {
	struct uwc_split_file *file;
	struct uwc_dwarf_section parts[UWC_SPLIT_SECTIONS];
	Elf *elf;
	Dwarf *libdw;
	size_t bytes; /* for the budget */
	uint8_t image[];
};

/* Finds the sections, without reading them. */
void uwc_split_file_open(struct uwc_split_file *file, struct uwc_account *account,
			 struct uwc_elf *elf);
void uwc_split_file_close(struct uwc_split_file *file);

/* These return 0, or UNWCORE_E_MISMATCH, UNWCORE_E_DAMAGED or UNWCORE_E_NO_MEMORY. */

/* Finds the parts that hold the unit with this dwo id. Of a .dwo file, that is all of it. */
int uwc_split_file_locate(struct uwc_split_file *file, uint64_t id,
			  struct uwc_contribution parts[UWC_SPLIT_SECTIONS]);
/* Reads those parts, and checks that the unit is there. */
int uwc_dwo_load(struct uwc_split_file *file, struct uwc_account *account, uint64_t id,
		 struct uwc_dwo **loaded);

void uwc_dwo_free(struct uwc_dwo *dwo);
/* Steps through the compile units, from a zeroed `root`. False after the last. */
bool uwc_dwo_next_unit(const struct uwc_dwo *dwo, Dwarf_Die *root, uint64_t *id);
/* Where a string attribute's text is in the file's strings. False if it is damaged. */
bool uwc_dwo_string_offset(const struct uwc_dwo *dwo, const Dwarf_Attribute *attribute,
			   uint64_t *offset);
