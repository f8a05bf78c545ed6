/* SPDX-License-Identifier: MIT */
/*
 * The DWARF part of a binary. An address is looked up in three steps, and the index for each is
 * built when an address first needs it:
 *
 *     the unit that holds it               units.c
 *       the subprogram in that unit        scopes.c
 *         the calls inlined there          scopes.c
 *
 * qualify.c then gives their names, and lines.c their files and lines. A failed allocation marks
 * the account, and the store then drops the whole part.
 */
#pragma once

#include "base/array.h"
#include "names/dwarf/sections.h"
#include "names/dwarf/source.h"

/* Addresses that belong to `owner`, a unit or a subprogram. */
struct uwc_owned_range {
	struct uwc_range range;
	uint64_t highest_end; /* up to here in the sorted list */
	void *owner;
};

typedef UWC_ARRAY(struct uwc_owned_range) uwc_owned_ranges;

/* What a function is called. Either may be NULL. */
struct uwc_dwarf_name {
	const char *shown;
	const char *linkage_name; /* if `shown` is its demangled form */
};

/* A subprogram's inlined calls are in an array, each followed by those inside it. */
struct uwc_inlined_call {
	Dwarf_Die die;
	uint32_t first_range;
	uint32_t range_count;
	uint32_t next;			   /* the index of the first call that is not inside it */
	const struct uwc_dwarf_name *name; /* demangled, once it has been asked for */
};

/* A function that has code of its own. */
struct uwc_subprogram {
	Dwarf_Die die;
	struct uwc_inlined_call *calls; /* NULL until they are indexed */
	uint32_t call_count;
	const struct uwc_range *call_ranges;
	const struct uwc_dwarf_name *name; /* demangled, once it has been asked for */
};

/* Most subprograms are found without looking into classes and other subprograms. */
enum uwc_scope_depth {
	UWC_IN_NAMESPACES,
	UWC_AT_ANY_DEPTH,
	UWC_SCOPE_DEPTHS
};

struct uwc_unit {
	Dwarf_Off offset; /* of the root */
	Dwarf_Die root;
	bool is_in_aranges;
	bool has_tried_lines;
	bool has_lines;
	struct {
		const struct uwc_owned_range *items; /* NULL until they are indexed */
		size_t count;
	} subprograms[UWC_SCOPE_DEPTHS];
};

struct uwc_dwarf {
	struct uwc_account *account; /* the binary's */
	struct uwc_arena arena;
	struct uwc_dwarf_sections main;
	struct uwc_dwarf_sections
		alt; /* what dwz has moved to a file that several binaries share */
	struct uwc_elf *alt_file;
	bool is_whole;
	size_t bytes_per_used_unit; /* an estimate of libdw's heap, for the budget */

	UWC_ARRAY(struct uwc_range) code; /* the executable sections, by address */
	UWC_ARRAY(struct uwc_unit) units; /* those that may have code, by offset */
	uwc_owned_ranges by_aranges;
	uwc_owned_ranges by_attributes; /* the units that .debug_aranges lacks */
	bool has_read_attributes;

	struct uwc_map names;	 /* by the address of the entry that has the name */
	struct uwc_map children; /* by the address of a scope's entry */
	struct uwc_map paths;	 /* by libdw's string */

	/* Scratch space, which is kept from one address to the next. */
	uwc_owned_ranges found_subprograms;
	UWC_ARRAY(struct uwc_inlined_call) found_calls;
	UWC_ARRAY(struct uwc_range) found_ranges;
	UWC_ARRAY(Dwarf_Off) found_children;
	UWC_ARRAY(struct uwc_source_frame) frames;
	UWC_ARRAY(char) text;
};

/* boundaries.c */

void uwc_dwarf_add_boundaries(struct uwc_dwarf *dwarf, uwc_boundaries *boundaries);

/* units.c */

/* Notes where the file has code. */
void uwc_dwarf_find_code(struct uwc_dwarf *dwarf, const struct uwc_elf *file);
/* Linkers give the code that they discard an address such as 0 or -1, and keep its length. */
bool uwc_dwarf_is_kept(const struct uwc_dwarf *dwarf, uint64_t start);
/* Makes libdw read the headers of a file's units, and returns how many there are. */
size_t uwc_dwarf_read_units(struct uwc_dwarf *dwarf, const struct uwc_dwarf_sections *sections);
void uwc_dwarf_read_aranges(struct uwc_dwarf *dwarf);
/* Fills dwarf->by_attributes, once. */
void uwc_dwarf_read_attributes(struct uwc_dwarf *dwarf);
struct uwc_unit *uwc_dwarf_unit_at(struct uwc_dwarf *dwarf, uint64_t vaddr);
/* Adds the code of an entry, leaving out what the linker discarded. */
void uwc_owned_ranges_add(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges, Dwarf_Die *die,
			  void *owner);
void uwc_owned_ranges_sort(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges);
/* Among those that hold `vaddr`, the one that starts last; or NULL. */
const struct uwc_owned_range *uwc_owned_ranges_find(const struct uwc_owned_range *ranges,
						    size_t count, uint64_t vaddr);

/* scopes.c */

/* Fills unit->subprograms[depth], once. */
void uwc_dwarf_index_subprograms(struct uwc_dwarf *dwarf, struct uwc_unit *unit,
				 enum uwc_scope_depth depth);
/* Fills subprogram->calls, once. */
void uwc_dwarf_index_calls(struct uwc_dwarf *dwarf, struct uwc_subprogram *subprogram);
/* The call at `vaddr` that is inlined directly into `outer`, or without one into the subprogram. */
struct uwc_inlined_call *uwc_dwarf_call_at(struct uwc_dwarf *dwarf,
					   struct uwc_subprogram *subprogram,
					   const struct uwc_inlined_call *outer, uint64_t vaddr);

/* qualify.c */

/* The name of a subprogram or of an inlined call. NULL if out of memory. */
const struct uwc_dwarf_name *uwc_dwarf_name(struct uwc_dwarf *dwarf, Dwarf_Die *die);
/* The same without demangling, or NULL. */
const char *uwc_dwarf_raw_name(struct uwc_dwarf *dwarf, Dwarf_Die *die);
/* The value of a string attribute, or NULL if it is missing or empty. */
const char *uwc_dwarf_string(Dwarf_Die *die, unsigned attribute);

/* lines.c */

/* Edits the copy of .debug_line. This has to come before libdw is started. */
void uwc_dwarf_move_discarded_lines(struct uwc_dwarf *dwarf);
void uwc_dwarf_line_boundaries(struct uwc_dwarf *dwarf, struct uwc_unit *unit,
			       uwc_boundaries *boundaries);
/* Each sets the frame's file and line, if they are known. */
void uwc_dwarf_line_at(struct uwc_dwarf *dwarf, struct uwc_unit *unit, uint64_t vaddr,
		       struct uwc_source_frame *frame);
void uwc_dwarf_call_line(struct uwc_dwarf *dwarf, struct uwc_unit *unit, Dwarf_Die *call,
			 struct uwc_source_frame *frame);
