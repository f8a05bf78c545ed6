/* SPDX-License-Identifier: MIT */
/*
 * Where an entry's code is (DWARF 5, 2.17). libdw cannot tell that for a split unit, whose
 * addresses are in the binary, unless it has opened the unit's file itself.
 */
#include "names/dwarf/entries.h"

static bool address_at(const struct uwc_unit_layout *unit, uint64_t index, uint64_t *vaddr)
{
	return uwc_table_item(uwc_dwarf_section_from(&unit->addresses, 0), index,
			      unit->address_size, vaddr);
}

/* False if the attribute is missing or is no address. */
static bool address_of(const struct uwc_unit_layout *unit, const struct uwc_entry *entry,
		       enum uwc_entry_field field, uint64_t *vaddr)
{
	unsigned form = entry->forms[field];

	if (form == DW_FORM_addr) {
		*vaddr = entry->values[field];
		return true;
	}
	return (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
		(form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)) &&
	       address_at(unit, entry->values[field], vaddr);
}

static struct uwc_cursor list_of(const struct uwc_unit_layout *unit, const struct uwc_entry *entry)
{
	uint64_t value = entry->values[UWC_FIELD_RANGES];

	if (entry->forms[UWC_FIELD_RANGES] != DW_FORM_rnglistx)
		return uwc_dwarf_section_from(&unit->range_lists, value);

	struct uwc_cursor table = uwc_dwarf_section_from(&unit->range_lists, unit->list_table);

	if (uwc_table_item(table, value, unit->offset_size, &value))
		uwc_take(&table, value);
	else
		uwc_cursor_fail(&table);
	return table;
}

/*
 * Before DWARF 5, a pair of zeros ends a list. But gcc also writes one for an empty range at the
 * very start of a contiguous unit, which comes first in its list. It writes no empty lists.
 */
static void skip_empty_start(struct uwc_code_walk *walk)
{
	static const uint8_t zeros[2 * sizeof(uint64_t)];
	size_t size = 2 * (size_t)walk->unit->address_size;

	if (walk->list.left > size && memcmp(walk->list.at, zeros, size) == 0)
		uwc_take(&walk->list, size);
}

struct uwc_code_walk uwc_entry_code(const struct uwc_unit_layout *unit,
				    const struct uwc_entry *entry)
{
	struct uwc_code_walk walk = { .unit = unit, .base = unit->base };

	if (entry->forms[UWC_FIELD_RANGES])
		walk.list = list_of(unit, entry);
	else if (entry->forms[UWC_FIELD_HIGH_PC] &&
		 address_of(unit, entry, UWC_FIELD_LOW_PC, &walk.only.start) &&
		 !address_of(unit, entry, UWC_FIELD_HIGH_PC, &walk.only.end))
		walk.only.end = walk.only.start + entry->values[UWC_FIELD_HIGH_PC];
	if (unit->version < 5 && unit->is_contiguous)
		skip_empty_start(&walk);
	return walk;
}

static uint64_t take_address(struct uwc_code_walk *walk, bool is_index)
{
	uint64_t vaddr;

	if (!is_index)
		return uwc_take_sized(&walk->list, walk->unit->address_size);
	if (!address_at(walk->unit, uwc_take_leb128(&walk->list, false), &vaddr))
		uwc_cursor_fail(&walk->list);
	return vaddr;
}

/* False at the end of the list. */
static bool take_range(struct uwc_code_walk *walk, struct uwc_range *range)
{
	uint8_t kind = uwc_take_u8(&walk->list);

	switch (kind) {
	case DW_RLE_base_address:
	case DW_RLE_base_addressx:
		walk->base = take_address(walk, kind == DW_RLE_base_addressx);
		return true;
	case DW_RLE_start_end:
	case DW_RLE_startx_endx:
		range->start = take_address(walk, kind == DW_RLE_startx_endx);
		range->end = take_address(walk, kind == DW_RLE_startx_endx);
		return true;
	case DW_RLE_start_length:
	case DW_RLE_startx_length:
		range->start = take_address(walk, kind == DW_RLE_startx_length);
		range->end = range->start + uwc_take_leb128(&walk->list, false);
		return true;
	case DW_RLE_offset_pair:
		range->start = walk->base + uwc_take_leb128(&walk->list, false);
		range->end = walk->base + uwc_take_leb128(&walk->list, false);
		return true;
	default:
		return false;
	}
}

/* The same before DWARF 5, when a list is of pairs of addresses. */
static bool take_old_range(struct uwc_code_walk *walk, struct uwc_range *range)
{
	uint64_t start = take_address(walk, false);
	uint64_t end = take_address(walk, false);

	if (start == (walk->unit->address_size == 4 ? UINT32_MAX : UINT64_MAX))
		walk->base = end;
	else
		*range = (struct uwc_range){ walk->base + start, walk->base + end };
	return start || end;
}

bool uwc_entry_code_next(struct uwc_code_walk *walk, struct uwc_range *range)
{
	*range = walk->only;
	walk->only = (struct uwc_range){ 0 };
	if (!walk->list.left)
		return range->start < range->end;
	return (walk->unit->version >= 5 ? take_range(walk, range) : take_old_range(walk, range)) &&
	       !walk->list.failed;
}
