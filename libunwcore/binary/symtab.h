/* SPDX-License-Identifier: MIT */
/* One ELF symbol table, indexed by address. Names are read only when they are asked for. */
#pragma once

#include "arch/arch.h"
#include "base/array.h"
#include "base/range.h"
#include "elf/section.h"

/* How many symbols one look-up considers. Identical code folding makes aliases by the hundred. */
#define UWC_MAX_NEIGHBOURS 4096

/* A symbol as the file has it. */
struct uwc_raw_symbol {
	uint64_t value;
	uint64_t size;
	uint32_t name;
	uint16_t section;
	uint8_t info;
};

/* A symbol that names code. */
struct uwc_code_symbol {
	uint64_t start;
	uint32_t size; /* for a label or a mapping symbol: what is left of its section */
	uint32_t name;
	uint32_t index;
	uint8_t info;
	uint8_t mode;
	bool nested;  /* it starts inside a function that starts earlier */
	bool is_data; /* the mapping symbol $d */
};

/* Whether a symbol without a size at least has the type of a function. */
static inline bool uwc_label_is_function(const struct uwc_code_symbol *label)
{
	return GELF_ST_TYPE(label->info) != STT_NOTYPE;
}

static inline bool uwc_label_is_global(const struct uwc_code_symbol *label)
{
	return GELF_ST_BIND(label->info) != STB_LOCAL;
}

/* A zeroed table is empty. */
struct uwc_symtab {
	const struct uwc_elf *file;
	struct uwc_account *account;
	uint64_t file_off;
	uint64_t count;
	uint64_t versions; /* the file offset of a version for each symbol, or 0 */
	struct uwc_section strings;
	uint8_t word_size;
	uint8_t mode_mask;
	bool indexed;
	/* Each by address. */
	UWC_ARRAY(struct uwc_code_symbol) functions;
	UWC_ARRAY(struct uwc_code_symbol) labels; /* symbols without a size */
	UWC_ARRAY(struct uwc_code_symbol) marks;  /* mapping symbols */
	UWC_ARRAY(uint64_t) function_labels;	  /* the starts of the labels that have that type */
	/* For equal slices of the functions' addresses: how many start before each. */
	UWC_ARRAY(uint32_t) slices;
	uint64_t first_start;
	uint8_t slice_bits;
	struct uwc_map best_names; /* by entry, where its aliases all have its size */
};

/* Each leaves the table empty if the file has none. The first takes over `strings`. */
void uwc_symtab_open(struct uwc_symtab *table, struct uwc_account *account, uint64_t file_off,
		     uint64_t count, const struct uwc_section *strings);
void uwc_symtab_open_section(struct uwc_symtab *table, struct uwc_account *account,
			     const struct uwc_elf *file, uint32_t section_type);
void uwc_symtab_close(struct uwc_symtab *table);

/* These two need no index. `loaded` is the table's file from its first byte. */
bool uwc_symtab_read(const struct uwc_symtab *table, struct uwc_section *loaded, uint64_t index,
		     struct uwc_raw_symbol *symbol);
const char *uwc_symtab_string(struct uwc_symtab *table, uint32_t name);

/* Fills the lists, once. The look-ups below need that. */
void uwc_symtab_index(struct uwc_symtab *table);
/* The innermost function that holds `vaddr`, or NULL. Any of its aliases. */
const struct uwc_code_symbol *uwc_symtab_function_at(const struct uwc_symtab *table,
						     uint64_t vaddr);
/* The last function or label that starts at or before `vaddr`, or NULL. */
const struct uwc_code_symbol *uwc_symtab_function_before(const struct uwc_symtab *table,
							 uint64_t vaddr);
const struct uwc_code_symbol *uwc_symtab_label_before(const struct uwc_symtab *table,
						      uint64_t vaddr);
/*
 * For a `vaddr` that no function holds: the range around it that has no part of one, and in which
 * no label of a function's type starts but at the first byte.
 */
struct uwc_range uwc_symtab_gap(const struct uwc_symtab *table, uint64_t vaddr);
/*
 * The name that people know best, among the result of one of the first three and its aliases that
 * reach `vaddr`; or NULL. It may have a version after an '@'.
 */
const char *uwc_symtab_name(struct uwc_symtab *table, const struct uwc_code_symbol *entry,
			    bool is_label, uint64_t vaddr);
