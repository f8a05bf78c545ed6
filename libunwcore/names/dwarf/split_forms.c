/* SPDX-License-Identifier: MIT */
/*
 * The strings, addresses and ranges of a split unit. It has no relocations, so its entries give
 * them as indices into tables, some of which are in the binary (DWARF 5, 7.26 to 7.28).
 */
#include <dwarf.h>

#include "names/dwarf/dwarf.h"

/* What comes before the offsets in a table of DWARF 5, after its length. */
#define STR_OFFSETS_HEADER_BYTES 4
#define RNGLISTS_HEADER_BYTES 8

/* libdw does not check that a value ends within its section, but padding follows that. */
static struct uwc_cursor value_of(const Dwarf_Attribute *attribute)
{
	return uwc_cursor_over(attribute->valp, UWC_DWARF_PADDING, false);
}

/* False if the value is no index. */
static bool read_index(const Dwarf_Attribute *attribute, uint64_t *index)
{
	struct uwc_cursor value = value_of(attribute);
	unsigned form = attribute->form;

	if (form >= DW_FORM_strx1 && form <= DW_FORM_strx4)
		*index = uwc_take_sized(&value, form - DW_FORM_strx1 + 1);
	else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
		*index = uwc_take_sized(&value, form - DW_FORM_addrx1 + 1);
	else if (form == DW_FORM_strx || form == DW_FORM_GNU_str_index || form == DW_FORM_addrx ||
		 form == DW_FORM_GNU_addr_index || form == DW_FORM_rnglistx)
		*index = uwc_take_leb128(&value, false);
	else
		return false;
	return true;
}

/* One of the entries that begin at the cursor. False if there is no such entry. */
static bool read_entry(struct uwc_cursor table, uint64_t index, size_t size, uint64_t *entry)
{
	uwc_take(&table, index <= UINT32_MAX ? index * size : UINT64_MAX);
	*entry = uwc_take_sized(&table, size);
	return !table.failed;
}

static struct uwc_cursor after_header(const struct uwc_dwarf_section *table, size_t header_size)
{
	struct uwc_cursor rest = uwc_dwarf_section_from(table, 0);
	uint8_t offset_size;

	uwc_take_initial_length(&rest, &offset_size);
	uwc_take(&rest, header_size);
	return rest;
}

const char *uwc_split_string(struct uwc_dwarf *dwarf, const struct uwc_dwo *dwo,
			     Dwarf_Attribute *attribute)
{
	const struct uwc_dwarf_section *offsets = &dwo->parts[UWC_SPLIT_STR_OFFSETS];
	const char *text = NULL;
	uint64_t index, offset;
	uint8_t offset_size = 0;
	uint16_t version = 0;

	if (!read_index(attribute, &index))
		return dwarf_formstring(attribute);
	dwarf_cu_info(attribute->cu, &version, NULL, NULL, NULL, NULL, NULL, &offset_size);

	struct uwc_cursor table = version >= 5 ? after_header(offsets, STR_OFFSETS_HEADER_BYTES)
					       : uwc_dwarf_section_from(offsets, 0);

	if (read_entry(table, index, offset_size, &offset) &&
	    uwc_dwarf_reopen_split(dwarf, dwo->file))
		text = uwc_section_string(&dwo->file->strings, offset);
	if (!text)
		uwc_dwarf_report_split(dwarf, dwo->file);
	return text;
}

static bool address_at(const struct uwc_split_unit *unit, uint64_t index, uint64_t *vaddr)
{
	return read_entry(uwc_dwarf_section_from(&unit->addresses, 0), index, unit->address_size,
			  vaddr);
}

/* Fails the cursor if the index is out of range. */
static uint64_t take_indexed_address(const struct uwc_split_unit *unit, struct uwc_cursor *list)
{
	uint64_t vaddr;

	list->failed |= !address_at(unit, uwc_take_leb128(list, false), &vaddr);
	return vaddr;
}

/* An entry that only sets the base gives an empty range. False at the end of the list. */
static bool take_range(const struct uwc_split_unit *unit, struct uwc_cursor *list, uint64_t *base,
		       struct uwc_range *range)
{
	*range = (struct uwc_range){ 0 };
	switch (uwc_take_u8(list)) {
	case DW_RLE_base_addressx:
		*base = take_indexed_address(unit, list);
		break;
	case DW_RLE_startx_endx:
		range->start = take_indexed_address(unit, list);
		range->end = take_indexed_address(unit, list);
		break;
	case DW_RLE_startx_length:
		range->start = take_indexed_address(unit, list);
		range->end = range->start + uwc_take_leb128(list, false);
		break;
	case DW_RLE_offset_pair:
		range->start = *base + uwc_take_leb128(list, false);
		range->end = *base + uwc_take_leb128(list, false);
		break;
	default: /* the other kinds would need relocations */
		return false;
	}
	return !list->failed;
}

/* The same before DWARF 5, where the list is in the binary's .debug_ranges. */
static bool take_old_range(const struct uwc_split_unit *unit, struct uwc_cursor *list,
			   uint64_t *base, struct uwc_range *range)
{
	uint64_t start = uwc_take_sized(list, unit->address_size);
	uint64_t end = uwc_take_sized(list, unit->address_size);

	*range = (struct uwc_range){ 0 };
	if (start == (unit->address_size == 4 ? UINT32_MAX : UINT64_MAX))
		*base = end;
	else
		*range = (struct uwc_range){ *base + start, *base + end };
	return (start || end) && !list->failed;
}

static struct uwc_cursor find_list(const struct uwc_split_unit *unit,
				   const Dwarf_Attribute *attribute)
{
	struct uwc_cursor value = value_of(attribute);
	uint64_t index, offset;

	if (!read_index(attribute, &index))
		return uwc_dwarf_section_from(&unit->ranges,
					      uwc_take_sized(&value, unit->offset_size));

	struct uwc_cursor lists = after_header(&unit->ranges, RNGLISTS_HEADER_BYTES);

	uwc_take(&lists,
		 read_entry(lists, index, unit->offset_size, &offset) ? offset : UINT64_MAX);
	return lists;
}

static void add_list(struct uwc_dwarf *dwarf, const struct uwc_split_unit *unit,
		     const Dwarf_Attribute *attribute)
{
	struct uwc_cursor list = find_list(unit, attribute);
	uint64_t base = unit->base;
	struct uwc_range range;

	while ((unit->version >= 5 ? take_range : take_old_range)(unit, &list, &base, &range))
		if (!uwc_dwarf_add_range(dwarf, range))
			break;
}

void uwc_split_ranges(struct uwc_dwarf *dwarf, const struct uwc_split_unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	struct uwc_range range;
	uint64_t index, size;

	if (dwarf_hasattr(die, DW_AT_ranges) && dwarf_attr(die, DW_AT_ranges, &attribute)) {
		add_list(dwarf, unit, &attribute);
		return;
	}
	if (!dwarf_attr(die, DW_AT_low_pc, &attribute) || !read_index(&attribute, &index) ||
	    !address_at(unit, index, &range.start) || !dwarf_attr(die, DW_AT_high_pc, &attribute))
		return;
	if (read_index(&attribute, &index))
		address_at(unit, index, &range.end);
	else
		range.end = dwarf_formudata(&attribute, &size) == 0 ? range.start + size : 0;
	uwc_dwarf_add_range(dwarf, range);
}
