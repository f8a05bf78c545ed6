/* SPDX-License-Identifier: MIT */
/*
 * The DWARF part of a binary. An address is looked up in three steps, and the index for each is
 * built when an address first needs it:
 *
 *     the unit that holds it               units.c, and split.c if it is in another file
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
#include "names/dwarf/split_file.h"

#define UWC_MAX_LINKS 16 /* from a call to its function, and on to its declaration */

/* Addresses that belong to `owner`, a unit or a subprogram. */
struct uwc_owned_range {
	struct uwc_range range;
	uint64_t highest_end; /* up to here in the sorted list */
	void *owner;
};

typedef UWC_ARRAY(struct uwc_owned_range) uwc_owned_ranges;

/* Goes through the ranges that hold an address, from the one that starts last. */
struct uwc_range_search {
	const struct uwc_owned_range *ranges;
	size_t at;
	size_t steps_left;
	uint64_t vaddr;
};

/* A split unit, and the tables that its skeleton points to. */
struct uwc_split_unit {
	Dwarf_Die root;
	struct uwc_dwarf_section addresses;
	struct uwc_dwarf_section ranges;
	uint64_t base; /* of ranges */
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
};

/* The files of split DWARF that have been needed so far. */
struct uwc_split_state {
	UWC_ARRAY(struct uwc_split_file *) files;
	UWC_ARRAY(struct uwc_split_file *) packages; /* among those */
	struct uwc_map dwos;			     /* by libdw's handle */
	struct uwc_map units;			     /* by dwo id */
	struct uwc_elf *open_dwo;
	bool has_no_package;
};

/* Where a function is in the source. An unknown line is 0, and an unknown file UINT64_MAX. */
struct uwc_declaration {
	uint64_t file; /* its number in the unit's line table */
	uint64_t line;
};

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
	const struct uwc_split_unit *split; /* which has the entry, or NULL */
	struct uwc_inlined_call *calls;	    /* NULL until they are indexed */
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
	bool is_unread_skeleton;
	struct uwc_split_unit *split; /* NULL if there is none to be had */
	struct uwc_line_table *lines; /* NULL until it is read */
	struct {
		const struct uwc_owned_range *items; /* NULL until they are indexed */
		size_t count;
	} subprograms[UWC_SCOPE_DEPTHS];
};

struct uwc_dwarf {
	struct uwc_binary *binary;
	struct uwc_account *account; /* the binary's */
	const struct uwc_elf *file;  /* the binary's own, or its debug file */
	struct uwc_arena arena;
	struct uwc_dwarf_sections main;
	struct uwc_dwarf_sections
		alt; /* what dwz has moved to a file that several binaries share */
	struct uwc_elf *alt_file;
	struct uwc_split_state split;
	struct uwc_map problems;    /* those that have been reported, by a hash of their text */
	size_t bytes_per_used_unit; /* an estimate of libdw's heap, for the budget */

	UWC_ARRAY(struct uwc_range) code; /* the executable sections, by address */
	UWC_ARRAY(struct uwc_unit) units; /* those that may have code, by offset */
	uwc_owned_ranges by_aranges;
	uwc_owned_ranges by_attributes; /* the units that .debug_aranges lacks */
	bool has_read_attributes;

	struct uwc_map names;	    /* by the address of the entry that has the name */
	struct uwc_map children;    /* by the address of a scope's entry */
	struct uwc_map paths;	    /* by the address of a line table's entry for the file */
	struct uwc_map line_tables; /* by offset */

	/* Scratch space, which is kept from one address to the next. */
	uwc_owned_ranges found_owned;
	UWC_ARRAY(struct uwc_inlined_call) found_calls;
	UWC_ARRAY(struct uwc_range) found_ranges;
	UWC_ARRAY(Dwarf_Off) found_children;
	UWC_ARRAY(struct uwc_source_frame) frames;
	UWC_ARRAY(char) text;
};

/* source.c */

/* Notes that the DWARF is not whole, and warns of each problem once. */
void uwc_dwarf_report(struct uwc_dwarf *dwarf, const char *problem, const char *consequence);

/* attributes.c */

/* The value of a string attribute, or NULL if it is missing or empty. */
const char *uwc_dwarf_string(struct uwc_dwarf *dwarf, Dwarf_Die *die, unsigned attribute);
/* False if the attribute is missing, and *number is then as it was. */
bool uwc_dwarf_number(Dwarf_Die *die, unsigned attribute, uint64_t *number);
/* Moves from an instance to what it is one of, or from a definition to its declaration. */
bool uwc_dwarf_follow_link(Dwarf_Die *die);
/* `function` is a subprogram, an inlined call or NULL. */
struct uwc_declaration uwc_dwarf_declaration(const Dwarf_Die *function);
/* Adds the code of an entry to dwarf->found_ranges. `split` is its unit, if that is a split one. */
void uwc_dwarf_ranges(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split, Dwarf_Die *die);
/* Adds one range there, unless it is empty. False if there is no room for more. */
bool uwc_dwarf_add_range(struct uwc_dwarf *dwarf, struct uwc_range range);

/* split.c */

/* Finds and loads the split unit of a skeleton, or reports why it cannot and returns NULL. */
struct uwc_split_unit *uwc_dwarf_split_unit(struct uwc_dwarf *dwarf, Dwarf_Die *skeleton);
/* Makes sure that the file's strings can be read. */
bool uwc_dwarf_reopen_split(struct uwc_dwarf *dwarf, struct uwc_split_file *file);
/* Reports a file that has failed after it was loaded. */
void uwc_dwarf_report_split(struct uwc_dwarf *dwarf, const struct uwc_split_file *file);
void uwc_dwarf_close_split(struct uwc_dwarf *dwarf);

/* split_forms.c: what attributes.c cannot ask of libdw in a split unit. */

const char *uwc_split_string(struct uwc_dwarf *dwarf, const struct uwc_dwo *dwo,
			     Dwarf_Attribute *attribute);
void uwc_split_ranges(struct uwc_dwarf *dwarf, const struct uwc_split_unit *unit, Dwarf_Die *die);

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

/* ranges.c */

/* Leaves out what the linker discarded. False if there is no room for more. */
bool uwc_owned_ranges_add(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges, struct uwc_range range,
			  void *owner);
/* The same for all the code of an entry, which may be in a split unit. */
void uwc_owned_ranges_add_entry(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges,
				const struct uwc_split_unit *split, Dwarf_Die *die, void *owner);
void uwc_owned_ranges_sort(struct uwc_dwarf *dwarf, uwc_owned_ranges *ranges);
/* A sorted and lasting copy of dwarf->found_owned, or NULL if out of memory. */
const struct uwc_owned_range *uwc_dwarf_keep_found(struct uwc_dwarf *dwarf, size_t *count);
struct uwc_range_search uwc_owned_ranges_search(const struct uwc_owned_range *ranges, size_t count,
						uint64_t vaddr);
/* NULL after the last. */
const struct uwc_owned_range *uwc_owned_ranges_next(struct uwc_range_search *search);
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

/* lines.c */

void uwc_dwarf_line_boundaries(struct uwc_dwarf *dwarf, struct uwc_unit *unit,
			       uwc_boundaries *boundaries);
/* Each sets the frame's file and line, if they are known. `function` is the innermost, or NULL. */
void uwc_dwarf_line_at(struct uwc_dwarf *dwarf, struct uwc_unit *unit, uint64_t vaddr,
		       Dwarf_Die *function, struct uwc_source_frame *frame);
void uwc_dwarf_call_line(struct uwc_dwarf *dwarf, struct uwc_unit *unit, Dwarf_Die *call,
			 struct uwc_source_frame *frame);
