/* SPDX-License-Identifier: MIT */
/*
 * The index of a DWARF package (.dwp). A package has the sections of many .dwo files end to end,
 * and .debug_cu_index says which part of each is a unit's (DWARF 5, 7.3.5; GNU's version 2 is
 * alike).
 */
#pragma once

#include "elf/section.h"

/* The sections of split DWARF of which each unit has a part to itself. */
enum uwc_split_section {
	UWC_SPLIT_INFO,
	UWC_SPLIT_ABBREV,
	UWC_SPLIT_STR_OFFSETS,
	UWC_SPLIT_RNGLISTS,
	UWC_SPLIT_SECTIONS
};

struct uwc_contribution {
	uint64_t offset;
	uint64_t size;
};

/*
 * Finds the unit with this dwo id. Units that came from one .dwo file may refer to each other, so
 * the result covers them all. Returns 0, UNWCORE_E_MISMATCH or UNWCORE_E_DAMAGED.
 */
int uwc_package_find(struct uwc_section *section, uint64_t id,
		     struct uwc_contribution parts[UWC_SPLIT_SECTIONS]);
