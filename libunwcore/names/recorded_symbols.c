/* SPDX-License-Identifier: MIT */
/* Naming a frame by the recording's own symbols, where its files have none for it. */
#include "names/recorded_symbols.h"

#include "names/query.h"
#include "store/module.h"

static const struct uwc_recorded_symbol *find_symbol(const struct uwc_recorded_table *table,
						     uint64_t addr)
{
	size_t count =
		uwc_count_up_to(table->symbols, table->count, sizeof(table->symbols[0]), addr);

	return count && addr - table->symbols[count - 1].start < table->symbols[count - 1].size
		       ? &table->symbols[count - 1]
		       : NULL;
}

void uwc_rename_by_recording(const struct uwc_query *query, uint8_t mode_mask)
{
	const struct uwc_identity *identity = uwc_module_identity(query->frame.module);
	const struct uwc_recorded_table *table = identity->symbols.table;
	unwcore_names *names = query->names;

	if (!identity->symbols.size || !names->frames[query->index].count ||
	    names->account.out_of_memory)
		return;

	struct unwcore_name name = names->all.items[names->all.count - 1];
	bool is_vaddr = identity->id.kind != UNWCORE_MODULE_KERNEL &&
			!(query->frame.flags & UNWCORE_FRAME_FILE_OFFSET);
	uint64_t bias = is_vaddr ? 0 : table->bias;
	const struct uwc_recorded_symbol *symbol =
		find_symbol(table, uwc_query_address(query, is_vaddr ? mode_mask : 0) + bias);

	if (!symbol || (name.symbol && !(name.flags & UNWCORE_NAME_SYNTHETIC)))
		return;
	name.symbol = (const char *)(table->symbols + table->count) + symbol->name_at;
	name.start = symbol->start - bias;
	name.flags = 0;
	name.unnamed = UNWCORE_UNNAMED_NONE;
	names->all.count--;
	names->frames[query->index].count--;
	uwc_names_add_mangled(names, query->index, name, query->options->flags);
}
