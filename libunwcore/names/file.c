/* SPDX-License-Identifier: MIT */
/* Naming a frame in an ELF file: its symbol, the functions inlined there, and their lines. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "names/demangle.h"
#include "names/function.h"
#include "names/query.h"
#include "names/source.h"

#define STUB_SUFFIX "@plt"

/* The symbols part of a file: each raw name that has been asked for, as it is shown. */
struct shown {
	struct uwc_ledger ledger;
	struct uwc_arena strings;
	struct uwc_map by_raw_name;
};

static void destroy(void *data)
{
	struct shown *shown = data;

	uwc_arena_clear(&shown->strings);
	uwc_map_clear(&shown->by_raw_name, NULL);
	free(shown);
}

static struct shown *shown_of(struct uwc_binary *binary)
{
	struct uwc_part *part = &binary->parts[UWC_PART_SYMBOLS];
	struct shown *shown = part->data;

	if (!shown) {
		shown = calloc(1, sizeof(*shown));
		if (!shown)
			return NULL;
		*part = (struct uwc_part){ shown, destroy, sizeof(*shown) };
	}
	shown->ledger = (struct uwc_ledger){ &part->bytes, false };
	return shown;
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
static const char *show(struct uwc_binary *binary, const struct uwc_function *function,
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

	struct shown *shown = shown_of(binary);
	const char *name = shown ? uwc_recall(&shown->by_raw_name, raw) : NULL;

	if (name || !shown)
		return name;
	name = uwc_ledger_string(&shown->ledger, &shown->strings, text,
				 write_name(raw, true, text));
	return name && uwc_ledger_remember(&shown->ledger, &shown->by_raw_name, raw, name) ? name
											   : NULL;
}

static const char *synthesize(const unwcore_module *module, uint64_t start, char *text)
{
	const char *path = uwc_module_identity(module)->id.path;
	const char *slash = strrchr(path, '/');

	snprintf(text, UWC_MAX_DEMANGLED, "%.*s+0x%" PRIx64, NAME_MAX, slash ? slash + 1 : path,
		 start);
	return text;
}

static int add_inlined(const struct uwc_query *query, const struct uwc_source *source,
		       uint64_t start)
{
	int status = 0;

	for (size_t i = 0; source->frames && i + 1 < source->count && status == 0; i++) {
		const struct uwc_source_frame *frame = &source->frames[i];

		if (frame->name)
			status = uwc_names_add(query->names, query->index,
					       (struct unwcore_name){ .flags = UNWCORE_NAME_INLINED,
								      .symbol = frame->name,
								      .file = frame->file,
								      .line = frame->line,
								      .start = start });
	}
	return status;
}

/* `to_frame` turns a vaddr into the terms of the frame, which may be file offsets. */
static int add_names(struct uwc_binary *binary, const struct uwc_query *query,
		     const struct uwc_function *function, const struct uwc_source *source,
		     uint64_t to_frame)
{
	char text[UWC_MAX_DEMANGLED + sizeof(STUB_SUFFIX)];
	struct unwcore_name name = { .start = function->start ? function->start + to_frame : 0 };
	const struct uwc_source_frame *own =
		source->count ? &source->frames[source->count - 1] : NULL;

	if (own) {
		name.file = own->file;
		name.line = own->line;
	}
	if (function->name) {
		name.symbol = show(binary, function,
				   !(query->options->flags & UNWCORE_NAMING_MANGLED), text);
		if (!name.symbol)
			return UNWCORE_E_NO_MEMORY;
	} else if (own && own->name) {
		name.symbol = own->name;
		name.start = source->start + to_frame;
	} else if (name.start) {
		name.symbol = synthesize(query->frame.module, name.start, text);
		name.flags = UNWCORE_NAME_SYNTHETIC;
	}

	int status = add_inlined(query, source, name.start);

	return status < 0 ? status : uwc_names_add(query->names, query->index, name);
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

int uwc_name_in_file(struct uwc_binary *binary, const struct uwc_query *query)
{
	struct uwc_tables *tables = uwc_tables_of(binary);
	uint32_t flags = query->options->flags;
	uint64_t hint = query->frame.function;
	struct uwc_source source = { 0 };
	uint64_t bias;

	if (!tables)
		return UNWCORE_E_NO_MEMORY;
	binary->starved = tables->ledger.starved = false;
	if (!find_bias(binary, query, &bias)) {
		if (binary->starved)
			return UNWCORE_E_NO_MEMORY;
		return add_names(binary, query, &(struct uwc_function){ .start = hint }, &source,
				 0);
	}

	uint8_t mode_mask = binary->arch ? binary->arch->mode_mask
					 : uwc_tables_open(tables, UWC_TABLE_DEBUG)->mode_mask;
	uint64_t vaddr = uwc_query_address(query, mode_mask) + bias;
	struct uwc_function function =
		uwc_function_at(tables, vaddr, hint ? (hint & ~(uint64_t)mode_mask) + bias : 0);

	if (binary->starved || tables->ledger.starved)
		return UNWCORE_E_NO_MEMORY;
	if (!function.is_stub &&
	    (!function.name || flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES))) {
		int status = uwc_source_find(binary, vaddr, flags, !function.name, &source);

		if (status < 0)
			return status;
	}
	return add_names(binary, query, &function, &source, -bias);
}
