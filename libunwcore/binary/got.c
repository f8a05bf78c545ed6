/* SPDX-License-Identifier: MIT */
/* What the loader puts in a binary's GOT slots, from its dynamic relocations. */
#include "base/bytes.h"
#include "binary/linkage_tables.h"

struct reloc_reader {
	struct uwc_linkage *linkage;
	bool has_addends;
};

static struct uwc_reloc decode(const uint8_t *record, unsigned word_size, bool has_addends)
{
	struct uwc_reloc reloc = { .has_addend = has_addends };

	if (word_size == 8) {
		reloc.vaddr = uwc_le64(record);
		reloc.type = uwc_le32(record + 8) & INT32_MAX;
		reloc.symbol = uwc_le32(record + 12);
		reloc.addend = has_addends ? uwc_le64(record + 16) : 0;
	} else {
		reloc.vaddr = uwc_le32(record);
		reloc.type = record[4];
		reloc.symbol = uwc_le32(record + 4) >> 8;
		reloc.addend = has_addends ? uwc_le32(record + 8) : 0;
	}
	return reloc;
}

static bool binds_name(const struct uwc_arch *arch, const struct uwc_reloc *reloc)
{
	return reloc->type == arch->reloc_jump_slot || reloc->type == arch->reloc_glob_dat;
}

static bool add_reloc(void *context, const uint8_t *record, uint64_t index)
{
	const struct reloc_reader *reader = context;
	struct uwc_linkage *linkage = reader->linkage;
	const struct uwc_arch *arch = linkage->binary->arch;
	struct uwc_reloc reloc = decode(record, linkage->dynamic.word_size, reader->has_addends);

	if (!uwc_may_take_step(linkage->account, index))
		return false;
	if (!binds_name(arch, &reloc) && reloc.type != arch->reloc_irelative &&
	    reloc.type != arch->reloc_relative)
		return true;
	return UWC_ARRAY_ADD(linkage->account, linkage->relocs, reloc);
}

void uwc_linkage_load_relocs(struct uwc_linkage *linkage)
{
	if (linkage->has_relocs)
		return;
	linkage->has_relocs = true;
	for (size_t i = 0; i < UWC_RELOC_TABLE_COUNT; i++) {
		const struct uwc_reloc_table *table = &linkage->dynamic.relocs[i];
		struct reloc_reader reader = { linkage, table->has_addends };
		size_t size = uwc_reloc_size(&linkage->dynamic, table->has_addends);

		uwc_elf_each_record(linkage->binary->file,
				    table->file_off + table->relative_count * size,
				    table->count - table->relative_count, size, add_reloc, &reader);
	}
	UWC_ARRAY_SORT(linkage->account, linkage->relocs);
}

/* A large library has megabytes of these, so they are searched where they are. */
static bool find_relative(const struct uwc_linkage *linkage, const struct uwc_reloc_table *table,
			  uint64_t vaddr, struct uwc_reloc *reloc)
{
	size_t size = uwc_reloc_size(&linkage->dynamic, table->has_addends);
	uint8_t record[sizeof(Elf64_Rela)];

	for (uint64_t low = 0, high = table->relative_count; low < high;) {
		uint64_t middle = low + (high - low) / 2;

		if (uwc_elf_read(linkage->binary->file, table->file_off + middle * size, record,
				 size) != size)
			return false;
		*reloc = decode(record, linkage->dynamic.word_size, table->has_addends);
		if (reloc->vaddr == vaddr)
			return true;
		if (reloc->vaddr < vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

static bool find_reloc(const struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_reloc *reloc)
{
	size_t count = UWC_ARRAY_UP_TO(linkage->relocs, vaddr);

	if (count && linkage->relocs.items[count - 1].vaddr == vaddr) {
		*reloc = linkage->relocs.items[count - 1];
		return true;
	}
	for (size_t i = 0; i < UWC_RELOC_TABLE_COUNT; i++)
		if (find_relative(linkage, &linkage->dynamic.relocs[i], vaddr, reloc))
			return true;
	return false;
}

/* NULL if there is none. Most GOT entries of C++ are for vtables, whose names are seldom needed. */
static const char *import_name(struct uwc_linkage *linkage, const struct uwc_reloc *reloc,
			       bool skips_objects)
{
	struct uwc_symtab *table = uwc_linkage_symtab(linkage, UWC_SYMTAB_DYNAMIC);
	struct uwc_raw_symbol symbol;

	if (!uwc_symtab_read(table, &linkage->loaded, reloc->symbol, &symbol) ||
	    (skips_objects && GELF_ST_TYPE(symbol.info) == STT_OBJECT))
		return NULL;
	return uwc_symtab_string(table, symbol.name);
}

uint64_t uwc_binary_stored_word(struct uwc_binary *binary, uint64_t vaddr)
{
	uint8_t bytes[8] = { 0 };
	size_t size = binary->arch->word_size;

	return uwc_binary_read(binary, vaddr, bytes, size) == size ? uwc_le64(bytes) : 0;
}

static bool is_code(const struct uwc_binary *binary, uint64_t vaddr)
{
	const struct uwc_segment *segment = vaddr ? uwc_binary_segment(binary, vaddr) : NULL;

	return segment && segment->executable;
}

bool uwc_binary_got_slot(struct uwc_binary *binary, uint64_t vaddr, struct uwc_got_slot *slot)
{
	struct uwc_linkage *linkage = uwc_linkage_of_code(binary);
	const struct uwc_arch *arch = binary->arch;
	struct uwc_reloc reloc;

	if (!linkage)
		return false;
	uwc_linkage_load_relocs(linkage);
	*slot = (struct uwc_got_slot){ .kind = UWC_GOT_ADDRESS };
	if (!find_reloc(linkage, vaddr, &reloc)) {
		/* Packed relative relocations and fixed addresses leave the target in place. */
		if (vaddr - linkage->dynamic.relro_start >= linkage->dynamic.relro_size)
			return false;
		slot->target = uwc_binary_stored_word(binary, vaddr);
		if (!is_code(binary, slot->target))
			return false;
	} else if (binds_name(arch, &reloc)) {
		slot->kind = UWC_GOT_IMPORT;
		slot->for_plt = reloc.type == arch->reloc_jump_slot;
		slot->name = import_name(linkage, &reloc, false);
		return slot->name != NULL;
	} else {
		if (reloc.type == arch->reloc_irelative)
			slot->kind = UWC_GOT_IFUNC;
		slot->target =
			reloc.has_addend ? reloc.addend : uwc_binary_stored_word(binary, vaddr);
	}
	slot->mode = slot->target & arch->mode_mask;
	slot->target -= slot->mode;
	return true;
}

static void load_imports(struct uwc_linkage *linkage)
{
	linkage->has_imports = true;
	uwc_linkage_load_relocs(linkage);
	for (size_t i = 0; i < linkage->relocs.count; i++) {
		const struct uwc_reloc *reloc = &linkage->relocs.items[i];
		const char *name = binds_name(linkage->binary->arch, reloc)
					   ? import_name(linkage, reloc, true)
					   : NULL;

		if (!name)
			continue;

		struct uwc_import import = { uwc_hash(name, strlen(name)), reloc->vaddr, name };

		if (!UWC_ARRAY_ADD(linkage->account, linkage->imports, import))
			break;
	}
	UWC_ARRAY_SORT(linkage->account, linkage->imports);
}

size_t uwc_binary_import_slots(struct uwc_binary *binary, const char *name, uint64_t *slots,
			       size_t capacity)
{
	struct uwc_linkage *linkage = uwc_linkage_of_code(binary);
	uint64_t hash = uwc_hash(name, strlen(name));
	size_t count = 0;

	if (!linkage)
		return 0;
	if (!linkage->has_imports)
		load_imports(linkage);

	const struct uwc_import *imports = linkage->imports.items;

	for (size_t at = UWC_ARRAY_UP_TO(linkage->imports, hash);
	     at-- > 0 && imports[at].name_hash == hash && count < capacity;)
		if (strcmp(imports[at].name, name) == 0)
			slots[count++] = imports[at].slot;
	return count;
}
