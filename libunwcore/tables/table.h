/* SPDX-License-Identifier: MIT */
/* One source of rules: entries sorted by address, each for a function. One user at a time. */
#pragma once

#include "tables/rules.h"

enum uwc_table_kind {
	UWC_TABLE_EH_FRAME,
	UWC_TABLE_DEBUG_FRAME,
	UWC_TABLE_ARCH_INDEX
};

/* Where a binary's tables are, best first. Each is opened when those before it fail an address. */
enum uwc_source {
	UWC_SOURCE_EH_FRAME,
	UWC_SOURCE_DEBUG_FRAME,
	UWC_SOURCE_SEPARATE_DEBUG_FRAME,
	UWC_SOURCE_ARCH_INDEX,
	UWC_SOURCE_COUNT
};

struct uwc_table;

struct uwc_table_ops {
	uint64_t (*start)(const struct uwc_table *table, size_t entry);
	/* Equal to the start for an entry that gives no rules. */
	uint64_t (*end)(struct uwc_table *table, size_t entry);
	/*
	 * The rule at `vaddr`, which holds up to *row_end. Returns 1, 0 if there is none that can
	 * be used, or UNWCORE_E_NO_MEMORY.
	 */
	int (*compile)(struct uwc_table *table, size_t entry, uint64_t vaddr, struct uwc_rule *rule,
		       uint64_t *row_end);
	/* As in struct uwc_row, once a row of the entry has been compiled. */
	bool (*has_epilogue)(struct uwc_table *table, size_t entry);
	void (*destroy)(struct uwc_table *table);
};

struct uwc_table {
	const struct uwc_table_ops *ops;
	enum uwc_table_kind kind;
	const char *section;
	struct uwc_bytes source; /* the section's bytes, if they were needed whole */
	uint32_t method;	 /* enum unwcore_method */
	size_t count;
	size_t entries_read; /* and kept */
	size_t bytes;	     /* of heap, libdw's included */
};

/* How many entries start at or before `vaddr`. */
size_t uwc_table_count_up_to(const struct uwc_table *table, uint64_t vaddr);

/* Each of these returns 0, with *table NULL if there is no such table, or UNWCORE_E_NO_MEMORY. */
int uwc_table_open(struct uwc_binary *binary, enum uwc_source source, struct uwc_table **table);
int uwc_table_open_arch_index(struct uwc_binary *binary, struct uwc_table **table);

/* A CFI section, in `data` or else in `file`, which has to outlast the table. */
struct uwc_cfi_source {
	const struct uwc_arch *arch;
	bool is_eh_frame;
	bool is_needed_whole;
	const struct uwc_elf *file;
	const uint8_t *data;
	uint64_t file_off;
	uint64_t size;
	uint64_t vaddr;
	/* The .eh_frame_hdr in `file`, if its size is not 0. */
	uint64_t header_off;
	uint64_t header_size;
	uint64_t header_vaddr;
};

int uwc_table_open_cfi(const struct uwc_cfi_source *source, struct uwc_table **table);
