/* SPDX-License-Identifier: MIT */
/*
 * A name is Ada's if its first part is a library unit of the binary, so that C functions in the
 * same program stay as they are. These symbols give a unit away:
 *
 *     pkg_E, pkg__child_E     the flag that a package has been elaborated
 *     _ada_hello              a subprogram that is a unit by itself
 *     pkg.adb                 a source file
 */
#include "names/gnat.h"

#include <stdlib.h>

#include "base/strings.h"
#include "binary/linkage_tables.h"
#include "names/demangle.h"

#define UNIT_PREFIX "_ada_"
/* The binder's file and the imports come early in a string table, so C programs pay little. */
#define SEARCHED_FOR_MARK 16384

struct gnat_units {
	bool is_read;
	struct uwc_map by_hash; /* of their names; the values mean nothing */
	/* Of the latest description. */
	struct uwc_arena strings;
	UWC_ARRAY(struct uwc_source_frame) frames;
};

static void clear_units(void *data)
{
	struct gnat_units *units = data;

	uwc_map_clear(&units->by_hash, NULL);
	uwc_arena_clear(&units->strings);
	free(units->frames.items);
}

static bool is_unit_subprogram(const char *name)
{
	return uwc_starts_with(name, UNIT_PREFIX);
}

static bool may_be_ada(const char *name)
{
	return name && (*name >= 'a' && *name <= 'z' ? strstr(name, "__") != NULL
						     : is_unit_subprogram(name));
}

/* The hash of a name's first part. */
static uint64_t unit_of(const char *name, size_t length)
{
	size_t skipped = is_unit_subprogram(name) ? strlen(UNIT_PREFIX) : 0, end = skipped;

	while (end < length && name[end] != '-' && name[end] != '.' &&
	       (name[end] != '_' || name[end + 1] != '_'))
		end++;
	return uwc_hash(name + skipped, end - skipped);
}

static bool has_mark(struct uwc_section *strings)
{
	char start[SEARCHED_FOR_MARK];
	size_t size = (size_t)UWC_MIN(strings->size, sizeof(start));

	return size && uwc_section_copy(strings, 0, start, size) &&
	       (memmem(start, size, "__gnat_", strlen("__gnat_")) ||
		memmem(start, size, ".adb", sizeof(".adb")));
}

static void add_units(struct gnat_units *units, struct uwc_section *strings)
{
	if (!strings->size || !uwc_section_load(strings))
		return;

	const char *name = (const char *)strings->data, *last = name + strings->size, *end;

	for (; (end = memchr(name, '\0', (size_t)(last - name))); name = end + 1) {
		size_t length = (size_t)(end - name);

		if (length > strlen("_E") && !strcmp(end - strlen("_E"), "_E"))
			length -= strlen("_E");
		else if (!is_unit_subprogram(name) && !strstr(name, ".adb"))
			continue;

		uint64_t unit = unit_of(name, length);

		if (!uwc_map_find(&units->by_hash, unit, NULL, NULL) &&
		    !uwc_map_add(&units->by_hash, unit, units))
			return;
	}
}

static void read_units(struct uwc_binary *binary, struct gnat_units *units)
{
	struct uwc_linkage *linkage = uwc_linkage_of(binary);

	units->is_read = true;
	units->by_hash.account = units->strings.account = &binary->account;
	if (!linkage)
		return;

	struct uwc_symtab *dynamic = uwc_linkage_symtab(linkage, UWC_SYMTAB_DYNAMIC);
	struct uwc_symtab *full = uwc_linkage_symtab(linkage, UWC_SYMTAB_FULL);

	if (!full->file)
		full = uwc_linkage_symtab(linkage, UWC_SYMTAB_DEBUG);
	if (has_mark(&dynamic->strings) || has_mark(&full->strings)) {
		add_units(units, &dynamic->strings);
		add_units(units, &full->strings);
	}
}

/* Returns false, and changes nothing, unless `raw` is Ada's. */
static bool respell(struct gnat_units *units, struct uwc_source_frame *frame, const char *raw)
{
	char text[UWC_MAX_DEMANGLED];

	if (!may_be_ada(raw))
		return false;

	size_t raw_length = strcspn(raw, "@");
	int length = uwc_map_find(&units->by_hash, unit_of(raw, raw_length), NULL, NULL)
			     ? uwc_demangle_ada(raw, raw_length, text)
			     : 0;

	uwc_allocated(units->strings.account, length >= 0);
	if (length > 0) {
		frame->name = uwc_arena_string(&units->strings, text, length);
		frame->linkage_name = uwc_arena_string(&units->strings, raw, raw_length);
	}
	return length > 0;
}

static bool has_candidate(const struct uwc_description *found)
{
	bool has = may_be_ada(found->symbol);

	for (size_t i = found->symbol != NULL; !has && i < found->source.count; i++)
		has = may_be_ada(found->source.frames[i].name);
	return has;
}

void uwc_gnat_respell(struct uwc_binary *binary, struct uwc_description *found)
{
	struct gnat_units *units = binary->parts[UWC_PART_GNAT].data;
	size_t count = UWC_MAX(found->source.count, 1);

	if ((units && !units->by_hash.count) || found->is_stub || !has_candidate(found))
		return;
	units = uwc_binary_part(binary, UWC_PART_GNAT, sizeof(*units), clear_units);
	if (units && !units->is_read)
		read_units(binary, units);
	if (!units || !units->by_hash.count ||
	    !UWC_ARRAY_RESERVE(&binary->account, units->frames, count))
		return;

	struct uwc_source_frame *frames = units->frames.items;

	uwc_arena_clear(&units->strings);
	frames[0] = (struct uwc_source_frame){ 0 };
	for (size_t i = 0; i < found->source.count; i++) {
		frames[i] = found->source.frames[i];
		respell(units, &frames[i], frames[i].name);
	}
	if (respell(units, &frames[0], found->symbol))
		found->symbol = NULL;
	found->source.frames = frames;
	found->source.count = count;
}
