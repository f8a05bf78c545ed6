/* SPDX-License-Identifier: MIT */
/* Makes a table of each listed file, and works out how its addresses relate to a mapping's. */
#include "input/perfdata/simpleperf/symbols.h"

#include <stdlib.h>

#include "input/perfdata/simpleperf/file_list.h"
#include "names/recorded_symbols.h"

/* In the mapping that simpleperf makes up for a compiled Java method. */
#define PROTECTION_JIT_METHOD 0x4000

struct symbol_file {
	uint64_t type; /* these three are as in struct uwc_listed_file */
	uint64_t code_vaddr;
	uint64_t code_offset;
	struct uwc_recorded_table *table;
};

/* The size is 0 if out of memory. */
static struct uwc_recorded_symbols make_table(struct uwc_arena *arena, struct uwc_listed_file *file)
{
	size_t count = file->symbols.count;
	size_t size =
		sizeof(struct uwc_recorded_table) + count * sizeof(struct uwc_recorded_symbol);

	for (size_t i = 0; i < count; i++)
		size += file->symbols.items[i].name.left + 1;

	struct uwc_recorded_table *table = uwc_arena_alloc(arena, size);

	if (!table || !UWC_ARRAY_SORT(NULL, file->symbols))
		return (struct uwc_recorded_symbols){ 0 };

	char *names = (char *)(table->symbols + count);
	char *end = names;

	*table = (struct uwc_recorded_table){ .count = count };
	for (size_t i = 0; i < count; i++) {
		const struct uwc_listed_symbol *symbol = &file->symbols.items[i];

		/* A symbol without a name covers nothing. */
		table->symbols[i] = (struct uwc_recorded_symbol){ .start = symbol->start,
								  .name_at = end - names };
		if (symbol->name.left && symbol->name.at[0]) {
			table->symbols[i].size = UWC_MIN(symbol->size, UINT32_MAX);
			end = mempcpy(end, symbol->name.at, symbol->name.left);
		}
		*end++ = '\0';
	}
	return (struct uwc_recorded_symbols){ table, end - (char *)table };
}

/* False if out of memory. */
static bool add_file(struct uwc_simpleperf_symbols *symbols, struct uwc_dsos *dsos,
		     struct uwc_listed_file *listed)
{
	const char *text = (const char *)listed->path.at;
	struct uwc_string *path = uwc_dsos_intern(dsos, text, strnlen(text, listed->path.left));

	if (!path || path->symbols.size || listed->symbols.count == 0)
		return path;
	path->symbols = make_table(&symbols->arena, listed);

	struct symbol_file file = { listed->type, listed->code_vaddr, listed->code_offset,
				    path->symbols.table };
	void *kept = uwc_arena_copy(&symbols->arena, &file, sizeof(file));

	return file.table && kept && uwc_map_add(&symbols->by_path, (uintptr_t)path, kept);
}

int uwc_simpleperf_symbols_read(struct uwc_simpleperf_symbols *symbols, struct uwc_dsos *dsos,
				const struct uwc_feature *feature, bool big_endian)
{
	struct uwc_cursor list = uwc_cursor_over(feature->bytes, feature->size, big_endian);
	struct uwc_listed_file file = { 0 };
	int error = 0;

	for (int result; error != UNWCORE_E_NO_MEMORY &&
			 (result = uwc_file_list_next(&list, feature->id, &file)) != 0;) {
		if (result < 0)
			error = result;
		else if (!add_file(symbols, dsos, &file))
			error = UNWCORE_E_NO_MEMORY;
	}
	free(file.symbols.items);
	return error;
}

/* simpleperf chose the symbols to keep by these same sums. */
static uint64_t bias_of(const struct symbol_file *file, const struct uwc_mmap *map)
{
	bool has_offset = file->code_offset != UWC_UNKNOWN_OFFSET;

	switch (file->type) {
	case UWC_LISTED_KERNEL_MODULE:
		return file->code_vaddr - map->start - (has_offset ? file->code_offset : 0);
	case UWC_LISTED_ELF:
		return file->code_vaddr - (has_offset ? file->code_offset : map->file_off);
	default:
		return 0;
	}
}

bool uwc_simpleperf_symbols_map(const struct uwc_simpleperf_symbols *symbols, struct uwc_dsos *dsos,
				struct uwc_mmap *map, uint32_t protection, bool in_kernel)
{
	if (symbols->by_path.count == 0)
		return true;

	struct uwc_string *path = uwc_dsos_intern(dsos, map->name, map->name_length);
	struct uwc_string *kernel = uwc_dsos_intern(dsos, UWC_KERNEL_PATH, strlen(UWC_KERNEL_PATH));

	if (!path || !kernel)
		return false;

	const struct symbol_file *file = uwc_map_find_address(&symbols->by_path, path);

	if (!file) {
		/* A module whose file simpleperf could not read is named from kallsyms. */
		if (in_kernel)
			path->symbols = kernel->symbols;
	} else if ((protection & PROTECTION_JIT_METHOD) || file->type == UWC_LISTED_SYMBOL_MAP) {
		map->file_off = map->start;
		map->executable = true;
	} else if (file->type == UWC_LISTED_DEX) {
		map->executable = true;
	} else if (map->executable) {
		file->table->bias = bias_of(file, map);
	}
	return true;
}

void uwc_simpleperf_symbols_clear(struct uwc_simpleperf_symbols *symbols)
{
	uwc_map_clear(&symbols->by_path, NULL);
	uwc_arena_clear(&symbols->arena);
}
