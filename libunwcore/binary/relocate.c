/* SPDX-License-Identifier: MIT */
/* Placing a kernel module's sections, and relocating its symbols and DWARF. */
#include "binary/relocate.h"

#include <stdlib.h>

#include "arch/arch.h"
#include "base/array.h"
#include "base/bytes.h"
#include "base/log.h"
#include "base/strings.h"
#include "elf/section.h"

#define MAX_LINKED_BYTES (UINT64_C(2) << 30)
#define MAX_ADDRESS UINT32_MAX
#define FILE_ALIGNMENT 8

/* A field of an ELF structure in memory, in either class. */
#define FIELD(link, record, type, member)                                                          \
	((link)->is_wide                                                                           \
		 ? (struct elf_field){ (uint8_t *)(record) + offsetof(Elf64_##type, member),       \
				       sizeof(((Elf64_##type *)0)->member) }                       \
		 : (struct elf_field){ (uint8_t *)(record) + offsetof(Elf32_##type, member),       \
				       sizeof(((Elf32_##type *)0)->member) })
#define SIZE_OF(link, type) ((link)->is_wide ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

struct elf_field {
	uint8_t *at;
	size_t size;
};

struct module_section {
	GElf_Shdr header;
	const char *name;
	struct uwc_section stored; /* empty unless the copy keeps it */
	uint64_t addr;
	uint64_t offset; /* in the copy */
};

struct module_link {
	const struct uwc_elf *file;
	bool is_wide;
	struct uwc_account account;
	struct module_section *sections;
	size_t count;
	uint8_t *copy;
	uint64_t size;
	const struct module_section *symbols;
	bool has_bad_dwarf;
	/* While one table of relocations is applied. */
	const struct module_section *target;
	bool has_addends;
};

static uint64_t get(struct elf_field field)
{
	return field.size == 8 ? uwc_le64(field.at)
			       : (field.size == 4 ? uwc_le32(field.at) : uwc_le16(field.at));
}

static void put(struct elf_field field, uint64_t value)
{
	for (size_t i = 0; i < field.size; i++)
		field.at[i] = value >> 8 * i;
}

/* Of the DWARF, naming has no use for variables' locations, macros or unwind tables. */
static bool is_dwarf_for_names(const char *name)
{
	return uwc_starts_with(name, ".debug_") && !uwc_starts_with(name, ".debug_loc") &&
	       !uwc_starts_with(name, ".debug_mac") && strcmp(name, ".debug_frame") != 0;
}

static bool is_kept(const struct module_section *section)
{
	uint32_t type = section->header.sh_type;

	return type == SHT_SYMTAB || type == SHT_STRTAB || type == SHT_NOTE ||
	       section->header.sh_flags & SHF_EXECINSTR || is_dwarf_for_names(section->name) ||
	       uwc_starts_with(section->name, ".gnu_debug");
}

/*
 * The kernel resizes the first two on ARM and AArch64 as it loads a module. It keeps the code for
 * unloading only with CONFIG_MODULE_UNLOAD. So the file does not say where later sections lie.
 */
static bool has_unknown_size(const char *name)
{
	return strcmp(name, ".plt") == 0 || strcmp(name, ".text.ftrace_trampoline") == 0 ||
	       uwc_starts_with(name, ".exit");
}

/*
 * A module's address is that of its code. There the kernel puts the executable sections in the
 * order of their headers, each at its alignment, but for those that it frees after loading. Linux
 * 6.4 moved the data to other memory, and left the code as it was.
 */
static bool place_sections(struct module_link *link)
{
	uint64_t text_end = UWC_MODULE_TEXT, unplaced_end = UWC_MODULE_UNPLACED;
	bool is_sure = true;

	for (struct module_section *each = link->sections; each < link->sections + link->count;
	     each++) {
		const GElf_Shdr *header = &each->header;
		uint64_t alignment = UWC_MAX(header->sh_addralign, 1);

		is_sure &= !has_unknown_size(each->name);
		if (!(header->sh_flags & SHF_ALLOC))
			continue;
		if (alignment > MAX_ADDRESS || header->sh_size > MAX_ADDRESS)
			return false;

		bool is_text =
			header->sh_flags & SHF_EXECINSTR && !uwc_starts_with(each->name, ".init");
		uint64_t *end = is_text && is_sure ? &text_end : &unplaced_end;
		uint64_t base = end == &text_end ? UWC_MODULE_TEXT : UWC_MODULE_UNPLACED;

		each->addr = base + (*end - base + alignment - 1) / alignment * alignment;
		*end = each->addr + header->sh_size;
	}
	return text_end <= UWC_MODULE_UNPLACED && unplaced_end <= MAX_ADDRESS;
}

/* The copy has the ELF header, the section headers, and then the sections that it keeps. */
static bool read_headers(struct module_link *link)
{
	uint64_t stored_bytes = 0;

	link->size = SIZE_OF(link, Ehdr) + link->count * SIZE_OF(link, Shdr);
	for (size_t i = 0; i < link->count; i++) {
		struct module_section *section = &link->sections[i];
		Elf_Scn *scn = elf_getscn(link->file->elf, i);

		if (!gelf_getshdr(scn, &section->header))
			return false;
		section->name = uwc_elf_section_name(link->file, &section->header);
		if (section->header.sh_type == SHT_REL || section->header.sh_type == SHT_RELA)
			stored_bytes += UWC_MIN(section->header.sh_size, link->file->size);
		if (!is_kept(section) ||
		    !uwc_section_of(&section->stored, &link->account, link->file, scn))
			continue;
		if (section->header.sh_type == SHT_SYMTAB)
			link->symbols = section;
		section->offset = (link->size + FILE_ALIGNMENT - 1) & -(uint64_t)FILE_ALIGNMENT;
		link->size = section->offset + section->stored.size;
		stored_bytes += section->stored.stored_size;
	}
	/* Sections that overlap would multiply the work. */
	return link->symbols && stored_bytes <= link->file->size;
}

static bool copy_sections(struct module_link *link)
{
	for (struct module_section *each = link->sections; each < link->sections + link->count;
	     each++) {
		if (!each->stored.size ||
		    uwc_section_read_into(&each->stored, link->copy + each->offset))
			continue;
		if (!is_dwarf_for_names(each->name))
			return false;
		link->has_bad_dwarf = true;
	}
	return true;
}

/* NULL if there is no such symbol. */
static uint8_t *symbol_at(const struct module_link *link, uint64_t index)
{
	return index < link->symbols->stored.size / SIZE_OF(link, Sym)
		       ? link->copy + link->symbols->offset + index * SIZE_OF(link, Sym)
		       : NULL;
}

static void move_symbols(const struct module_link *link)
{
	uint8_t *symbol;

	for (uint64_t i = 0; (symbol = symbol_at(link, i)); i++) {
		uint64_t section = get(FIELD(link, symbol, Sym, st_shndx));
		struct elf_field value = FIELD(link, symbol, Sym, st_value);

		if (section < link->count)
			put(value, get(value) + link->sections[section].addr);
	}
}

/* DWARF has only relocations that add a symbol's value to a word. 0 for any other type. */
static size_t width_of(const struct uwc_elf *file, uint32_t type)
{
	const struct uwc_arch *arch =
		uwc_arch_by_elf(file->header.e_machine, uwc_elf_word_size(file));

	if (!arch || type == 0)
		return 0;
	if (type == arch->reloc_absolute_32)
		return sizeof(uint32_t);
	return type == arch->reloc_absolute_64 ? sizeof(uint64_t) : 0;
}

static bool apply(void *context, const uint8_t *record, uint64_t index)
{
	const struct module_link *link = context;
	uint64_t offset = get(FIELD(link, record, Rel, r_offset));
	uint64_t info = get(FIELD(link, record, Rel, r_info));
	uint32_t type = link->is_wide ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
	uint8_t *symbol = symbol_at(link, link->is_wide ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
	size_t width = width_of(link->file, type);
	uint64_t size = link->target->stored.size;

	(void)index;
	/* Type 0 does nothing, on every CPU. */
	if (!width || !symbol || offset > size || width > size - offset)
		return type == 0;

	struct elf_field word = { link->copy + link->target->offset + offset, width };
	uint64_t addend = get(link->has_addends ? FIELD(link, record, Rela, r_addend) : word);

	put(word, get(FIELD(link, symbol, Sym, st_value)) + addend);
	return true;
}

static void relocate_dwarf(struct module_link *link)
{
	for (size_t i = 0; i < link->count && !link->has_bad_dwarf; i++) {
		const GElf_Shdr *table = &link->sections[i].header;

		if ((table->sh_type != SHT_REL && table->sh_type != SHT_RELA) ||
		    table->sh_info >= link->count ||
		    !is_dwarf_for_names(link->sections[table->sh_info].name))
			continue;
		link->target = &link->sections[table->sh_info];
		link->has_addends = table->sh_type == SHT_RELA;

		size_t size = link->has_addends ? SIZE_OF(link, Rela) : SIZE_OF(link, Rel);

		link->has_bad_dwarf =
			table->sh_offset > link->file->size ||
			table->sh_size > link->file->size - table->sh_offset ||
			!uwc_elf_each_record(link->file, table->sh_offset, table->sh_size / size,
					     size, apply, link);
	}
}

/* Sections keep their numbers, since symbols refer to those. */
static bool write_headers(const struct module_link *link)
{
	size_t first = SIZE_OF(link, Ehdr), size = link->count * SIZE_OF(link, Shdr);

	if (uwc_elf_read(link->file, 0, link->copy, first) != first ||
	    uwc_elf_read(link->file, link->file->header.e_shoff, link->copy + first, size) != size)
		return false;
	put(FIELD(link, link->copy, Ehdr, e_type), ET_EXEC);
	put(FIELD(link, link->copy, Ehdr, e_phnum), 0);
	put(FIELD(link, link->copy, Ehdr, e_shoff), first);
	for (size_t i = 1; i < link->count; i++) {
		const struct module_section *section = &link->sections[i];
		uint8_t *header = link->copy + first + i * SIZE_OF(link, Shdr);

		put(FIELD(link, header, Shdr, sh_addr), section->addr);
		put(FIELD(link, header, Shdr, sh_offset), section->offset);
		put(FIELD(link, header, Shdr, sh_flags),
		    section->header.sh_flags & ~(uint64_t)SHF_COMPRESSED);
		if (!section->stored.size ||
		    (link->has_bad_dwarf && is_dwarf_for_names(section->name)))
			put(FIELD(link, header, Shdr, sh_type), SHT_NOBITS);
		else
			put(FIELD(link, header, Shdr, sh_size), section->stored.size);
	}
	return true;
}

static int make_copy(struct module_link *link)
{
	if (!uwc_elf_word_size(link->file) || !link->count || link->count >= SHN_LORESERVE)
		return UNWCORE_E_UNSUPPORTED;
	link->sections = calloc(link->count, sizeof(link->sections[0]));
	if (!link->sections)
		return UNWCORE_E_NO_MEMORY;
	if (!read_headers(link) || !place_sections(link))
		return UNWCORE_E_DAMAGED;
	if (link->size > MAX_LINKED_BYTES)
		return UNWCORE_E_LIMIT;
	link->copy = calloc(1, link->size);
	if (!link->copy)
		return UNWCORE_E_NO_MEMORY;

	bool is_copied = copy_sections(link);

	if (link->account.out_of_memory)
		return UNWCORE_E_NO_MEMORY;
	if (!is_copied)
		return UNWCORE_E_DAMAGED;
	move_symbols(link);
	relocate_dwarf(link);
	return write_headers(link) && !link->file->has_changed ? 0 : UNWCORE_E_DAMAGED;
}

bool uwc_is_kernel_module(const struct uwc_elf *file)
{
	GElf_Shdr header;

	if (file->header.e_type != ET_REL)
		return false;
	/* In a debug file the section has no contents. */
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));)
		if (gelf_getshdr(scn, &header) &&
		    strcmp(uwc_elf_section_name(file, &header), ".modinfo") == 0)
			return true;
	return false;
}

int uwc_link_kernel_module(struct uwc_elf **file)
{
	struct uwc_elf *original = *file;
	const char *name = original->path ? original->path : "a file that was supplied";
	struct module_link link = { .file = original,
				    .is_wide = uwc_elf_word_size(original) == 8,
				    .count = original->header.e_shnum };
	int error = make_copy(&link);

	*file = NULL;
	free(link.sections);
	if (error)
		free(link.copy);
	else
		error = uwc_elf_from_heap(link.copy, link.size, original->path, file);
	if (!error)
		(*file)->log = original->log;
	if (original->log && error && error != UNWCORE_E_NO_MEMORY)
		uwc_log(original->log, UNWCORE_LOG_WARNING,
			"%s: cannot take names from this kernel module: %s", name,
			unwcore_strerror(error));
	else if (original->log && !error && link.has_bad_dwarf)
		uwc_log(original->log, UNWCORE_LOG_WARNING,
			"%s: its DWARF cannot be relocated, so it has no inline frames or lines",
			name);
	uwc_elf_close(original);
	return error;
}
