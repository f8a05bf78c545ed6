/* SPDX-License-Identifier: MIT */
/*
 * Each abbreviation is turned into a few steps. A step passes over all the attributes of a fixed
 * size that come next, and then reads one that is wanted or whose size varies.
 */
#include "names/dwarf/entries.h"

#include <stdlib.h>

#define VARIABLE_SIZE UINT8_MAX

struct uwc_attribute_step {
	uint32_t skipped_bytes;
	uint16_t form;
	uint8_t size;  /* or VARIABLE_SIZE */
	uint8_t field; /* enum uwc_entry_field */
};

struct uwc_abbreviation {
	uint64_t code;
	uint32_t first_step;
	uint32_t step_count;
	uint32_t last_bytes; /* after the steps */
	uint16_t tag;
	bool has_children;
};

struct uwc_abbreviations {
	const struct uwc_abbreviation *items; /* by code */
	size_t count;
	const struct uwc_attribute_step *steps;
};

/* DWARF 5, 7.5.5. An unknown form counts as variable, and fails when it is read. */
static uint8_t size_of_form(const struct uwc_unit_layout *unit, uint64_t form)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_flag:
	case DW_FORM_ref1:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return unit->address_size;
	case DW_FORM_ref_addr:
		return unit->version == 2 ? unit->address_size : unit->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return unit->offset_size;
	default:
		return VARIABLE_SIZE;
	}
}

/* Steps over a value whose size varies, and returns it if it is a number. */
static uint64_t take_variable(struct uwc_cursor *rest, unsigned form)
{
	switch (form) {
	case DW_FORM_udata:
	case DW_FORM_sdata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_str_index:
	case DW_FORM_GNU_addr_index:
		return uwc_take_leb128(rest, false);
	case DW_FORM_string:
		uwc_take_string(rest);
		break;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		uwc_take(rest, uwc_take_leb128(rest, false));
		break;
	case DW_FORM_block1:
		uwc_take(rest, uwc_take_u8(rest));
		break;
	case DW_FORM_block2:
		uwc_take(rest, uwc_take_u16(rest));
		break;
	case DW_FORM_block4:
		uwc_take(rest, uwc_take_u32(rest));
		break;
	default:
		uwc_cursor_fail(rest);
	}
	return 0;
}

static enum uwc_entry_field field_of(uint64_t attribute)
{
	switch (attribute) {
	case DW_AT_low_pc:
		return UWC_FIELD_LOW_PC;
	case DW_AT_high_pc:
		return UWC_FIELD_HIGH_PC;
	case DW_AT_ranges:
		return UWC_FIELD_RANGES;
	case DW_AT_sibling:
		return UWC_FIELD_SIBLING;
	default:
		return UWC_FIELD_OTHER;
	}
}

/* Reads what follows an abbreviation's code. False if out of memory. */
static bool add_abbreviation(struct uwc_abbreviation_cache *cache,
			     const struct uwc_unit_layout *unit, uint64_t code,
			     struct uwc_cursor *rest)
{
	struct uwc_abbreviation added = { .code = code, .first_step = cache->steps.count };

	added.tag = uwc_take_leb128(rest, false);
	added.has_children = uwc_take_u8(rest);
	for (;;) {
		uint64_t attribute = uwc_take_leb128(rest, false);
		uint64_t form = uwc_take_leb128(rest, false);
		struct uwc_attribute_step step = { added.last_bytes, form, size_of_form(unit, form),
						   field_of(attribute) };

		if (!attribute && !form)
			break;
		if (form == DW_FORM_implicit_const)
			uwc_take_leb128(rest, true);
		if (step.field == UWC_FIELD_OTHER && step.size != VARIABLE_SIZE) {
			added.last_bytes += step.size;
			continue;
		}
		if (!UWC_ARRAY_ADD(cache->arena->account, cache->steps, step))
			return false;
		added.last_bytes = 0;
	}
	added.step_count = cache->steps.count - added.first_step;
	return UWC_ARRAY_ADD(cache->arena->account, cache->found, added);
}

/* NULL if out of memory. */
static struct uwc_abbreviations *read_table(struct uwc_abbreviation_cache *cache,
					    const struct uwc_unit_layout *unit,
					    struct uwc_cursor rest)
{
	struct uwc_abbreviations table;

	cache->found.count = cache->steps.count = 0;
	for (uint64_t code; (code = uwc_take_leb128(&rest, false));)
		if (!add_abbreviation(cache, unit, code, &rest))
			return NULL;
	UWC_ARRAY_SORT(cache->arena->account, cache->found);
	table.count = cache->found.count;
	table.items = uwc_arena_copy(cache->arena, cache->found.items,
				     table.count * sizeof(*table.items));
	table.steps = uwc_arena_copy(cache->arena, cache->steps.items,
				     cache->steps.count * sizeof(*table.steps));
	return table.items && table.steps ? uwc_arena_copy(cache->arena, &table, sizeof(table))
					  : NULL;
}

static const struct uwc_abbreviations *table_at(struct uwc_abbreviation_cache *cache,
						const struct uwc_unit_layout *unit,
						struct uwc_cursor rest)
{
	/* The steps depend on these three traits of the unit too. */
	uint64_t key = (uint64_t)(uintptr_t)rest.at << 3 | (unit->version == 2) << 2 |
		       (unit->address_size == 8) << 1 | (unit->offset_size == 8);
	struct uwc_abbreviations *table = uwc_map_find(&cache->tables, key, NULL, NULL);

	if (!table && (table = read_table(cache, unit, rest)))
		uwc_map_add(&cache->tables, key, table);
	return table;
}

void uwc_abbreviation_cache_clear(struct uwc_abbreviation_cache *cache)
{
	uwc_map_clear(&cache->tables, NULL);
	free(cache->found.items);
	free(cache->steps.items);
}

bool uwc_unit_layout_read(struct uwc_unit_layout *unit, Dwarf_Die *root,
			  const struct uwc_dwarf_section *info,
			  const struct uwc_dwarf_section *abbrev,
			  struct uwc_abbreviation_cache *cache)
{
	Dwarf_Off start = dwarf_dieoffset(root) - dwarf_cuoffset(root);
	Dwarf_Off end, abbrev_offset;

	if (dwarf_next_unit(dwarf_cu_getdwarf(root->cu), start, &end, NULL, &unit->version,
			    &abbrev_offset, &unit->address_size, &unit->offset_size, NULL,
			    NULL) != 0 ||
	    (unit->address_size != 4 && unit->address_size != 8) || abbrev_offset >= abbrev->size)
		return false;
	unit->root = *root;
	unit->start = info->data + start;
	unit->end = info->data + UWC_MIN(end, info->size);
	unit->abbreviations = table_at(cache, unit, uwc_dwarf_section_from(abbrev, abbrev_offset));
	return unit->abbreviations && (const uint8_t *)root->addr < unit->end;
}

/* Compilers number abbreviations from 1, without gaps. */
static const struct uwc_abbreviation *abbreviation_for(const struct uwc_abbreviations *table,
						       uint64_t code)
{
	size_t up_to = code <= table->count && table->items[code - 1].code == code
			       ? code
			       : UWC_ARRAY_UP_TO(*table, code);

	return up_to && table->items[up_to - 1].code == code ? &table->items[up_to - 1] : NULL;
}

static inline void take_step(const struct uwc_unit_layout *unit, struct uwc_attribute_step step,
			     struct uwc_cursor *rest, struct uwc_entry *entry)
{
	uwc_take(rest, step.skipped_bytes);
	if (step.form == DW_FORM_indirect) {
		step.form = uwc_take_leb128(rest, false);
		step.size = size_of_form(unit, step.form);
	}

	uint64_t value = step.size == VARIABLE_SIZE ? take_variable(rest, step.form)
						    : uwc_take_sized(rest, step.size);

	if (step.field != UWC_FIELD_OTHER) {
		entry->forms[step.field] = step.form;
		entry->values[step.field] = value;
	}
}

/* False for the null entry that ends a list of children, and for a damaged one. */
static bool take_entry(struct uwc_entry_walk *walk, struct uwc_entry *entry)
{
	const struct uwc_abbreviations *table = walk->unit->abbreviations;
	struct uwc_cursor *rest = &walk->rest;

	entry->at = rest->at;

	uint64_t code = uwc_take_leb128(rest, false);
	const struct uwc_abbreviation *abbreviation = code ? abbreviation_for(table, code) : NULL;

	if (!abbreviation) {
		if (code)
			uwc_cursor_fail(rest);
		return false;
	}
	entry->tag = abbreviation->tag;
	entry->has_children = abbreviation->has_children;
	memset(entry->forms, 0, sizeof(entry->forms));
	for (uint32_t i = 0; i < abbreviation->step_count && !rest->failed; i++)
		take_step(walk->unit, table->steps[abbreviation->first_step + i], rest, entry);
	uwc_take(rest, abbreviation->last_bytes);
	return !rest->failed;
}

struct uwc_entry_walk uwc_entries_inside(const struct uwc_unit_layout *unit, const uint8_t *entry)
{
	struct uwc_entry_walk walk = { unit, uwc_cursor_over(entry, unit->end - entry, false), 0 };
	struct uwc_entry outer;

	walk.depth = take_entry(&walk, &outer) && outer.has_children;
	return walk;
}

bool uwc_entries_next(struct uwc_entry_walk *walk, struct uwc_entry *entry)
{
	for (; walk->depth > 0 && walk->rest.left > 0; walk->depth--) {
		if (take_entry(walk, entry)) {
			walk->depth += entry->has_children;
			return true;
		}
	}
	return false;
}

/* gcc says where most entries end, but clang and rustc never do. */
static bool jump_to_sibling(struct uwc_entry_walk *walk, const struct uwc_entry *entry)
{
	unsigned form = entry->forms[UWC_FIELD_SIBLING];
	uint64_t here = walk->rest.at - walk->unit->start;

	if (form < DW_FORM_ref1 || form > DW_FORM_ref_udata ||
	    entry->values[UWC_FIELD_SIBLING] < here)
		return false;
	uwc_take(&walk->rest, entry->values[UWC_FIELD_SIBLING] - here);
	return true;
}

void uwc_entries_skip_children(struct uwc_entry_walk *walk, const struct uwc_entry *entry)
{
	size_t depth = entry->has_children && !jump_to_sibling(walk, entry);
	struct uwc_entry inner = { 0 };

	walk->depth -= entry->has_children;
	while (depth > 0 && walk->rest.left > 0) {
		if (!take_entry(walk, &inner))
			depth--;
		else if (inner.has_children && !jump_to_sibling(walk, &inner))
			depth++;
	}
}
