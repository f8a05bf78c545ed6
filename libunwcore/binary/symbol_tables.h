/* SPDX-License-Identifier: MIT */
/* The linkage part of a binary: its symbol tables, GOT slots and PLT stubs, each read on demand. */
#pragma once

#include "binary/dynamic.h"
#include "binary/linkage.h"
#include "binary/symtab.h"

/* In the order in which they are asked. */
enum uwc_table_kind {
	UWC_TABLE_FULL,
	UWC_TABLE_DYNAMIC,
	UWC_TABLE_DEBUG, /* the separate debug file's, or else that of MiniDebugInfo */
	UWC_TABLE_COUNT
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

struct uwc_tables {
	struct uwc_binary *binary;
	struct uwc_ledger ledger;
	struct uwc_dynamic dynamic;
	/* The file as far as it is loaded, for look-ups by name. Set up with the dynamic table. */
	struct uwc_section loaded;
	struct uwc_symtab symtabs[UWC_TABLE_COUNT];
	bool opened[UWC_TABLE_COUNT];
	struct uwc_elf *minidebug;

	UWC_LIST(struct uwc_reloc) relocs;   /* by address, without the leading relative ones */
	UWC_LIST(struct uwc_import) imports; /* by hash */
	UWC_LIST(struct uwc_stub) stubs;     /* by address */
	UWC_LIST(struct uwc_stub) tails;     /* likewise: lazy-binding tails that lie apart */
	bool has_relocs;
	bool has_imports;
	bool has_stubs;
	bool tails_have_slots;
	bool knows_plt_span;
	uint64_t plt_start; /* no stub lies outside these two */
	uint64_t plt_end;
};

/* NULL if out of memory. */
struct uwc_tables *uwc_tables_of(struct uwc_binary *binary);
/* A table, which is empty if it is missing or memory ran out. */
struct uwc_symtab *uwc_tables_open(struct uwc_tables *tables, enum uwc_table_kind kind);
struct uwc_symtab *uwc_tables_indexed(struct uwc_tables *tables, enum uwc_table_kind kind);
/* The relocations in `relocs`, read once. False if out of memory. */
bool uwc_tables_load_relocs(struct uwc_tables *tables);
/* With landing pads, a stub's lazy-binding tail is an entry of its own, in another section. */
bool uwc_tables_tail(struct uwc_tables *tables, uint64_t vaddr, struct uwc_stub *tail);
