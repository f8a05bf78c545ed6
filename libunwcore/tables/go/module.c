/* SPDX-License-Identifier: MIT */
/* Recognising a Go binary, and finding its `moduledata` (src/runtime/symtab.go in Go). */
#include "tables/go/module.h"

#include "base/bytes.h"
#include "binary/dynamic.h"
#include "binary/linkage.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* `moduledata` starts with the header's address, a slice for each array, and one for the index. */
#define SLICE_WORD(array) (1 + 3 * (size_t)(array))
#define INDEX_WORD SLICE_WORD(UWC_GO_ARRAY_COUNT)
#define TEXT_WORD 22
#define MODULE_WORDS 48
/* After its first 8 bytes, the header has two counts, `textStart` and each array's offset. */
#define HEADER_WORDS (3 + UWC_GO_ARRAY_COUNT)

#define CHUNK_BYTES 16384
#define NOTE_BYTES 1024
#define BUILD_INFO_MAGIC "\xff Go buildinf:"
/* Go's linker puts the build information first in the data, and others put it after C's. */
#define MAX_BUILD_INFO_OFFSET (UINT64_C(256) << 10)
/* Real programs have no other data that looks like `moduledata`. */
#define MAX_CANDIDATES 16
/* Go splits its text only where a branch could not span it, every 16 MiB or more. */
#define MAX_TEXTS 1024

static const struct uwc_go_layout layouts[] = {
	{ MAGIC_1_18, 38, 39, 40, 20, 12 }, /* 1.18 and 1.19 */
	{ MAGIC_1_20, 40, 41, 44, 16, 4 },  /* 1.20 to 1.25 */
	{ MAGIC_1_20, 40, 42, 44, 16, 4 },  /* 1.26 */
	{ MAGIC_1_20, 43, 45, 44, 16, 4 },  /* 1.27 */
};

struct module_search {
	struct uwc_binary *binary;
	struct uwc_account *account;
	struct uwc_go_module *module;
	size_t word_size;
	unsigned candidates;
};

static uint64_t word_in(const struct module_search *search, const uint8_t *words, size_t index)
{
	return search->word_size == 8 ? uwc_le64(words + 8 * index) : uwc_le32(words + 4 * index);
}

/* A pointer that is relocated by a symbol. */
struct bound_pointer {
	const struct module_search *search;
	uint64_t vaddr;
	uint64_t symbol; /* its index, once it is found */
};

static bool look_for_binding(void *context, const uint8_t *record, uint64_t index)
{
	struct bound_pointer *pointer = context;
	uint64_t info = word_in(pointer->search, record, 1);

	(void)index;
	if (word_in(pointer->search, record, 0) != pointer->vaddr)
		return true;
	pointer->symbol = pointer->search->word_size == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
	return false;
}

/* The value of the symbol to which the pointer at `vaddr` is bound, or 0. */
static uint64_t bound_value(const struct module_search *search, uint64_t vaddr)
{
	const struct uwc_elf *file = search->binary->file;
	struct bound_pointer pointer = { search, vaddr, 0 };
	size_t symbol_size = search->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	uint8_t symbol[sizeof(Elf64_Sym)];
	struct uwc_dynamic dynamic;

	uwc_dynamic_read(search->binary, &dynamic);
	for (size_t kind = UWC_RELOCS_RELA; kind <= UWC_RELOCS_REL; kind++) {
		const struct uwc_reloc_table *table = &dynamic.relocs[kind];
		size_t size = uwc_reloc_size(&dynamic, table->has_addends);

		uwc_elf_each_record(file, table->file_off + table->relative_count * size,
				    table->count - table->relative_count, size, look_for_binding,
				    &pointer);
	}
	if (!pointer.symbol || uwc_elf_read(file, dynamic.symbols + pointer.symbol * symbol_size,
					    symbol, symbol_size) != symbol_size)
		return 0;
	/* In both classes of ELF, the value is a symbol's second word. */
	return word_in(search, symbol, 1);
}

/* lld leaves a pointer 0 in the file, and has its value only in the relocation. */
static uint64_t pointer_in(const struct module_search *search, const uint8_t *words, uint64_t vaddr,
			   size_t index)
{
	uint64_t stored = word_in(search, words, index);
	struct uwc_got_slot slot;

	if (!stored &&
	    uwc_binary_got_slot(search->binary, vaddr + index * search->word_size, &slot) &&
	    slot.kind == UWC_GOT_ADDRESS)
		return slot.target + slot.mode;
	return stored;
}

/* The length of a slice that the linker has made, which is also its capacity; or else 0. */
static uint64_t slice_length(const struct module_search *search, const uint8_t *words, size_t index)
{
	uint64_t length = word_in(search, words, index + 1);

	return length == word_in(search, words, index + 2) ? length : 0;
}

/* Goes by the lengths alone, since they need no relocation. */
static bool looks_like_module(const struct module_search *search, const uint8_t *words)
{
	uint64_t entries = slice_length(search, words, INDEX_WORD);

	if (entries < 2 || entries > slice_length(search, words, SLICE_WORD(UWC_GO_FUNCTAB)) / 8)
		return false;
	for (unsigned array = 0; array < UWC_GO_ARRAY_COUNT; array++) {
		uint64_t length = slice_length(search, words, SLICE_WORD(array));

		if (!length || length > search->binary->file->size)
			return false;
	}
	return true;
}

/* Returns the header's magic number, or 0 if the header and `moduledata` disagree. */
static uint32_t read_header(const struct module_search *search, const uint8_t *words,
			    uint64_t vaddr)
{
	struct uwc_go_module *module = search->module;
	size_t size = 8 + HEADER_WORDS * search->word_size;
	uint8_t header[8 + HEADER_WORDS * 8];
	uint64_t end = UINT64_MAX;

	module->header_vaddr = pointer_in(search, words, vaddr, 0);
	module->function_count = slice_length(search, words, INDEX_WORD) - 1;
	if (uwc_binary_read(search->binary, module->header_vaddr, header, size) != size ||
	    uwc_le16(header + 4) || header[7] != search->word_size ||
	    word_in(search, header + 8, 0) != module->function_count)
		return 0;
	module->pc_quantum = header[6];
	for (size_t array = UWC_GO_ARRAY_COUNT; array-- > 0;) {
		uint64_t start = word_in(search, header + 8, 3 + array);

		if (start >= UWC_MIN(end, search->binary->file->size) ||
		    pointer_in(search, words, vaddr, SLICE_WORD(array)) !=
			    module->header_vaddr + start)
			return 0;
		if (array == UWC_GO_FUNCTAB)
			end = start + slice_length(search, words, SLICE_WORD(array));
		module->arrays[array] = (struct uwc_range){ start, end };
		end = start;
	}
	return module->pc_quantum ? uwc_le32(header) : 0;
}

/*
 * Reads the slice at `index` as `textsectmap`, whose items are a section's offset, that of its end,
 * and its address. A plugin's slice is bound to a symbol.
 */
static bool read_texts(const struct module_search *search, const uint8_t *words,
		       uint64_t words_vaddr, size_t index)
{
	struct uwc_go_module *module = search->module;
	uint64_t count = slice_length(search, words, index);
	size_t size = 3 * search->word_size;
	struct uwc_go_text last = { 0 };

	if (!count || count > MAX_TEXTS)
		return false;

	uint64_t vaddr = pointer_in(search, words, words_vaddr, index);

	if (!vaddr)
		vaddr = bound_value(search, words_vaddr + index * search->word_size);
	for (module->texts.count = 0; module->texts.count < count; vaddr += size) {
		uint8_t item[3 * 8];

		if (uwc_binary_read(search->binary, vaddr, item, size) != size)
			return false;

		struct uwc_go_text text = { word_in(search, item, 0),
					    word_in(search, item, 1) - word_in(search, item, 0),
					    pointer_in(search, item, vaddr, 2) };
		const struct uwc_segment *segment = uwc_binary_segment(search->binary, text.vaddr);

		if (!segment || !segment->executable ||
		    text.size > segment->file_size - (text.vaddr - segment->vaddr) ||
		    text.offset < last.offset + last.size || text.vaddr < last.vaddr + last.size ||
		    !UWC_ARRAY_ADD(search->account, module->texts, text))
			return false;
		last = text;
	}
	return true;
}

/*
 * Releases add fields to `moduledata` without a new magic number. The layout is the one that has
 * `textsectmap` in the right place: only that slice begins with the section at `text`.
 */
static bool read_module(const struct module_search *search, const uint8_t *words, uint64_t vaddr)
{
	struct uwc_go_module *module = search->module;
	uint32_t magic = read_header(search, words, vaddr);

	for (const struct uwc_go_layout *layout = layouts; layout < layouts + UWC_COUNT(layouts);
	     layout++) {
		if (layout->magic != magic ||
		    !read_texts(search, words, vaddr, layout->textsectmap_word) ||
		    module->texts.items[0].offset ||
		    module->texts.items[0].vaddr != pointer_in(search, words, vaddr, TEXT_WORD))
			continue;
		module->layout = layout;
		module->funcdata_vaddr = pointer_in(search, words, vaddr, layout->gofunc_word);
		return true;
	}
	return false;
}

static bool search_data(struct module_search *search, uint64_t vaddr, uint64_t size)
{
	size_t module_size = MODULE_WORDS * search->word_size;
	uint8_t chunk[CHUNK_BYTES];

	for (uint64_t done = -vaddr % search->word_size; done < size;) {
		size_t count = uwc_binary_read(search->binary, vaddr + done, chunk,
					       UWC_MIN(sizeof(chunk), size - done));

		if (count < module_size)
			break;
		for (size_t at = 0; at + module_size <= count;
		     at += search->word_size, done += search->word_size) {
			if (!looks_like_module(search, chunk + at))
				continue;
			if (search->candidates++ >= MAX_CANDIDATES)
				return false;
			if (read_module(search, chunk + at, vaddr + done))
				return true;
		}
	}
	return false;
}

/* The variable has had a section of its own since Go 1.26. Data is in the last segments. */
static bool search_binary(struct module_search *search)
{
	const struct uwc_binary *binary = search->binary;
	Elf_Scn *scn = uwc_elf_section(binary->file, ".go.module");
	GElf_Shdr header;

	if (!scn)
		scn = uwc_elf_section(binary->file, ".noptrdata");
	if (scn && gelf_getshdr(scn, &header) &&
	    search_data(search, header.sh_addr, header.sh_size))
		return true;
	for (size_t i = binary->segment_count; i-- > 0;)
		if (binary->segments[i].writable &&
		    search_data(search, binary->segments[i].vaddr, binary->segments[i].file_size))
			return true;
	return false;
}

/* Go's build-id is a note of type 4. */
static bool has_go_note(const struct uwc_elf *file)
{
	static const char type_and_owner[] = "\4\0\0\0Go\0";
	uint8_t notes[NOTE_BYTES];
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_NOTE &&
		    memmem(notes,
			   uwc_elf_read(file, header.p_offset, notes,
					UWC_MIN(header.p_filesz, sizeof(notes))),
			   type_and_owner, sizeof(type_and_owner)))
			return true;
	return false;
}

/* It is aligned to 16 bytes, and so never spans two chunks. */
static bool has_build_info(struct uwc_binary *binary, const struct uwc_segment *data)
{
	uint64_t size = UWC_MIN(data->file_size, MAX_BUILD_INFO_OFFSET);
	uint8_t chunk[CHUNK_BYTES];

	for (uint64_t at = -data->vaddr % 16; at < size; at += sizeof(chunk))
		if (memmem(chunk, uwc_binary_read(binary, data->vaddr + at, chunk, sizeof(chunk)),
			   BUILD_INFO_MAGIC, strlen(BUILD_INFO_MAGIC)))
			return true;
	return false;
}

/*
 * Every linker keeps Go's .noptrdata, so the names of the sections decide, with no further read.
 * But a file may have no section headers, and llvm-strip garbles the names in one from Go
 * before 1.21.
 */
static bool is_go(struct uwc_binary *binary)
{
	const struct uwc_elf *file = binary->file;

	if (uwc_elf_section(file, ".noptrdata"))
		return true;
	if (uwc_elf_section(file, ".shstrtab"))
		return false;
	return has_go_note(file) ||
	       (binary->segment_count && binary->segments[binary->segment_count - 1].writable &&
		has_build_info(binary, &binary->segments[binary->segment_count - 1]));
}

enum uwc_go_state uwc_go_find_module(struct uwc_binary *binary, struct uwc_account *account,
				     struct uwc_go_module *module)
{
	struct module_search search = { binary, account, module,
					binary->file ? uwc_elf_word_size(binary->file) : 0, 0 };

	if (!search.word_size || !is_go(binary))
		return UWC_GO_ABSENT;
	return search_binary(&search) ? UWC_GO_FOUND : UWC_GO_UNREADABLE;
}
