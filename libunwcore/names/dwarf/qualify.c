/* SPDX-License-Identifier: MIT */
/*
 * The names of functions in DWARF. A linkage name is demangled, so that a function reads the same
 * whether or not it was inlined. gcc gives none to what is private to a unit; the names of the
 * scopes around it then have to be put together.
 */
#include <dwarf.h>

#include "base/strings.h"
#include "names/demangle.h"
#include "names/dwarf/dwarf.h"

#define MAX_SCOPES 64	      /* around one function */
#define MAX_OUTER_FUNCTIONS 8 /* among them */

/* The entries in a scope. */
struct children {
	size_t count;
	Dwarf_Off offsets[];
};

static struct uwc_dwarf_name compose(struct uwc_dwarf *dwarf, Dwarf_Die die, bool mangled,
				     unsigned depth);

static const struct children *children_of(struct uwc_dwarf *dwarf, Dwarf_Die *scope)
{
	struct children *children = uwc_map_find_address(&dwarf->children, scope->addr);
	Dwarf_Die die;

	if (children)
		return children;
	dwarf->found_children.count = 0;
	for (int end = dwarf_child(scope, &die); end == 0; end = dwarf_siblingof(&die, &die))
		if (!uwc_may_take_step(dwarf->account, dwarf->found_children.count) ||
		    !UWC_ARRAY_ADD(dwarf->account, dwarf->found_children, dwarf_dieoffset(&die)))
			return NULL;

	size_t size = dwarf->found_children.count * sizeof(children->offsets[0]);

	children = uwc_arena_alloc(&dwarf->arena, sizeof(*children) + size);
	if (!children || !uwc_map_add(&dwarf->children, (uintptr_t)scope->addr, children))
		return NULL;
	children->count = dwarf->found_children.count;
	if (size)
		memcpy(children->offsets, dwarf->found_children.items, size);
	return children;
}

/* DWARF has no links to parents, so this descends from the unit. Returns how many there are. */
static size_t find_scopes(struct uwc_dwarf *dwarf, Dwarf_Die *die, Dwarf_Die *scopes)
{
	Dwarf_Off offset = dwarf_dieoffset(die);
	Dwarf_Die scope;

	if (!dwarf_diecu(die, &scope, NULL, NULL))
		return 0;
	for (size_t count = 0; count < MAX_SCOPES; count++) {
		const struct children *children = children_of(dwarf, &scope);
		size_t before = children ? uwc_count_up_to(children->offsets, children->count,
							   sizeof(offset), offset)
					 : 0;

		if (before && children->offsets[before - 1] == offset)
			return count;
		if (!before || !dwarf_offdie(dwarf_cu_getdwarf(die->cu),
					     children->offsets[before - 1], &scope))
			break;
		scopes[count] = scope;
	}
	return 0;
}

static bool has_scoped_names(Dwarf_Die *die)
{
	uint64_t language = 0;
	Dwarf_Die unit;

	if (dwarf_diecu(die, &unit, NULL, NULL))
		uwc_dwarf_number(&unit, DW_AT_language, &language);
	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Go &&
	       language != DW_LANG_Mips_Assembler;
}

/* What a scope adds to the names inside it, or NULL. `is_lambda` tells what an unnamed type is. */
static const char *scope_name(struct uwc_dwarf *dwarf, Dwarf_Die *scope, bool is_lambda)
{
	int tag = dwarf_tag(scope);
	const char *name = uwc_dwarf_string(dwarf, scope, DW_AT_name);

	if (tag == DW_TAG_namespace || tag == DW_TAG_module)
		return name ? name : "(anonymous namespace)";
	if (tag != DW_TAG_class_type && tag != DW_TAG_structure_type && tag != DW_TAG_union_type &&
	    tag != DW_TAG_enumeration_type)
		return NULL;
	if (!name && uwc_dwarf_follow_link(scope))
		name = uwc_dwarf_string(dwarf, scope, DW_AT_name);
	if (name)
		return name;
	return is_lambda ? "{lambda}" : "{unnamed type}";
}

static const char *join(struct uwc_dwarf *dwarf, const char *const *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += strlen(parts[i]) + strlen("::");
	if (count == 1 || size > UWC_MAX_DEMANGLED)
		return parts[count - 1];

	char *text = uwc_arena_alloc(&dwarf->arena, size);
	char *end = text;

	for (size_t i = 0; text && i < count; i++)
		end = stpcpy(i ? stpcpy(end, "::") : end, parts[i]);
	return text;
}

static const char *qualify(struct uwc_dwarf *dwarf, Dwarf_Die *die, const char *name,
			   unsigned depth)
{
	Dwarf_Die scopes[MAX_SCOPES];
	const char *parts[MAX_SCOPES + 1];
	size_t scope_count = has_scoped_names(die) ? find_scopes(dwarf, die, scopes) : 0;
	size_t first = MAX_SCOPES;

	parts[first] = name;
	for (size_t i = scope_count; i-- > 0;) {
		Dwarf_Die scope = scopes[i];
		bool is_function = dwarf_tag(&scope) == DW_TAG_subprogram;
		bool is_lambda = uwc_starts_with(parts[first], "operator()");
		const char *part = NULL;

		if (!is_function)
			part = scope_name(dwarf, &scope, is_lambda);
		else if (depth < MAX_OUTER_FUNCTIONS)
			part = compose(dwarf, scope, false, depth + 1).shown;
		if (part)
			parts[--first] = part;
		if (is_function)
			break;
	}
	return join(dwarf, parts + first, MAX_SCOPES + 1 - first);
}

static const char *demangled(struct uwc_dwarf *dwarf, const char *linkage_name)
{
	if (!UWC_ARRAY_RESERVE(dwarf->account, dwarf->text, UWC_MAX_DEMANGLED))
		return NULL;

	int length = uwc_demangle(linkage_name, strlen(linkage_name), dwarf->text.items);

	uwc_allocated(dwarf->account, length >= 0);
	return length > 0 ? uwc_arena_string(&dwarf->arena, dwarf->text.items, length) : NULL;
}

static struct uwc_dwarf_name compose(struct uwc_dwarf *dwarf, Dwarf_Die die, bool mangled,
				     unsigned depth)
{
	const char *linkage_name = NULL;
	const char *name = NULL;

	for (unsigned links = 0; links < UWC_MAX_LINKS; links++) {
		if (!linkage_name) {
			linkage_name = uwc_dwarf_string(dwarf, &die, DW_AT_linkage_name);
			if (!linkage_name)
				linkage_name =
					uwc_dwarf_string(dwarf, &die, DW_AT_MIPS_linkage_name);

			const char *shown = linkage_name && !mangled
						    ? demangled(dwarf, linkage_name)
						    : linkage_name;

			if (shown)
				return (struct uwc_dwarf_name){ shown,
								mangled ? NULL : linkage_name };
		}
		if (!name)
			name = uwc_dwarf_string(dwarf, &die, DW_AT_name);
		if (!uwc_dwarf_follow_link(&die))
			break;
	}
	/* A linkage name that is not mangled is an assembler name, such as glibc's __GI_memcpy. */
	if (!name)
		return (struct uwc_dwarf_name){ .shown = linkage_name };
	return (struct uwc_dwarf_name){ .shown = mangled ? name
							 : qualify(dwarf, &die, name, depth) };
}

static Dwarf_Die function_of(Dwarf_Die *die)
{
	Dwarf_Die function = *die;

	if (dwarf_tag(die) == DW_TAG_inlined_subroutine)
		uwc_dwarf_follow_link(&function);
	return function;
}

const struct uwc_dwarf_name *uwc_dwarf_name(struct uwc_dwarf *dwarf, Dwarf_Die *die)
{
	Dwarf_Die function = function_of(die);
	struct uwc_dwarf_name *name = uwc_map_find_address(&dwarf->names, function.addr);

	if (name)
		return name;
	name = uwc_arena_alloc(&dwarf->arena, sizeof(*name));
	if (!name || !uwc_map_add(&dwarf->names, (uintptr_t)function.addr, name))
		return NULL;
	*name = compose(dwarf, function, false, 0);
	return name;
}

const char *uwc_dwarf_raw_name(struct uwc_dwarf *dwarf, Dwarf_Die *die)
{
	return compose(dwarf, function_of(die), true, 0).shown;
}
