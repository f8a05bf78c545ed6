/* SPDX-License-Identifier: MIT */
/*
 * What a binary's symbols and relocations say of its code. Each table is read on first use.
 * Names are raw (mangled, with no version) and last as long as the binary's parts. Addresses have
 * no mode bits; `mode` holds them. Without a file, nothing is found.
 */
#pragma once

#include "binary/binary.h"

struct uwc_symbol {
	uint64_t start;
	uint64_t size; /* 0 if the symbol has none */
	uint8_t mode;
	bool ifunc; /* the code at `start` is a resolver, which returns the function */
};

/*
 * The function symbol that holds `vaddr`, or else the nearest before it, which may end earlier.
 * The debug file is opened only for a stripped binary none of whose own symbols holds `vaddr`.
 */
bool uwc_binary_symbol(struct uwc_binary *binary, uint64_t vaddr, struct uwc_symbol *symbol);

/* The bytes from one mapping symbol ($a, $t, $x, $d) to the next, or to their section's end. */
struct uwc_mapping_symbol {
	uint64_t start;
	uint64_t end;
	uint8_t mode;
	bool is_data;
};

bool uwc_binary_mapping_symbol(struct uwc_binary *binary, uint64_t vaddr,
			       struct uwc_mapping_symbol *run);

enum uwc_got_slot_kind {
	UWC_GOT_IMPORT, /* bound by `name`, perhaps to this very module */
	UWC_GOT_IFUNC,	/* holds what the IFUNC resolver at `target` returns */
	UWC_GOT_ADDRESS /* holds `target` */
};

struct uwc_got_slot {
	uint8_t kind; /* enum uwc_got_slot_kind */
	uint8_t mode;
	bool for_plt; /* only a PLT stub jumps through it */
	const char *name;
	uint64_t target;
};

/* What the loader puts in the word at `vaddr`. A variable's ADDRESS is only its first value. */
bool uwc_binary_got_slot(struct uwc_binary *binary, uint64_t vaddr, struct uwc_got_slot *slot);

/* These three fill at most `capacity` elements, and return how many they filled. */

/* The GOT slots that are bound to the function `name`. */
size_t uwc_binary_import_slots(struct uwc_binary *binary, const char *name, uint64_t *slots,
			       size_t capacity);
/* The functions that the binary exports as `name`, one for each version. */
size_t uwc_binary_exports(struct uwc_binary *binary, const char *name, struct uwc_symbol *symbols,
			  size_t capacity);
/* The names under which the function that starts at `vaddr` is exported. */
size_t uwc_binary_export_names(struct uwc_binary *binary, uint64_t vaddr, const char **names,
			       size_t capacity);

/* A PLT entry, with its lazy-binding tail. */
struct uwc_plt_stub {
	uint64_t start;
	uint64_t end;
	uint64_t slot; /* through which it jumps */
};

/* A range that holds every stub. */
struct uwc_range uwc_binary_plt(struct uwc_binary *binary);
/* The stub that holds `vaddr`. */
bool uwc_binary_plt_stub(struct uwc_binary *binary, uint64_t vaddr, struct uwc_plt_stub *stub);
/* Every stub, by address. The array lasts as long as the binary's parts. */
size_t uwc_binary_plt_stubs(struct uwc_binary *binary, const struct uwc_plt_stub **stubs);
