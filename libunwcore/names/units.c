/* SPDX-License-Identifier: MIT */
/*
 * Finding the unit of an address. .debug_aranges is the cheap way, but clang and rustc may leave it
 * out, so any binary can have units that it does not list.
 */
#include <dwarf.h>
#include <gelf.h>

#include "base/bytes.h"
#include "names/debug.h"

#define MAX_OVERLAPS 1024
#define MAX_SPANS (16 << 20)

bool uwc_dwarf_is_kept(const struct uwc_dwarf *dwarf, uint64_t start)
{
	size_t count = UWC_LIST_UP_TO(dwarf->code, start);

	return count && start < dwarf->code.items[count - 1].end;
}

static bool add_span(struct uwc_dwarf *dwarf, uwc_spans *spans, uint64_t start, uint64_t end,
		     void *item)
{
	struct uwc_span span = { start, end, 0, item };

	return start >= end || !uwc_dwarf_is_kept(dwarf, start) || spans->count >= MAX_SPANS ||
	       UWC_LIST_ADD(&dwarf->ledger, *spans, span);
}

bool uwc_dwarf_add_spans(struct uwc_dwarf *dwarf, uwc_spans *spans, Dwarf_Die *die, void *item)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	for (ptrdiff_t at = 0;
	     spans->count < MAX_SPANS && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (!add_span(dwarf, spans, start, end, item))
			return false;
	return true;
}

bool uwc_spans_sort(struct uwc_ledger *ledger, uwc_spans *spans)
{
	uint64_t reach = 0;

	if (!UWC_LIST_SORT(ledger, *spans))
		return false;
	for (size_t i = 0; i < spans->count; i++) {
		reach = UWC_MAX(reach, spans->items[i].end);
		spans->items[i].reach = reach;
	}
	return true;
}

/*
 * Of several units with a copy of one inline function, the linker keeps the first one's code and
 * may point them all at it. So among spans that start together, the first counts.
 */
const struct uwc_span *uwc_spans_find(const struct uwc_span *spans, size_t count, uint64_t vaddr)
{
	size_t at = uwc_count_up_to(spans, count, sizeof(spans[0]), vaddr);
	const struct uwc_span *found = NULL;

	for (size_t steps = 0; at-- > 0 && spans[at].reach > vaddr && steps < MAX_OVERLAPS;
	     steps++) {
		if (found && spans[at].start != found->start)
			break;
		if (vaddr < spans[at].end)
			found = &spans[at];
	}
	return found;
}

static bool find_code(struct uwc_dwarf *dwarf)
{
	Elf *elf = dwarf->file->elf;
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn));) {
		if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    !header.sh_size)
			continue;

		struct uwc_extent extent = { header.sh_addr, header.sh_addr + header.sh_size };

		if (!UWC_LIST_ADD(&dwarf->ledger, dwarf->code, extent))
			return false;
	}
	return UWC_LIST_SORT(&dwarf->ledger, dwarf->code);
}

static uint64_t take_word(struct uwc_cursor *cursor, bool wide)
{
	return wide ? uwc_take_u64(cursor) : uwc_take_u32(cursor);
}

/* One unit's ranges. `set` begins after its length. False if out of memory. */
static bool read_arange_set(struct uwc_dwarf *dwarf, struct uwc_cursor set, bool wide)
{
	uint16_t version = uwc_take_u16(&set);
	uint64_t offset = take_word(&set, wide);
	uint8_t address_size = uwc_take_u8(&set);
	uint8_t segment_size = uwc_take_u8(&set);
	struct uwc_unit *unit = uwc_image_unit(&dwarf->main, offset);
	size_t before = dwarf->listed.count;

	if (version != 2 || segment_size || (address_size != 4 && address_size != 8) || !unit ||
	    unit->offset != offset)
		return true;
	/* The header, with its length, is padded to a multiple of the size of a range. */
	uwc_take(&set, -(wide ? 24U : 12U) % (2U * address_size));
	while (set.left > 0) {
		uint64_t start = take_word(&set, address_size == 8);
		uint64_t size = take_word(&set, address_size == 8);

		if (!add_span(dwarf, &dwarf->listed, start, start + size, unit))
			return false;
	}
	unit->in_aranges |= dwarf->listed.count > before || !set.failed;
	return true;
}

bool uwc_dwarf_index_units(struct uwc_dwarf *dwarf)
{
	struct uwc_section *aranges = &dwarf->main.sections[UWC_DEBUG_ARANGES];

	if (!find_code(dwarf))
		return false;
	if (!uwc_section_need(aranges, 0, UINT64_MAX))
		return !dwarf->ledger.starved;
	for (struct uwc_cursor rest = uwc_cursor_over(aranges->data, aranges->size, false);;) {
		uint64_t length = uwc_take_u32(&rest);
		bool wide = length == UINT32_MAX;

		if (wide)
			length = uwc_take_u64(&rest);

		const uint8_t *set = uwc_take(&rest, length);

		if (rest.failed)
			return uwc_spans_sort(&dwarf->ledger, &dwarf->listed);
		if (!read_arange_set(dwarf, uwc_cursor_over(set, length, false), wide))
			return false;
	}
}

/* Older compilers give a unit with scattered code only a base address. */
static bool add_by_functions(struct uwc_dwarf *dwarf, struct uwc_unit *unit)
{
	struct uwc_unit_index *index = uwc_dwarf_unit_index(dwarf, unit);
	const struct uwc_sorted_spans *hosts = index ? uwc_dwarf_hosts(dwarf, index, false) : NULL;

	for (size_t i = 0; hosts && i < hosts->count; i++)
		if (!add_span(dwarf, &dwarf->unlisted, hosts->items[i].start, hosts->items[i].end,
			      unit))
			return false;
	return !dwarf->ledger.starved;
}

static bool add_unlisted(struct uwc_dwarf *dwarf, struct uwc_unit *unit)
{
	Dwarf_Die root;

	if (!uwc_image_load_root(&dwarf->main, unit, &root) ||
	    dwarf_tag(&root) == DW_TAG_partial_unit)
		return !dwarf->ledger.starved;
	if (dwarf_hasattr(&root, DW_AT_ranges) || dwarf_hasattr(&root, DW_AT_high_pc))
		return uwc_dwarf_add_spans(dwarf, &dwarf->unlisted, &root, unit);
	return add_by_functions(dwarf, unit);
}

static bool index_unlisted(struct uwc_dwarf *dwarf)
{
	for (size_t i = 0; i < dwarf->main.units.count; i++) {
		struct uwc_unit *unit = &dwarf->main.units.items[i];

		if (unit->may_have_code && !unit->in_aranges &&
		    uwc_image_has_addresses(&dwarf->main, unit) && !add_unlisted(dwarf, unit))
			return false;
	}
	dwarf->has_unlisted = true;
	return uwc_spans_sort(&dwarf->ledger, &dwarf->unlisted);
}

struct uwc_unit *uwc_dwarf_unit_at(struct uwc_dwarf *dwarf, uint64_t vaddr)
{
	const struct uwc_span *span =
		uwc_spans_find(dwarf->listed.items, dwarf->listed.count, vaddr);

	if (!span && (dwarf->has_unlisted || index_unlisted(dwarf)))
		span = uwc_spans_find(dwarf->unlisted.items, dwarf->unlisted.count, vaddr);
	return span ? span->item : NULL;
}
