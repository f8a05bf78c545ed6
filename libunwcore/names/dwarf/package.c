/* SPDX-License-Identifier: MIT */
/*
 * The index has a hash table from ids to rows, and two tables with a column for each section:
 *
 *     header | ids[slots] | rows[slots] | sections[columns] | offsets[units][columns] |
 * sizes[..][..]
 */
#include "names/dwarf/package.h"

#include "base/bytes.h"

#define HEADER_BYTES 16
#define MAX_COLUMNS 16

/* DW_SECT_ values, which older headers lack. The last means something else in version 2. */
enum {
	SECTION_INFO = 1,
	SECTION_ABBREV = 3,
	SECTION_STR_OFFSETS = 6,
	SECTION_RNGLISTS = 8
};

struct package_index {
	struct uwc_section *section;
	uint32_t version;
	uint64_t columns;
	uint64_t units;
	uint64_t slots;
	bool is_damaged;
};

static uint32_t word_at(struct package_index *index, uint64_t offset)
{
	uint8_t bytes[4] = { 0 };

	index->is_damaged |= !uwc_section_copy(index->section, offset, bytes, sizeof(bytes));
	return uwc_le32(bytes);
}

static uint64_t tables_offset(const struct package_index *index)
{
	return HEADER_BYTES + 12 * index->slots;
}

static bool read_header(struct package_index *index)
{
	index->version = word_at(index, 0);
	index->columns = word_at(index, 4);
	index->units = word_at(index, 8);
	index->slots = word_at(index, 12);
	return (index->version == 2 || index->version == 5) && index->columns <= MAX_COLUMNS &&
	       (index->slots & (index->slots - 1)) == 0 &&
	       tables_offset(index) + 4 * index->columns * (2 * index->units + 1) <=
		       index->section->size;
}

/* Rows are numbered from 1, and 0 means that there is none. */
static uint64_t find_row(struct package_index *index, uint64_t id)
{
	uint64_t stride = id >> 32 | 1;

	for (uint64_t probes = 0; probes < index->slots; probes++) {
		uint64_t slot = (id + probes * stride) & (index->slots - 1);
		uint64_t row = word_at(index, HEADER_BYTES + 8 * index->slots + 4 * slot);

		if (!row || (word_at(index, HEADER_BYTES + 8 * slot) == (uint32_t)id &&
			     word_at(index, HEADER_BYTES + 8 * slot + 4) == id >> 32))
			return row;
	}
	return 0;
}

/* It is empty if the package has no such section. */
static struct uwc_contribution part_of(struct package_index *index, uint64_t row, uint32_t section)
{
	uint64_t row_size = 4 * index->columns;

	for (uint64_t column = 0; column < index->columns; column++) {
		uint64_t top = tables_offset(index) + 4 * column;

		if (word_at(index, top) == section)
			return (struct uwc_contribution){ word_at(index, top + row * row_size),
							  word_at(index, top + (index->units +
										row) * row_size) };
	}
	return (struct uwc_contribution){ 0 };
}

/* Whether a row and the next are neighbours from one .dwo file, which has one abbreviation table.
 */
static bool continues(struct package_index *index, uint64_t row)
{
	struct uwc_contribution info = part_of(index, row, SECTION_INFO);

	return info.size &&
	       info.offset + info.size == part_of(index, row + 1, SECTION_INFO).offset &&
	       part_of(index, row, SECTION_ABBREV).offset ==
		       part_of(index, row + 1, SECTION_ABBREV).offset;
}

static struct uwc_contribution info_around(struct package_index *index, uint64_t row)
{
	uint64_t first = row, last = row;

	while (first > 1 && continues(index, first - 1))
		first--;
	while (last < index->units && continues(index, last))
		last++;

	uint64_t start = part_of(index, first, SECTION_INFO).offset;
	struct uwc_contribution end = part_of(index, last, SECTION_INFO);

	return (struct uwc_contribution){ start, end.offset + end.size - start };
}

int uwc_package_find(struct uwc_section *section, uint64_t id,
		     struct uwc_contribution parts[UWC_SPLIT_SECTIONS])
{
	struct package_index index = { .section = section };

	if (!read_header(&index))
		return UNWCORE_E_DAMAGED;

	uint64_t row = find_row(&index, id);

	if (index.is_damaged || row > index.units)
		return UNWCORE_E_DAMAGED;
	if (!row)
		return UNWCORE_E_MISMATCH;
	parts[UWC_SPLIT_INFO] = info_around(&index, row);
	parts[UWC_SPLIT_ABBREV] = part_of(&index, row, SECTION_ABBREV);
	parts[UWC_SPLIT_STR_OFFSETS] = part_of(&index, row, SECTION_STR_OFFSETS);
	parts[UWC_SPLIT_RNGLISTS] = index.version == 5 ? part_of(&index, row, SECTION_RNGLISTS)
						       : (struct uwc_contribution){ 0 };
	return index.is_damaged ? UNWCORE_E_DAMAGED : 0;
}
