/* SPDX-License-Identifier: MIT */
/* Naming a frame in an ELF file: its symbol, the functions inlined there, and their lines. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "names/demangle.h"
#include "names/dwarf/source.h"
#include "names/function.h"
#include "names/query.h"

#define STUB_SUFFIX "@plt"

/* The names part of a file. */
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

/* Writes a name into `text` (UWC_MAX_DEMANGLED bytes) with no version, and returns its length. */
static size_t write_name(const char *raw, bool demangle, char *text)
{
	size_t length = 1 + strcspn(raw + 1, "@");
	size_t written = demangle ? uwc_demangle(raw, length, text) : 0;

	if (written)
		return written;
	length = UWC_MIN(length, UWC_MAX_DEMANGLED - 1);
	memcpy(text, raw, length);
	text[length] = '\0';
	return length;
}

/* The name to show, which may be in `text`. NULL if out of memory. */
static const char *shown_name(struct uwc_binary *binary, const struct uwc_function *function,
			      bool demangle, char *text)
{
	const char *raw = function->name;

	if (function->is_stub) {
		memcpy(text + write_name(raw, demangle, text), STUB_SUFFIX, sizeof(STUB_SUFFIX));
		return text;
	}
	if (!demangle || raw[0] != '_') {
		write_name(raw, false, text);
		return text;
	}

	struct demangled_names *known =
		uwc_binary_part(binary, UWC_PART_NAMES, sizeof(*known), clear_names);
	char *name = known ? uwc_map_find_address(&known->by_raw_name, raw) : NULL;

	if (name || !known)
		return name;
	known->strings.account = known->by_raw_name.account = &binary->account;
	name = uwc_arena_string(&known->strings, text, write_name(raw, true, text));
	if (name)
		uwc_map_add(&known->by_raw_name, (uintptr_t)raw, name);
	return name;
}

static void add_inlined(const struct uwc_query *query, const struct uwc_source_frames *source,
			uint64_t start)
{
	for (size_t i = source->count; source->frames && i-- > 1;) {
		const struct uwc_source_frame *frame = &source->frames[i];

		if (frame->name)
			uwc_names_add(query->names, query->index,
				      (struct unwcore_name){ .flags = UNWCORE_NAME_INLINED,
							     .symbol = frame->name,
							     .file = frame->file,
							     .line = frame->line,
							     .start = start });
	}
}

/* `to_frame` turns a vaddr into the terms of the frame, which may be file offsets. */
static void add_names(struct uwc_binary *binary, const struct uwc_query *query,
		      const struct uwc_function *function, const struct uwc_source_frames *source,
		      uint64_t to_frame)
{
	char text[UWC_MAX_DEMANGLED + sizeof(STUB_SUFFIX)];
	struct unwcore_name name = { .start = function->start ? function->start + to_frame : 0 };
	const struct uwc_source_frame *own = source->count ? &source->frames[0] : NULL;

	if (own) {
		name.file = own->file;
		name.line = own->line;
	}
	if (function->name) {
		name.symbol = shown_name(binary, function,
					 !(query->options->flags & UNWCORE_NAMING_MANGLED), text);
	} else if (own && own->name) {
		name.symbol = own->name;
		name.start = source->start + to_frame;
	} else if (name.start) {
		/* A function that has no symbol is called FILE+0xSTART. */
		snprintf(text, sizeof(text), "%.*s+0x%" PRIx64, NAME_MAX,
			 basename(uwc_module_identity(query->frame.module)->id.path), name.start);
		name.symbol = text;
		name.flags = UNWCORE_NAME_SYNTHETIC;
	}
	add_inlined(query, source, name.start);
	uwc_names_add(query->names, query->index, name);
}

/* Finds what to add to the frame's address to get a vaddr. */
static bool find_bias(struct uwc_binary *binary, const struct uwc_query *query, uint64_t *bias)
{
	uint64_t file_off = uwc_query_address(query, 0);
	uint64_t vaddr;

	*bias = 0;
	if (!(query->frame.flags & UNWCORE_FRAME_FILE_OFFSET))
		return true;
	if (!uwc_binary_vaddr(binary, file_off, &vaddr)) {
		const struct uwc_elf *debug = uwc_binary_debug_file(binary);

		if (!debug || !uwc_vaddr_by_debug_file(debug, file_off, &vaddr))
			return false;
	}
	*bias = vaddr - file_off;
	return true;
}

void uwc_name_in_file(struct uwc_binary *binary, const struct uwc_query *query)
{
	struct uwc_linkage *linkage = uwc_linkage_of(binary);
	uint32_t flags = query->options->flags;
	uint64_t hint = query->frame.function;
	struct uwc_source_frames source = { 0 };
	uint64_t bias;

	if (!linkage)
		return;
	if (!find_bias(binary, query, &bias)) {
		add_names(binary, query, &(struct uwc_function){ .start = hint }, &source, 0);
		return;
	}

	uint8_t mode_mask = binary->arch ? binary->arch->mode_mask
					 : uwc_linkage_symtab(linkage, UWC_SYMTAB_DEBUG)->mode_mask;
	uint64_t vaddr = uwc_query_address(query, mode_mask) + bias;
	struct uwc_function function =
		uwc_function_at(linkage, vaddr, hint ? (hint & ~(uint64_t)mode_mask) + bias : 0);

	if (!function.is_stub &&
	    (!function.name || flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES)))
		source = uwc_dwarf_source(binary, vaddr, flags, !function.name);
	add_names(binary, query, &function, &source, -bias);
}
