/* SPDX-License-Identifier: MIT */
/* The DWARF part of a binary, which source.c owns and the files beside it fill. */
#pragma once

#include "names/image.h"
#include "names/source.h"

/* Addresses that belong to `item`, in a list that is sorted by start. */
struct uwc_span {
	uint64_t start;
	uint64_t end;
	uint64_t reach; /* the highest end up to here in the list */
	void *item;
};

typedef UWC_LIST(struct uwc_span) uwc_spans;

struct uwc_extent {
	uint64_t start;
	uint64_t end;
};

/* An inlined call. A function's calls are in an array, each followed by those inside it. */
struct uwc_call {
	void *entry; /* in .debug_info */
	uint32_t first_extent;
	uint32_t extent_count;
	uint32_t next;	  /* the index of the first call that is not inside it */
	const char *name; /* demangled, once it has been asked for */
};

/* A function that has code of its own. */
struct uwc_host {
	void *entry;
	bool has_calls; /* the rest has been filled */
	uint32_t call_count;
	struct uwc_call *calls;
	const struct uwc_extent *extents;
};

struct uwc_sorted_spans {
	const struct uwc_span *items;
	size_t count;
	bool ready;
};

struct uwc_unit_index {
	Dwarf_Die root;
	const char *directory; /* of the compilation, once lines are loaded */
	const uint8_t *limit;  /* the end of its entries */
	/* Those in the unit and its namespaces; and those at any depth, for what they miss. */
	struct uwc_sorted_spans hosts[2];
};

struct uwc_dwarf {
	struct uwc_ledger ledger;
	struct uwc_arena arena;
	struct uwc_image main;
	struct uwc_image alt; /* what dwz has moved to a file that several binaries share */
	struct uwc_elf *alt_file;
	const struct uwc_elf *file;
	bool opened;

	UWC_LIST(struct uwc_extent) code; /* the executable sections, by address */
	uwc_spans listed;		  /* units, by .debug_aranges */
	uwc_spans unlisted;		  /* the other units, by their own attributes */
	bool has_unlisted;

	struct uwc_map names;	 /* by the entry that has the name */
	struct uwc_map children; /* by the entry of a scope */
	struct uwc_map paths;	 /* by libdw's string */

	/* Scratch space is here, so that a jump out of libdw loses none of it. */
	uwc_spans found_hosts;
	UWC_LIST(struct uwc_call) found_calls;
	UWC_LIST(struct uwc_extent) found_extents;
	UWC_LIST(uint64_t) found_children;
	UWC_LIST(uint32_t) path; /* indexes of one host's calls */
	UWC_LIST(struct uwc_source_frame) frames;
	UWC_LIST(char) text;
};

/* The entry at `address`, which is in the unit of `neighbour`. */
static inline Dwarf_Die uwc_entry_at(const Dwarf_Die *neighbour, void *address)
{
	return (Dwarf_Die){ .addr = address, .cu = neighbour->cu };
}

/* units.c: which unit an address is in. */
bool uwc_dwarf_index_units(struct uwc_dwarf *dwarf);
struct uwc_unit *uwc_dwarf_unit_at(struct uwc_dwarf *dwarf, uint64_t vaddr);
/* Linkers give the code that they discard an address such as 0 or -1, and keep its length. */
bool uwc_dwarf_is_kept(const struct uwc_dwarf *dwarf, uint64_t start);
/* Adds the code of an entry, leaving out what the linker discarded. False if out of memory. */
bool uwc_dwarf_add_spans(struct uwc_dwarf *dwarf, uwc_spans *spans, Dwarf_Die *die, void *item);
bool uwc_spans_sort(struct uwc_ledger *ledger, uwc_spans *spans);
/* Among those that hold `vaddr`, the one that starts last; or NULL. */
const struct uwc_span *uwc_spans_find(const struct uwc_span *spans, size_t count, uint64_t vaddr);

/* scopes.c: which function it is in, and which calls were inlined there. */
struct uwc_unit_index *uwc_dwarf_unit_index(struct uwc_dwarf *dwarf, struct uwc_unit *unit);
const struct uwc_sorted_spans *uwc_dwarf_hosts(struct uwc_dwarf *dwarf,
					       struct uwc_unit_index *index, bool deep);
/* Leaves the calls around `vaddr` in `dwarf->path`, outermost first. */
bool uwc_dwarf_find_calls(struct uwc_dwarf *dwarf, struct uwc_unit_index *index,
			  struct uwc_host *host, uint64_t vaddr);

/* qualify.c: the name of a function or of an inlined call, or NULL. */
const char *uwc_dwarf_name(struct uwc_dwarf *dwarf, Dwarf_Die *die, bool mangled);
/* The value of a string attribute, or NULL. */
const char *uwc_dwarf_string(struct uwc_dwarf *dwarf, Dwarf_Die *die, unsigned attribute);

/* lines.c: each sets the frame's file and line, if they are known. */
void uwc_dwarf_line_at(struct uwc_dwarf *dwarf, struct uwc_unit *unit, uint64_t vaddr,
		       struct uwc_source_frame *frame);
void uwc_dwarf_call_line(struct uwc_dwarf *dwarf, struct uwc_unit *unit, Dwarf_Die *call,
			 struct uwc_source_frame *frame);
