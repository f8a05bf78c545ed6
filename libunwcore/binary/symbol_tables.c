/* SPDX-License-Identifier: MIT */
/* Opening a binary's symbol tables, and the questions that they answer about functions. */
#include "binary/symbol_tables.h"

#include <gelf.h>

#include "elf/decompress.h"

#define MAX_HASH_CANDIDATES 256
#define MAX_LOCAL_LABELS 256 /* in one function */

static void destroy(void *data)
{
	struct uwc_tables *tables = data;

	for (size_t i = 0; i < UWC_TABLE_COUNT; i++)
		uwc_symtab_close(&tables->symtabs[i]);
	uwc_pages_free(tables->loaded.data, uwc_section_footprint(&tables->loaded));
	if (tables->minidebug)
		uwc_elf_close(tables->minidebug);
	free(tables->relocs.items);
	free(tables->imports.items);
	free(tables->stubs.items);
	free(tables->tails.items);
	free(tables);
}

struct uwc_tables *uwc_tables_of(struct uwc_binary *binary)
{
	struct uwc_part *part = &binary->parts[UWC_PART_LINKAGE];
	struct uwc_tables *tables = part->data;

	if (!tables) {
		tables = calloc(1, sizeof(*tables));
		if (!tables)
			return NULL;
		*part = (struct uwc_part){ tables, destroy, sizeof(*tables) };
		uwc_dynamic_read(binary, &tables->dynamic);
	}
	tables->binary = binary;
	tables->ledger.bytes = &part->bytes;
	return tables;
}

static bool attach_loaded(struct uwc_tables *tables)
{
	const struct uwc_binary *binary = tables->binary;
	uint64_t size = 0;

	for (size_t i = 0; i < binary->segment_count; i++)
		size = UWC_MAX(size, binary->segments[i].file_off + binary->segments[i].file_size);
	if (tables->loaded.data || !uwc_section_at(&tables->loaded, binary->file, 0, size))
		return true;

	void *pages = uwc_pages_new(uwc_section_footprint(&tables->loaded));

	if (pages)
		uwc_section_attach(&tables->loaded, pages, &tables->ledger);
	return uwc_fed(&tables->ledger, pages);
}

static bool open_dynamic(struct uwc_tables *tables, struct uwc_symtab *table)
{
	const struct uwc_elf *file = tables->binary->file;
	const struct uwc_dynamic *dynamic = &tables->dynamic;
	struct uwc_section strings;
	bool fed = attach_loaded(tables) &&
		   uwc_symtab_open_section(table, &tables->ledger, file, SHT_DYNSYM);

	if (fed && !table->file && dynamic->symbols && dynamic->strings &&
	    uwc_section_at(&strings, file, dynamic->strings, dynamic->strings_size))
		fed = uwc_symtab_open(table, &tables->ledger, dynamic->symbols,
				      uwc_dynamic_symbol_count(&tables->loaded, dynamic), &strings);
	table->versions = dynamic->versions;
	return fed;
}

static bool open_minidebug(struct uwc_tables *tables, struct uwc_symtab *table)
{
	struct uwc_binary *binary = tables->binary;

	if (!tables->minidebug) {
		const struct uwc_identity *identity = uwc_module_identity(binary->module);
		struct uwc_elf *inner;
		int status = uwc_unpack_minidebug(binary->file, &inner);

		if (status == UNWCORE_E_NO_MEMORY || status == UNWCORE_E_NOT_FOUND)
			return uwc_fed(&tables->ledger, status == UNWCORE_E_NOT_FOUND);
		if (status < 0) {
			uwc_log(identity->store, UNWCORE_LOG_WARNING,
				"%s: cannot read its MiniDebugInfo (xz): %s", identity->id.path,
				unwcore_strerror(status));
			return true;
		}
		tables->minidebug = inner;
		*tables->ledger.bytes += inner->size + UWC_OPEN_ELF_BYTES;
	}
	return uwc_symtab_open_section(table, &tables->ledger, tables->minidebug, SHT_SYMTAB);
}

static bool open_debug(struct uwc_tables *tables, struct uwc_symtab *table)
{
	const struct uwc_elf *debug;

	if (!uwc_fed(&tables->ledger, uwc_debug_file_of(tables->binary, &debug)) ||
	    (debug && !uwc_symtab_open_section(table, &tables->ledger, debug, SHT_SYMTAB)))
		return false;
	return table->file || !tables->binary->file || open_minidebug(tables, table);
}

struct uwc_symtab *uwc_tables_open(struct uwc_tables *tables, enum uwc_table_kind kind)
{
	struct uwc_symtab *table = &tables->symtabs[kind];
	const struct uwc_elf *file = tables->binary->file;

	if (tables->opened[kind])
		return table;
	if (kind == UWC_TABLE_DEBUG)
		tables->opened[kind] = open_debug(tables, table);
	else if (file && kind == UWC_TABLE_DYNAMIC)
		tables->opened[kind] = open_dynamic(tables, table);
	else if (file)
		tables->opened[kind] =
			uwc_symtab_open_section(table, &tables->ledger, file, SHT_SYMTAB);
	return table;
}

struct uwc_symtab *uwc_tables_indexed(struct uwc_tables *tables, enum uwc_table_kind kind)
{
	struct uwc_symtab *table = uwc_tables_open(tables, kind);

	uwc_symtab_index(table);
	return table;
}

static struct uwc_symbol symbol_of(const struct uwc_entry *entry, bool is_label)
{
	return (struct uwc_symbol){ entry->start, is_label ? 0 : entry->size, entry->mode,
				    GELF_ST_TYPE(entry->info) == STT_GNU_IFUNC };
}

/* An untyped local label is as likely to be the head of a loop as the start of a function. */
static const struct uwc_entry *entry_label_before(const struct uwc_symtab *table, uint64_t vaddr)
{
	const struct uwc_entry *label = uwc_symtab_label_before(table, vaddr);

	for (unsigned steps = 0; label && steps < MAX_LOCAL_LABELS; steps++, label--) {
		if (label->info != GELF_ST_INFO(STB_LOCAL, STT_NOTYPE))
			return label;
		if (label == table->labels.items)
			break;
	}
	return NULL;
}

bool uwc_linkage_function(struct uwc_binary *binary, uint64_t vaddr, struct uwc_symbol *symbol)
{
	struct uwc_tables *tables = uwc_tables_of(binary);
	bool found = false;

	for (unsigned kind = 0; tables && kind < UWC_TABLE_COUNT; kind++) {
		if (kind == UWC_TABLE_DEBUG && tables->symtabs[UWC_TABLE_FULL].file)
			break;

		const struct uwc_symtab *table = uwc_tables_indexed(tables, kind);
		const struct uwc_entry *holder = uwc_symtab_holder(table, vaddr);

		if (holder) {
			*symbol = symbol_of(holder, false);
			return true;
		}

		const struct uwc_entry *nearest[] = { uwc_symtab_function_before(table, vaddr),
						      entry_label_before(table, vaddr) };

		for (size_t i = 0; i < UWC_COUNT(nearest); i++) {
			if (nearest[i] && (!found || nearest[i]->start > symbol->start)) {
				*symbol = symbol_of(nearest[i], i == 1);
				found = true;
			}
		}
	}
	return found;
}

bool uwc_linkage_run(struct uwc_binary *binary, uint64_t vaddr, struct uwc_code_run *run)
{
	struct uwc_tables *tables = uwc_tables_of(binary);

	if (!tables)
		return false;

	const struct uwc_symtab *table = uwc_tables_indexed(tables, UWC_TABLE_FULL);

	if (!table->file)
		table = uwc_tables_indexed(tables, UWC_TABLE_DEBUG);

	size_t count = UWC_LIST_UP_TO(table->marks, vaddr);
	const struct uwc_entry *mark = count ? &table->marks.items[count - 1] : NULL;

	if (!mark || vaddr - mark->start >= mark->size)
		return false;
	*run = (struct uwc_code_run){ mark->start, mark->start + mark->size, mark->mode,
				      mark->is_data };
	if (count < table->marks.count)
		run->end = UWC_MIN(run->end, mark[1].start);
	return true;
}

size_t uwc_linkage_exports(struct uwc_binary *binary, const char *name, struct uwc_symbol *symbols,
			   size_t capacity)
{
	struct uwc_tables *tables = binary->file ? uwc_tables_of(binary) : NULL;
	uint32_t indexes[MAX_HASH_CANDIDATES];
	size_t count = 0;

	if (!tables)
		return 0;

	struct uwc_symtab *table = uwc_tables_open(tables, UWC_TABLE_DYNAMIC);
	size_t candidates = uwc_dynamic_candidates(&tables->loaded, &tables->dynamic, name, indexes,
						   UWC_COUNT(indexes));

	for (size_t i = 0; i < candidates && count < capacity; i++) {
		struct uwc_raw_symbol raw;

		if (!uwc_symtab_read(table, &tables->loaded, indexes[i], &raw) ||
		    raw.section == SHN_UNDEF)
			continue;

		unsigned type = GELF_ST_TYPE(raw.info);
		const char *found = uwc_symtab_string(table, raw.name);
		uint8_t mode = raw.value & table->mode_mask;

		if (found && strcmp(found, name) == 0 &&
		    (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE))
			symbols[count++] = (struct uwc_symbol){ raw.value - mode, raw.size, mode,
								type == STT_GNU_IFUNC };
	}
	return count;
}

static size_t add_names(struct uwc_symtab *table, const struct uwc_entry *entries, size_t end,
			uint64_t vaddr, const char **names, size_t capacity)
{
	size_t count = 0;

	while (end-- > 0 && entries[end].start == vaddr && count < capacity) {
		names[count] = uwc_symtab_string(table, entries[end].name);
		count += names[count] != NULL;
	}
	return count;
}

size_t uwc_linkage_export_names(struct uwc_binary *binary, uint64_t vaddr, const char **names,
				size_t capacity)
{
	struct uwc_tables *tables = uwc_tables_of(binary);

	if (!tables)
		return 0;

	struct uwc_symtab *table = uwc_tables_indexed(tables, UWC_TABLE_DYNAMIC);
	size_t count = add_names(table, table->functions.items,
				 UWC_LIST_UP_TO(table->functions, vaddr), vaddr, names, capacity);

	return count + add_names(table, table->labels.items, UWC_LIST_UP_TO(table->labels, vaddr),
				 vaddr, names + count, capacity - count);
}
