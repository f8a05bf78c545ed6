/* SPDX-License-Identifier: MIT */
/* The results of naming, which own their strings. */
#include "names/names.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/sized.h"
#include "names/demangle.h"

unwcore_names *uwc_names_new(size_t frame_count)
{
	unwcore_names *names = NULL;

	if (frame_count < SIZE_MAX / 2 / sizeof(names->spans[0]))
		names = calloc(1, sizeof(*names) + frame_count * sizeof(names->spans[0]));
	if (names)
		names->frame_count = frame_count;
	return names;
}

static bool own(unwcore_names *names, const char **text)
{
	if (!*text)
		return true;
	*text = uwc_arena_string(&names->strings, *text, strlen(*text));
	return *text != NULL;
}

int uwc_names_add(unwcore_names *names, size_t frame, struct unwcore_name name)
{
	struct uwc_name_span *span = &names->spans[frame];
	size_t needed = UWC_MAX(names->name_count + 1, names->frame_count);

	if (!UWC_RESERVE(names->names, names->name_capacity, needed) || !own(names, &name.symbol) ||
	    !own(names, &name.file))
		return UNWCORE_E_NO_MEMORY;
	name.size = sizeof(name);
	if (name.last_time == 0)
		name.last_time = UINT64_MAX;
	if (span->count++ == 0)
		span->first = names->name_count;
	names->names[names->name_count++] = name;
	return 0;
}

int uwc_names_add_mangled(unwcore_names *names, size_t frame, struct unwcore_name name,
			  uint32_t naming_flags)
{
	char text[UWC_MAX_DEMANGLED];

	if (name.symbol && !(naming_flags & UNWCORE_NAMING_MANGLED) &&
	    uwc_demangle(name.symbol, strlen(name.symbol), text))
		name.symbol = text;
	return uwc_names_add(names, frame, name);
}

size_t unwcore_names_depth(const unwcore_names *names, size_t index)
{
	return names && index < names->frame_count ? names->spans[index].count : 0;
}

int unwcore_names_get(const unwcore_names *names, size_t index, size_t depth,
		      struct unwcore_name *name)
{
	if (!name || depth >= unwcore_names_depth(names, index))
		return UNWCORE_E_INVALID;
	return uwc_sized_out(name, &names->names[names->spans[index].first + depth], sizeof(*name));
}

void unwcore_names_free(unwcore_names *names)
{
	if (!names)
		return;
	uwc_arena_clear(&names->strings);
	free(names->names);
	free(names);
}
