/* SPDX-License-Identifier: MIT */
/* Reading an entry's attributes, in a whole unit or in a split one. */
#include <dwarf.h>

#include "names/dwarf/dwarf.h"

#define MAX_FOUND_RANGES (4 << 20)

const char *uwc_dwarf_string(struct uwc_dwarf *dwarf, Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;

	if (!dwarf_hasattr(die, attribute) || !dwarf_attr(die, attribute, &value))
		return NULL;

	const struct uwc_dwo *dwo =
		dwarf->split.dwos.count
			? uwc_map_find_address(&dwarf->split.dwos, dwarf_cu_getdwarf(die->cu))
			: NULL;
	const char *text = dwo ? uwc_split_string(dwarf, dwo, &value) : dwarf_formstring(&value);

	return text && *text ? text : NULL;
}

bool uwc_dwarf_number(Dwarf_Die *die, unsigned attribute, uint64_t *number)
{
	Dwarf_Attribute value;

	return dwarf_formudata(dwarf_attr(die, attribute, &value), number) == 0;
}

bool uwc_dwarf_follow_link(Dwarf_Die *die)
{
	unsigned kind = dwarf_hasattr(die, DW_AT_abstract_origin) ? DW_AT_abstract_origin
								  : DW_AT_specification;
	Dwarf_Attribute link;
	Dwarf_Die target;

	if (!dwarf_hasattr(die, kind) || !dwarf_attr(die, kind, &link) ||
	    link.form == DW_FORM_ref_sig8 || !dwarf_formref_die(&link, &target))
		return false;
	*die = target;
	return true;
}

struct uwc_declaration uwc_dwarf_declaration(const Dwarf_Die *function)
{
	struct uwc_declaration declaration = { .file = UINT64_MAX };

	if (!function)
		return declaration;

	Dwarf_Die die = *function;

	for (unsigned links = 0; links < UWC_MAX_LINKS; links++) {
		if (!declaration.line)
			uwc_dwarf_number(&die, DW_AT_decl_line, &declaration.line);
		if (declaration.file == UINT64_MAX && die.cu == function->cu)
			uwc_dwarf_number(&die, DW_AT_decl_file, &declaration.file);
		if (!uwc_dwarf_follow_link(&die))
			break;
	}
	return declaration;
}

bool uwc_dwarf_add_range(struct uwc_dwarf *dwarf, struct uwc_range range)
{
	return range.start >= range.end ||
	       (dwarf->found_ranges.count < MAX_FOUND_RANGES &&
		UWC_ARRAY_ADD(dwarf->account, dwarf->found_ranges, range));
}

void uwc_dwarf_ranges(struct uwc_dwarf *dwarf, const struct uwc_split_unit *split, Dwarf_Die *die)
{
	struct uwc_range range;
	Dwarf_Addr base;

	if (split) {
		uwc_split_ranges(dwarf, split, die);
		return;
	}
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
		if (!uwc_dwarf_add_range(dwarf, range))
			break;
}
