/* SPDX-License-Identifier: MIT */
/* The linkage part of a binary: its symbol tables, GOT slots and PLT stubs, each read on demand. */
#pragma once

#include "binary/dynamic.h"
#include "binary/linkage.h"
#include "binary/symtab.h"

#define UWC_MAX_PLT_SECTIONS 8

/* In the order in which they are asked. */
enum uwc_symtab_kind {
	UWC_SYMTAB_FULL,
	UWC_SYMTAB_DYNAMIC,
	UWC_SYMTAB_DEBUG, /* the separate debug file's, or else that of MiniDebugInfo */
	UWC_SYMTAB_COUNT
};

struct uwc_reloc {
	uint64_t vaddr;
	uint64_t addend;
	uint32_t symbol;
	uint32_t type : 31;
	uint32_t has_addend : 1;
};

struct uwc_import {
	uint64_t name_hash;
	uint64_t slot;
	const char *name;
};

/* If memory runs out, a table is left incomplete. The store then discards the binary's parts. */
struct uwc_linkage {
	struct uwc_binary *binary;
	struct uwc_account *account; /* the binary's */
	struct uwc_dynamic dynamic;
	/* The file as far as it is loaded, for look-ups by name. */
	struct uwc_section loaded;
	struct uwc_symtab symtabs[UWC_SYMTAB_COUNT];
	bool opened[UWC_SYMTAB_COUNT];

	UWC_ARRAY(struct uwc_reloc) relocs;   /* by address, without the leading relative ones */
	UWC_ARRAY(struct uwc_import) imports; /* by hash */
	UWC_ARRAY(struct uwc_plt_stub) stubs; /* by address */
	UWC_ARRAY(struct uwc_plt_stub) tails; /* likewise: lazy-binding tails that lie apart */
	bool has_relocs;
	bool has_imports;
	bool has_stubs;
	bool tails_have_slots;
	bool knows_plt;
	bool is_plt_guessed; /* its ranges may hold ordinary functions too */
	size_t plt_count;
	struct uwc_range plt[UWC_MAX_PLT_SECTIONS];
};

/* NULL if out of memory. */
struct uwc_linkage *uwc_linkage_of(struct uwc_binary *binary);
/* The same, but also NULL unless the binary has a file for a known CPU. */
struct uwc_linkage *uwc_linkage_of_code(struct uwc_binary *binary);
/* A table, which is empty if it is missing or memory ran out. */
struct uwc_symtab *uwc_linkage_symtab(struct uwc_linkage *linkage, enum uwc_symtab_kind kind);
struct uwc_symtab *uwc_linkage_indexed_symtab(struct uwc_linkage *linkage,
					      enum uwc_symtab_kind kind);
/* The word at `vaddr` as the file has it, before any relocation; or 0. The CPU must be known. */
uint64_t uwc_binary_stored_word(struct uwc_binary *binary, uint64_t vaddr);
/* Fills `relocs`, once. */
void uwc_linkage_load_relocs(struct uwc_linkage *linkage);
/* With landing pads, a stub's lazy-binding tail is an entry of its own, in another section. */
bool uwc_linkage_lazy_stub(struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_plt_stub *tail);
