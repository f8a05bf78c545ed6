/* SPDX-License-Identifier: MIT */
/* One source of rules: entries sorted by address, each for a function. One user at a time. */
#pragma once

#include "elf/section.h"
#include "tables/rules.h"

enum uwc_table_kind {
	UWC_TABLE_EH_FRAME,
	UWC_TABLE_DEBUG_FRAME,
	UWC_TABLE_ARCH_INDEX,
	UWC_TABLE_GO
};

/* Where a binary's tables are, best first. Each is opened when those before it fail an address. */
enum uwc_source {
	UWC_SOURCE_EH_FRAME,
	UWC_SOURCE_DEBUG_FRAME,
	UWC_SOURCE_GO,			 /* says what .debug_frame does, and outlasts stripping */
	UWC_SOURCE_SEPARATE_DEBUG_FRAME, /* the debug file's, or else that of MiniDebugInfo */
	UWC_SOURCE_ARCH_INDEX,
	UWC_SOURCE_COUNT
};

struct uwc_table;

struct uwc_table_entry {
	struct uwc_range function; /* empty if the entry gives no rules */
	bool has_epilogue;	   /* as in struct uwc_row */
};

struct uwc_table_ops {
	uint64_t (*start)(const struct uwc_table *table, size_t entry);
	struct uwc_table_entry (*read)(struct uwc_table *table, size_t entry);
	/* The rule at `vaddr`, which holds up to *row_end. False if there is no usable one. */
	bool (*rule_at)(struct uwc_table *table, size_t entry, uint64_t vaddr,
			struct uwc_rule *rule, uint64_t *row_end);
	void (*destroy)(struct uwc_table *table);
};

struct uwc_table {
	const struct uwc_table_ops *ops;
	enum uwc_table_kind kind;
	struct uwc_bytes source; /* the section's bytes, if they were needed whole */
	uint32_t method;	 /* enum unwcore_method */
	size_t count;
	struct uwc_coarse_index *index; /* or NULL */
	size_t entries_read;		/* and kept */
	/* Its own, since a table may be closed before its binary. rules.c passes charges on. */
	struct uwc_account account;
};

/* How many entries start at or before `vaddr`. */
size_t uwc_table_count_up_to(const struct uwc_table *table, uint64_t vaddr);
/* Speeds up that search. The caller frees `table->index`, which is charged to `account`. */
void uwc_table_add_index(struct uwc_table *table, struct uwc_account *account);

/* The functions that open a table return NULL if there is none, or if they run out of memory. */
struct uwc_table *uwc_table_open(struct uwc_binary *binary, enum uwc_source source);
struct uwc_table *uwc_table_open_arch_index(struct uwc_binary *binary);
/*
 * `for_cache` asks for rules that are safe where the code is missing, as it may be for a reader of
 * the cache. uwc_table_open() gives those.
 */
struct uwc_table *uwc_table_open_go(struct uwc_binary *binary, bool for_cache);

/* The largest table. Chromium's is 20 MiB. */
#define UWC_MAX_CFI_BYTES (UINT64_C(1) << 30)

struct uwc_cfi_source {
	const struct uwc_arch *arch;
	bool is_eh_frame;
	bool is_needed_whole;
	/* Only described: the table reads it. Its file or its data has to outlast the table. */
	struct uwc_section section;
	uint64_t vaddr;
	/* The .eh_frame_hdr in the section's file, if its size is not 0. */
	uint64_t header_off;
	uint64_t header_size;
	uint64_t header_vaddr;
};

/* Marks `account` if memory runs out. */
struct uwc_table *uwc_table_open_cfi(struct uwc_account *account,
				     const struct uwc_cfi_source *source);
