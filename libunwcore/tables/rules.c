/* SPDX-License-Identifier: MIT */
/* The order of a module's tables, each opened when it is first needed. */
#include "tables/rules.h"

#include <stdlib.h>

#include "base/array.h"
#include "tables/cache/cache.h"
#include "tables/coarse_index.h"

struct indexed_table {
	struct uwc_table *table; /* NULL if the source has none */
	struct uwc_coarse_index *index;
};

struct rules {
	struct indexed_table sources[UWC_SOURCE_COUNT];
	unsigned opened;
};

static void close_source(struct indexed_table *source)
{
	if (source->table)
		source->table->ops->destroy(source->table);
	free(source->index);
	*source = (struct indexed_table){ 0 };
}

static void destroy_rules(void *data)
{
	struct rules *rules = data;

	for (unsigned source = 0; source < rules->opened; source++)
		close_source(&rules->sources[source]);
	free(rules);
}

static struct rules *rules_of(struct uwc_binary *binary)
{
	struct uwc_part *part = &binary->parts[UWC_PART_RULES];

	if (!part->data) {
		part->data = calloc(1, sizeof(struct rules));
		part->destroy = destroy_rules;
	}
	return part->data;
}

static void charge(struct uwc_binary *binary, const struct rules *rules)
{
	size_t bytes = sizeof(*rules);

	for (unsigned source = 0; source < rules->opened; source++) {
		const struct indexed_table *open = &rules->sources[source];

		if (open->table)
			bytes += open->table->bytes +
				 uwc_coarse_index_bytes(open->index->step_count);
	}
	binary->parts[UWC_PART_RULES].bytes = bytes;
}

/* The cache also stands in for files that are gone: the binary, or its debug file. */
static int open_source(struct uwc_binary *binary, const struct rules *rules, enum uwc_source source,
		       struct uwc_table **table)
{
	int error = uwc_table_open(binary, source, table);

	if (error || !binary->arch)
		return error;
	if (*table) {
		uwc_cache_exchange(binary, table);
		return 0;
	}
	if (source == UWC_SOURCE_SEPARATE_DEBUG_FRAME &&
	    !rules->sources[UWC_SOURCE_DEBUG_FRAME].table)
		return uwc_cache_recall(binary, UWC_TABLE_DEBUG_FRAME, table);
	if (source == UWC_SOURCE_EH_FRAME && !binary->file)
		return uwc_cache_recall(binary, UWC_TABLE_EH_FRAME, table);
	if (source == UWC_SOURCE_ARCH_INDEX && !binary->file)
		return uwc_cache_recall(binary, UWC_TABLE_ARCH_INDEX, table);
	return 0;
}

/* Sources are asked for in order. NULL if out of memory. */
static const struct indexed_table *source_of(struct uwc_binary *binary, struct rules *rules,
					     enum uwc_source source)
{
	struct indexed_table *open = &rules->sources[source];

	if (source < rules->opened)
		return open;
	if (open_source(binary, rules, source, &open->table) < 0)
		return NULL;
	if (open->table && !(open->index = uwc_coarse_index_new(open->table))) {
		close_source(open);
		return NULL;
	}
	rules->opened++;
	return open;
}

static int find_in(const struct indexed_table *source, unwcore_store *store, uint64_t vaddr,
		   struct uwc_row *row)
{
	struct uwc_table *table = source->table;
	size_t count = table ? uwc_coarse_count_up_to(source->index, table, vaddr) : 0;

	if (!count)
		return 0;

	size_t entry = count - 1;
	size_t entries_read = table->entries_read;
	struct uwc_range function = { table->ops->start(table, entry),
				      table->ops->end(table, entry) };
	uint64_t row_end;

	if (vaddr < function.start || vaddr >= function.end)
		return 0;

	int found = table->ops->compile(table, entry, vaddr, &row->rule, &row_end);

	row->function = function;
	row->method = table->method;
	row->has_epilogue = found > 0 && table->ops->has_epilogue(table, entry);
	uwc_store_count(store, table->entries_read == entries_read ? UWC_COUNTER_RULE_HITS
								   : UWC_COUNTER_RULE_MISSES);
	return found;
}

int uwc_rules_find(struct uwc_binary *binary, uint64_t vaddr, struct uwc_row *row)
{
	unwcore_store *store = uwc_module_identity(binary->module)->store;
	struct rules *rules = rules_of(binary);
	int found = 0;

	if (!rules)
		return UNWCORE_E_NO_MEMORY;
	for (enum uwc_source source = 0; source < UWC_SOURCE_COUNT && !found; source++) {
		const struct indexed_table *open = source_of(binary, rules, source);

		found = open ? find_in(open, store, vaddr, row) : UNWCORE_E_NO_MEMORY;
	}
	charge(binary, rules);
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
	struct rules *rules = rules_of(binary);
	bool covered = false;

	*function = (struct uwc_range){ 0, UINT64_MAX };
	binary->starved |= !rules;
	if (!rules)
		return false;
	for (enum uwc_source source = 0; source < UWC_SOURCE_COUNT && !covered; source++) {
		const struct indexed_table *open = source_of(binary, rules, source);

		if (!open) {
			binary->starved = true;
			break;
		}
		covered = open->table && cover(open, vaddr, function);
	}
	charge(binary, rules);
	return covered;
}
