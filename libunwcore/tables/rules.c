/* SPDX-License-Identifier: MIT */
/* The order of a module's tables, each opened when it is first needed. */
#include "tables/rules.h"

#include <stdlib.h>

#include "base/array.h"
#include "tables/cache/rule_cache.h"
#include "tables/coarse_index.h"

struct indexed_table {
	struct uwc_table *table; /* NULL if the source has none */
	struct uwc_coarse_index *index;
};

struct rules {
	struct indexed_table sources[UWC_SOURCE_COUNT];
	unsigned opened;
};

static void clear(void *data)
{
	struct rules *rules = data;

	for (struct indexed_table *source = rules->sources; source < rules->sources + rules->opened;
	     source++) {
		if (source->table)
			source->table->ops->destroy(source->table);
		free(source->index);
	}
}

/* The cache also stands in for files that are gone: the binary, or its debug file. */
static struct uwc_table *open_source(struct uwc_binary *binary, const struct rules *rules,
				     enum uwc_source source)
{
	struct uwc_table *table = uwc_table_open(binary, source);

	if (table)
		return uwc_cache_replace_table(binary, table);
	if (!binary->arch)
		return NULL;
	if (source == UWC_SOURCE_SEPARATE_DEBUG_FRAME &&
	    !rules->sources[UWC_SOURCE_DEBUG_FRAME].table)
		return uwc_cache_open_table(binary, UWC_TABLE_DEBUG_FRAME);
	if (source == UWC_SOURCE_EH_FRAME && !binary->file)
		return uwc_cache_open_table(binary, UWC_TABLE_EH_FRAME);
	if (source == UWC_SOURCE_ARCH_INDEX && !binary->file)
		return uwc_cache_open_table(binary, UWC_TABLE_ARCH_INDEX);
	return NULL;
}

/* Sources have to be asked for in order. NULL if this one has no table. */
static const struct indexed_table *source_of(struct uwc_binary *binary, enum uwc_source source)
{
	struct rules *rules = uwc_binary_part(binary, UWC_PART_RULES, sizeof(*rules), clear);

	if (!rules || binary->account.out_of_memory)
		return NULL;

	struct indexed_table *open = &rules->sources[source];

	if (source == rules->opened) {
		open->table = open_source(binary, rules, source);
		rules->opened++;
		if (open->table) {
			open->index = uwc_coarse_index_new(&binary->account, open->table);
			uwc_table_settle(open->table, 0, &binary->account);
		}
	}
	return open->index ? open : NULL;
}

static bool find_in(struct uwc_binary *binary, const struct indexed_table *source, uint64_t vaddr,
		    struct uwc_row *row)
{
	struct uwc_table *table = source->table;
	size_t count = uwc_coarse_count_up_to(source->index, table, vaddr);

	if (!count)
		return false;

	size_t entry = count - 1;
	size_t entries_read = table->entries_read;
	struct uwc_range function = { table->ops->start(table, entry),
				      table->ops->end(table, entry) };
	uint64_t row_end;

	if (!uwc_range_has(function, vaddr))
		return false;

	bool found = table->ops->rule_at(table, entry, vaddr, &row->rule, &row_end);

	row->function = function;
	row->method = table->method;
	row->has_epilogue = found && table->ops->has_epilogue(table, entry);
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
		const struct indexed_table *open = source_of(binary, source);

		if (!open)
			continue;

		size_t before = open->table->account.bytes;

		found = find_in(binary, open, vaddr, row);
		uwc_table_settle(open->table, before, &binary->account);
	}
	return found;
}

/* Sets *range to the entry that covers `vaddr`, or else narrows it to this table's gap. */
static bool cover(const struct indexed_table *source, uint64_t vaddr, struct uwc_range *range)
{
	struct uwc_table *table = source->table;
	size_t count = uwc_coarse_count_up_to(source->index, table, vaddr);

	if (count) {
		uint64_t end = table->ops->end(table, count - 1);

		if (vaddr < end) {
			*range = (struct uwc_range){ table->ops->start(table, count - 1), end };
			return true;
		}
		range->start = UWC_MAX(range->start, end);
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
		const struct indexed_table *open = source_of(binary, source);

		if (!open)
			continue;

		size_t before = open->table->account.bytes;

		covered = cover(open, vaddr, function);
		uwc_table_settle(open->table, before, &binary->account);
	}
	return covered;
}
