/* SPDX-License-Identifier: MIT */
/* The order of a module's tables, each opened when it is first needed. */
#include "tables/rules.h"

#include <stdlib.h>

#include "base/array.h"
#include "tables/cache/rule_cache.h"

struct rules {
	struct uwc_table *tables[UWC_SOURCE_COUNT]; /* NULL where a source has none */
	unsigned opened;
};

static void clear(void *data)
{
	struct rules *rules = data;

	for (struct uwc_table **table = rules->tables; table < rules->tables + rules->opened;
	     table++) {
		if (*table) {
			free((*table)->index);
			(*table)->ops->destroy(*table);
		}
	}
}

/* Moves a table's charges, and any failure, to its binary. */
static void pass_charges(struct uwc_binary *binary, struct uwc_table *table)
{
	uwc_charge(&binary->account, 0, table->account.bytes);
	uwc_allocated(&binary->account, !table->account.out_of_memory);
	table->account.bytes = 0;
}

/* Go's table is as quick to read as its entry in the cache, which is only for when it is gone. */
static void store_go_table(struct uwc_binary *binary)
{
	struct uwc_table *stored =
		binary->finder->options->cache_dir ? uwc_table_open(binary, UWC_SOURCE_GO) : NULL;

	if (stored && (stored = uwc_cache_replace_table(binary, stored)))
		stored->ops->destroy(stored);
}

/* The cache also stands in for files that are gone: the binary, or its debug file. */
static struct uwc_table *open_source(struct uwc_binary *binary, const struct rules *rules,
				     enum uwc_source source)
{
	if (!binary->arch)
		return NULL;
	if (source == UWC_SOURCE_GO)
		return binary->file ? uwc_table_open_go(binary, false)
				    : uwc_cache_open_table(binary, UWC_TABLE_GO);
	/*
	 * Go's .debug_frame may answer every question, so that Go's own table is never opened. But
	 * only that table gives rules that are safe for a reader of the cache who lacks the code.
	 */
	if (source == UWC_SOURCE_DEBUG_FRAME)
		store_go_table(binary);

	struct uwc_table *table = uwc_table_open(binary, source);

	if (table)
		return uwc_cache_replace_table(binary, table);
	if (source == UWC_SOURCE_SEPARATE_DEBUG_FRAME && !rules->tables[UWC_SOURCE_DEBUG_FRAME])
		return uwc_cache_open_table(binary, UWC_TABLE_DEBUG_FRAME);
	if (source == UWC_SOURCE_EH_FRAME && !binary->file)
		return uwc_cache_open_table(binary, UWC_TABLE_EH_FRAME);
	if (source == UWC_SOURCE_ARCH_INDEX && !binary->file)
		return uwc_cache_open_table(binary, UWC_TABLE_ARCH_INDEX);
	return NULL;
}

/* Sources have to be asked for in order. NULL if this one has no table. */
static struct uwc_table *table_of(struct uwc_binary *binary, enum uwc_source source)
{
	struct rules *rules = uwc_binary_part(binary, UWC_PART_RULES, sizeof(*rules), clear);

	/* It is asked for each time, since one that was missing may have come. */
	if (source == UWC_SOURCE_SEPARATE_DEBUG_FRAME && binary->file && binary->arch)
		uwc_binary_debug_file(binary);
	if (!rules || binary->account.out_of_memory || binary->awaits_file)
		return NULL;
	if (source == rules->opened) {
		rules->tables[source] = open_source(binary, rules, source);
		rules->opened++;
		if (rules->tables[source])
			uwc_table_add_index(rules->tables[source], &binary->account);
	}
	return rules->tables[source];
}

static bool find_in(struct uwc_binary *binary, struct uwc_table *table, uint64_t vaddr,
		    struct uwc_row *row)
{
	size_t count = uwc_table_count_up_to(table, vaddr);

	if (!count)
		return false;

	size_t entries_read = table->entries_read;
	struct uwc_table_entry entry = table->ops->read(table, count - 1);
	uint64_t row_end;

	if (!uwc_range_has(entry.function, vaddr))
		return false;

	bool found = table->ops->rule_at(table, count - 1, vaddr, &row->rule, &row_end);

	row->function = entry.function;
	row->method = table->method;
	row->has_epilogue = found && entry.has_epilogue;
	if (table->entries_read == entries_read)
		binary->counters->rule_hits++;
	else
		binary->counters->rule_misses++;
	return found;
}

bool uwc_rules_find(struct uwc_binary *binary, uint64_t vaddr, struct uwc_row *row)
{
	bool found = false;

	for (enum uwc_source source = 0; source < UWC_SOURCE_COUNT && !found; source++) {
		struct uwc_table *table = table_of(binary, source);

		if (table) {
			found = find_in(binary, table, vaddr, row);
			pass_charges(binary, table);
		}
	}
	return found;
}

/* Sets *range to the entry that covers `vaddr`, or else narrows it to this table's gap. */
static bool cover(struct uwc_table *table, uint64_t vaddr, struct uwc_range *range)
{
	size_t count = uwc_table_count_up_to(table, vaddr);

	if (count) {
		struct uwc_range function = table->ops->read(table, count - 1).function;

		if (vaddr < function.end) {
			*range = function;
			return true;
		}
		range->start = UWC_MAX(range->start, function.end);
	}
	if (count < table->count)
		range->end = UWC_MIN(range->end, table->ops->start(table, count));
	return false;
}

bool uwc_rules_function(struct uwc_binary *binary, uint64_t vaddr, struct uwc_range *function)
{
	bool covered = false;

	*function = (struct uwc_range){ 0, UINT64_MAX };
	for (enum uwc_source source = 0; source < UWC_SOURCE_COUNT && !covered; source++) {
		struct uwc_table *table = table_of(binary, source);

		if (table) {
			covered = cover(table, vaddr, function);
			pass_charges(binary, table);
		}
	}
	return covered;
}
