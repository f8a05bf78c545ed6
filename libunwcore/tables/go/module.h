/* SPDX-License-Identifier: MIT */
/*
 * Finding the parts of Go's function table. Its section may be merged into another, and its header
 * tells neither where the inline trees are nor, since Go 1.26, where the code starts. The runtime
 * learns all that from its variable `moduledata`, and so does this.
 */
#pragma once

#include "base/array.h"
#include "binary/binary.h"

enum uwc_go_state {
	UWC_GO_ABSENT, /* the binary has no Go code */
	UWC_GO_FOUND,
	UWC_GO_UNREADABLE /* damaged, or from a release with another layout */
};

/* What differs between releases. Positions in `moduledata` are in words, and all else in bytes. */
struct uwc_go_layout {
	uint32_t magic;
	uint8_t gofunc_word;
	uint8_t textsectmap_word;
	uint8_t function_size; /* of a `_func` */
	uint8_t call_size;     /* of an `inlinedCall` */
	uint8_t call_name_at;  /* its name's offset, which `parentPc` follows */
};

/* The arrays that follow the header, in their order. */
enum uwc_go_array {
	UWC_GO_FUNCNAMETAB, /* the names of functions */
	UWC_GO_CUTAB,	    /* for each file number of each package, an offset in the next */
	UWC_GO_FILETAB,	    /* the names of files */
	UWC_GO_PCTAB,	    /* the pc-value tables */
	UWC_GO_FUNCTAB,	    /* (start, offset of its `_func`) for each function, and then those */
	UWC_GO_ARRAY_COUNT
};

/* The table gives code by its offset in Go's text, whose sections a linker may have moved apart. */
struct uwc_go_text {
	uint64_t offset;
	uint64_t size;
	uint64_t vaddr;
};

struct uwc_go_module {
	const struct uwc_go_layout *layout;
	uint64_t header_vaddr;
	struct uwc_range arrays[UWC_GO_ARRAY_COUNT]; /* as offsets from the header */
	uint64_t funcdata_vaddr;
	size_t function_count;
	uint8_t pc_quantum; /* the unit of distances in a pc-value table */
	UWC_ARRAY(struct uwc_go_text) texts;
};

/* The caller zeroes `module`, and frees its `texts` in any case. They are charged to `account`. */
enum uwc_go_state uwc_go_find_module(struct uwc_binary *binary, struct uwc_account *account,
				     struct uwc_go_module *module);
