/* SPDX-License-Identifier: MIT */
/* The linkage part of a binary: its symbol tables, GOT slots and PLT stubs, each read on demand. */
#pragma once

#include "binary/dynamic.h"
#include "binary/linkage.h"
#include "binary/symtab.h"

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

struct uwc_linkage {
	struct uwc_binary *binary;
	struct uwc_account *account; /* the binary's */
	struct uwc_dynamic dynamic;
	/* The file as far as it is loaded, for look-ups by name. */
	struct uwc_section loaded;
	struct uwc_symtab symtabs[UWC_SYMTAB_COUNT];
	bool opened[UWC_SYMTAB_COUNT];
	struct uwc_elf *minidebug;

	UWC_ARRAY(struct uwc_reloc) relocs;   /* by address, without the leading relative ones */
	UWC_ARRAY(struct uwc_import) imports; /* by hash */
	UWC_ARRAY(struct uwc_plt_stub) stubs; /* by address */
	UWC_ARRAY(struct uwc_plt_stub) tails; /* likewise: lazy-binding tails that lie apart */
	bool has_relocs;
	bool has_imports;
	bool has_stubs;
	bool tails_have_slots;
	bool knows_plt_span;
	uint64_t plt_start; /* no stub lies outside these two */
	uint64_t plt_end;
};

/* NULL if out of memory. */
struct uwc_linkage *uwc_linkage_of(struct uwc_binary *binary);
/* A table, which is empty if it is missing or memory ran out. */
struct uwc_symtab *uwc_linkage_symtab(struct uwc_linkage *linkage, enum uwc_symtab_kind kind);
struct uwc_symtab *uwc_linkage_indexed_symtab(struct uwc_linkage *linkage,
					      enum uwc_symtab_kind kind);
/* The relocations in `relocs`, read once. False if out of memory. */
bool uwc_linkage_load_relocs(struct uwc_linkage *linkage);
/* With landing pads, a stub's lazy-binding tail is an entry of its own, in another section. */
bool uwc_linkage_lazy_stub(struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_plt_stub *tail);
