/* SPDX-License-Identifier: MIT */
/* A table in an architecture's own format. Linkers merge its entries, so one may span functions. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "tables/table.h"

/* More than the longest out-of-line entry. */
#define MAX_ENTRY_DATA 1040

struct index_table {
	struct uwc_table table;
	struct uwc_binary *binary;
	const struct uwc_index_format *format;
	struct uwc_arena arena;
	struct uwc_map rules; /* by entry */
	uint8_t entries[];
};

static uint64_t entry_start(const struct uwc_table *table, size_t entry)
{
	return ((const struct index_table *)table)->format->entry_start(table->source, entry);
}

/* Keeps the rule, since reading it may take a system call. */
static bool entry_rule(struct index_table *index, size_t entry, struct uwc_rule *rule)
{
	struct uwc_rule *kept = uwc_map_find(&index->rules, entry, NULL, NULL);

	if (kept) {
		memcpy(rule, kept, uwc_rule_size(kept));
		return true;
	}

	uint8_t bytes[MAX_ENTRY_DATA];
	struct uwc_bytes data = { bytes, 0, index->format->entry_data(index->table.source, entry) };

	if (data.vaddr)
		data.size = uwc_binary_read(index->binary, data.vaddr, bytes, sizeof(bytes));
	if (!index->format->entry_rule(index->table.source, entry, data, rule))
		return false;
	kept = uwc_arena_copy(&index->arena, rule, uwc_rule_size(rule));
	if (kept)
		uwc_map_add(&index->rules, entry, kept);
	index->table.entries_read++;
	return true;
}

static uint64_t code_end(const struct index_table *index, size_t entry)
{
	uint64_t start = entry_start(&index->table, entry);
	const struct uwc_segment *segment = uwc_binary_segment(index->binary, start);
	uint64_t end = segment ? segment->vaddr + segment->file_size : start;

	if (entry + 1 < index->table.count)
		end = UWC_MIN(end, entry_start(&index->table, entry + 1));
	return UWC_MAX(start, end);
}

static struct uwc_table_entry read_entry(struct uwc_table *table, size_t entry)
{
	struct index_table *index = (struct index_table *)table;
	struct uwc_rule rule;
	uint64_t start = entry_start(table, entry);
	uint64_t end = entry_rule(index, entry, &rule) ? code_end(index, entry) : start;

	return (struct uwc_table_entry){ .function = { start, end } };
}

static bool rule_at(struct uwc_table *table, size_t entry, uint64_t vaddr, struct uwc_rule *rule,
		    uint64_t *row_end)
{
	struct index_table *index = (struct index_table *)table;

	*row_end = UWC_MAX(code_end(index, entry), vaddr + 1);
	return entry_rule(index, entry, rule);
}

static void destroy_table(struct uwc_table *table)
{
	struct index_table *index = (struct index_table *)table;

	uwc_map_clear(&index->rules, NULL);
	uwc_arena_clear(&index->arena);
	free(index);
}

static const struct uwc_table_ops index_ops = { entry_start, read_entry, rule_at, destroy_table };

struct uwc_table *uwc_table_open_arch_index(struct uwc_binary *binary)
{
	const struct uwc_index_format *format = binary->arch->index_format;
	GElf_Phdr segment;

	if (!format || !uwc_elf_segment(binary->file, format->segment_type, &segment) ||
	    segment.p_filesz > UWC_MIN(binary->file->size, UWC_MAX_CFI_BYTES))
		return NULL;

	struct index_table *index = calloc(1, sizeof(*index) + segment.p_filesz);

	if (!uwc_allocated(&binary->account, index))
		return NULL;

	size_t size =
		uwc_elf_read(binary->file, segment.p_offset, index->entries, segment.p_filesz);

	index->binary = binary;
	index->format = format;
	index->table = (struct uwc_table){
		.ops = &index_ops,
		.kind = UWC_TABLE_ARCH_INDEX,
		.source = { index->entries, size, segment.p_vaddr },
		.method = format->method,
		.count = size / format->entry_size,
		.account.bytes = sizeof(*index) + size,
	};
	index->arena.account = index->rules.account = &index->table.account;
	return &index->table;
}
