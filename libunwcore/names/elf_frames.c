/* SPDX-License-Identifier: MIT */
/* Naming a frame in an ELF file: its symbol, the functions inlined there, and their lines. */
#include <limits.h>
#include <stdio.h>

#include "base/path.h"
#include "elf/build_id.h"
#include "names/demangle.h"
#include "names/function.h"
#include "names/index/index.h"
#include "names/query.h"

#define STUB_SUFFIX "@plt"

/* The demangled names of a file's symbols. */
struct demangled_names {
	struct uwc_arena strings;
	struct uwc_map by_raw_name;
};

static void clear_names(void *data)
{
	struct demangled_names *names = data;

	uwc_arena_clear(&names->strings);
	uwc_map_clear(&names->by_raw_name, NULL);
}

static size_t length_without_version(const char *symbol)
{
	return (size_t)(strchrnul(symbol + 1, '@') - symbol);
}

/* Writes as much as fits into UWC_MAX_DEMANGLED bytes. */
static char *copy_name(char *text, const char *name, size_t length)
{
	*(char *)mempcpy(text, name, UWC_MIN(length, UWC_MAX_DEMANGLED - 1)) = '\0';
	return text;
}

bool uwc_demangle_symbol(const char *symbol, char *text)
{
	size_t length = length_without_version(symbol);
	int written = uwc_demangle(symbol, length, text);

	if (written <= 0)
		copy_name(text, symbol, length);
	return written >= 0;
}

/* NULL if out of memory. `text` is scratch space. */
static const char *demangled(struct uwc_binary *binary, const char *raw, char *text)
{
	struct demangled_names *known =
		uwc_binary_part(binary, UWC_PART_DEMANGLED, sizeof(*known), clear_names);
	char *name = known ? uwc_map_find_address(&known->by_raw_name, raw) : NULL;

	if (name || !known)
		return name;
	known->strings.account = known->by_raw_name.account = &binary->account;
	if (uwc_allocated(&binary->account, uwc_demangle_symbol(raw, text)))
		name = uwc_arena_string(&known->strings, text, strlen(text));
	if (name)
		uwc_map_add(&known->by_raw_name, (uintptr_t)raw, name);
	return name;
}

/* The strings of a name that has a symbol. */
struct spellings {
	char shown[UWC_MAX_DEMANGLED + sizeof(STUB_SUFFIX)];
	char raw[UWC_MAX_DEMANGLED + sizeof(STUB_SUFFIX)];
};

static char *add_stub_suffix(char *name)
{
	memcpy(name + strlen(name), STUB_SUFFIX, sizeof(STUB_SUFFIX));
	return name;
}

static void spell_symbol(struct uwc_binary *binary, const struct uwc_description *found,
			 uint32_t flags, struct spellings *text, struct unwcore_name *name)
{
	const char *raw = found->symbol;
	size_t length = length_without_version(raw);

	if (raw[length] || found->is_stub)
		raw = copy_name(text->raw, raw, length);
	if (found->is_stub)
		add_stub_suffix(text->raw);
	name->symbol = raw;
	if (flags & UNWCORE_NAMING_MANGLED || !uwc_may_be_mangled(found->symbol))
		return;

	const char *shown =
		found->demangled ? found->demangled : demangled(binary, found->symbol, text->shown);

	/* A symbol that stays mangled is shown whole, however long it is. */
	if (!shown || !strncmp(shown, found->symbol, UWC_MIN(length, UWC_MAX_DEMANGLED - 1)))
		return;
	name->linkage_name = raw;
	name->symbol = found->is_stub
			       ? add_stub_suffix(copy_name(text->shown, shown, strlen(shown)))
			       : shown;
}

static struct unwcore_name name_of_source(const struct uwc_source_frame *frame, uint32_t flags)
{
	struct unwcore_name name = { .symbol = frame->name };

	if (!(flags & UNWCORE_NAMING_MANGLED))
		name.linkage_name = frame->linkage_name;
	else if (frame->linkage_name)
		name.symbol = frame->linkage_name;
	if (flags & UNWCORE_NAMING_LINES) {
		name.file = frame->file;
		name.line = frame->line;
	}
	return name;
}

static void add_inlined(const struct uwc_query *query, const struct uwc_source_frames *source,
			uint64_t start)
{
	for (size_t i = source->count; source->frames && i-- > 1;) {
		struct unwcore_name name =
			name_of_source(&source->frames[i], query->options->flags);

		name.flags = UNWCORE_NAME_INLINED |
			     (source->frames[i].is_artificial ? UWC_NAME_ARTIFICIAL : 0);
		name.start = start;
		if (name.symbol)
			uwc_names_add(query->names, query->index, name);
	}
}

/* FILE+0xSTART, or [BUILD-ID]+0xSTART for a module with no path. `text` has room for a symbol. */
static void write_synthetic(const struct unwcore_module_id *id, uint64_t start, char *text)
{
	const char *file = uwc_base_name(id->path);
	char hex[UWC_HEX_ID_SIZE];

	if (file[0]) {
		text = mempcpy(text, file, strnlen(file, NAME_MAX));
	} else {
		uwc_hex_id(id->build_id, id->build_id_size, hex);
		text += sprintf(text, "[%s]", id->build_id_size ? hex : "unknown");
	}
	/* With sprintf() here, a replay of stripped clang takes 1.5% more instructions. */
	text = stpcpy(text, "+0x");
	for (int shift = (63 - __builtin_clzll(start | 1)) & ~3; shift >= 0; shift -= 4)
		*text++ = "0123456789abcdef"[start >> shift & 15];
	*text = '\0';
}

void uwc_add_described(struct uwc_binary *binary, const struct uwc_query *query,
		       const struct uwc_description *found, uint64_t to_frame)
{
	uint32_t flags = query->options->flags;
	struct unwcore_name name = { 0 };
	struct spellings text;

	if (found->source.count)
		name = name_of_source(&found->source.frames[0], flags);
	name.start = found->start ? found->start + to_frame : 0;
	name.unnamed = found->unnamed;
	if (found->symbol) {
		name.linkage_name = NULL;
		spell_symbol(binary, found, flags, &text, &name);
	} else if (!name.symbol && name.start) {
		write_synthetic(&uwc_module_identity(query->frame.module)->id, name.start,
				text.shown);
		name.symbol = text.shown;
		name.flags = UNWCORE_NAME_SYNTHETIC;
	}
	if (flags & UNWCORE_NAMING_INLINE)
		add_inlined(query, &found->source, name.start);
	uwc_names_add(query->names, query->index, name);
}

/* Finds what to add to the frame's address to get a vaddr. */
static bool find_bias(struct uwc_binary *binary, const struct uwc_indexes *indexes,
		      const struct uwc_query *query, uint64_t *bias)
{
	uint64_t file_off = uwc_query_address(query, 0);
	uint64_t vaddr;

	*bias = 0;
	if (!(query->frame.flags & UNWCORE_FRAME_FILE_OFFSET))
		return true;
	if (!uwc_binary_vaddr(binary, file_off, &vaddr) &&
	    !(indexes && uwc_indexes_vaddr(indexes, file_off, &vaddr))) {
		const struct uwc_elf *debug = uwc_binary_debug_file(binary);

		if (!debug || !uwc_vaddr_by_debug_file(debug, file_off, &vaddr))
			return false;
	}
	*bias = vaddr - file_off;
	return true;
}

void uwc_ask_for_debug_files(struct uwc_binary *binary, uint32_t flags)
{
	if (binary->parts[UWC_PART_LINKAGE].data || uwc_indexes_of(binary))
		return;
	if (flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES))
		uwc_binary_dwz_file(binary);
	else if (!binary->file || !uwc_elf_section(binary->file, ".symtab"))
		uwc_binary_debug_file(binary);
}

void uwc_name_in_file(struct uwc_binary *binary, const struct uwc_query *query)
{
	struct uwc_indexes *indexes = uwc_indexes_of(binary);
	uint64_t hint = query->frame.function;
	struct uwc_description found = { .start = hint,
					 .unnamed = binary->segment_count
							    ? UNWCORE_UNNAMED_NOT_CODE
							    : UNWCORE_UNNAMED_NO_BINARY };
	uint64_t bias;

	if (find_bias(binary, indexes, query, &bias)) {
		uint8_t mode_mask =
			indexes ? uwc_indexes_mode_mask(indexes) : uwc_mode_mask(binary);
		uint64_t vaddr = uwc_query_address(query, mode_mask) + bias;

		found = indexes ? uwc_indexes_describe(indexes, vaddr, query->options->flags)
				: uwc_describe(binary, vaddr, query->options->flags);
		hint = hint ? (hint & ~(uint64_t)mode_mask) + bias : 0;
		if (found.unnamed && !found.start && hint <= vaddr)
			found.start = hint;
	}
	uwc_add_described(binary, query, &found, -bias);
}
