/* SPDX-License-Identifier: MIT */
/* Building the image, and keeping libdw's view of it and the account of its heap up to date. */
#include "names/image.h"

#include <dwarf.h>

/* libdw's heap, calibrated against the growth of resident memory. */
#define LIBDW_HANDLE_BYTES 16384
#define LIBDW_UNIT_BYTES 1100
#define LIBDW_BYTES_PER_ABBREV_BYTE 5
#define LIBDW_SPARE_BYTES 65536
#define MAX_ABBREV_TABLE_GUESS 16384
#define MAX_ABBREV_SCAN 16384

/* Enough for a unit's header and the code of its first entry, which libdw reads in passing. */
#define UNIT_HEAD_BYTES 64
/* Enough for the first entry, even where its strings are not in .debug_str. */
#define MAX_ROOT_BYTES 8192
/* One read of a section this small costs less than one for each unit. */
#define SMALL_SECTION_BYTES (256 * 1024)
#define SHOWN_SECTIONS UWC_DEBUG_ARANGES

static const char *const section_names[UWC_DEBUG_SECTION_COUNT] = {
	[UWC_DEBUG_INFO] = ".debug_info",
	[UWC_DEBUG_STR] = ".debug_str",
	[UWC_DEBUG_LINE] = ".debug_line",
	[UWC_DEBUG_LINE_STR] = ".debug_line_str",
	[UWC_DEBUG_ABBREV] = ".debug_abbrev",
	[UWC_DEBUG_RANGES] = ".debug_ranges",
	[UWC_DEBUG_RNGLISTS] = ".debug_rnglists",
	[UWC_DEBUG_ADDR] = ".debug_addr",
	[UWC_DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[UWC_DEBUG_ARANGES] = ".debug_aranges",
};

/* The image's first page. Section 0 is the null one, and section 1 holds the names. */
struct head {
	Elf64_Ehdr file;
	Elf64_Shdr sections[2 + SHOWN_SECTIONS];
	char names[256];
};

static void write_head(struct uwc_image *image)
{
	struct head *head = (struct head *)image->pages;
	size_t name_offset = 1;
	uint16_t count = 2;

	head->sections[1] = (Elf64_Shdr){ .sh_type = htole32(SHT_STRTAB),
					  .sh_offset = htole64(offsetof(struct head, names)),
					  .sh_size = htole64(sizeof(head->names)) };
	for (size_t i = 0; i < SHOWN_SECTIONS; i++) {
		const struct uwc_section *section = &image->sections[i];
		size_t name_size = strlen(section_names[i]) + 1;

		if (!section->data)
			continue;
		head->sections[count++] =
			(Elf64_Shdr){ .sh_name = htole32(name_offset),
				      .sh_type = htole32(SHT_PROGBITS),
				      .sh_offset = htole64(section->data - image->pages),
				      .sh_size = htole64(section->size) };
		memcpy(head->names + name_offset, section_names[i], name_size);
		name_offset += name_size;
	}
	head->file = (Elf64_Ehdr){ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
						ELFDATA2LSB, EV_CURRENT },
				   .e_type = htole16(ET_DYN),
				   .e_version = htole32(EV_CURRENT),
				   .e_shoff = htole64(offsetof(struct head, sections)),
				   .e_ehsize = htole16(sizeof(Elf64_Ehdr)),
				   .e_shentsize = htole16(sizeof(Elf64_Shdr)),
				   .e_shnum = htole16(count),
				   .e_shstrndx = htole16(1) };
}

bool uwc_image_plan(struct uwc_image *image, const struct uwc_elf *file, struct uwc_ledger *ledger)
{
	uint64_t size = UWC_PAGE;

	if (!uwc_elf_word_size(file))
		return false;
	for (size_t i = 0; i < UWC_DEBUG_SECTION_COUNT; i++)
		if (uwc_section_of(&image->sections[i], file,
				   uwc_elf_section(file, section_names[i])))
			size += uwc_section_footprint(&image->sections[i]);
	if (size == UWC_PAGE)
		return false;
	/* One more page, since libdw can read a few bytes beyond a corrupt section. */
	image->size = size + UWC_PAGE;
	image->pages = uwc_pages_new(image->size);
	if (!uwc_fed(ledger, image->pages))
		return false;
	image->ledger = ledger;
	*ledger->bytes += UWC_PAGE;
	size = UWC_PAGE;
	for (size_t i = 0; i < UWC_DEBUG_SECTION_COUNT; i++) {
		if (image->sections[i].size) {
			uwc_section_attach(&image->sections[i], image->pages + size, ledger);
			size += uwc_section_footprint(&image->sections[i]);
		}
	}
	write_head(image);
	return true;
}

bool uwc_image_expect(struct uwc_image *image, size_t bytes)
{
	void *volatile probe = malloc(bytes + LIBDW_SPARE_BYTES);
	bool available = probe != NULL;

	free(probe);
	*image->ledger->bytes += bytes;
	return uwc_fed(image->ledger, available);
}

/* Reads the length that begins a unit of any kind, and whether its offsets have 64 bits. */
static uint64_t take_length(struct uwc_cursor *cursor, bool *wide)
{
	uint64_t length = uwc_take_u32(cursor);

	*wide = length == UINT32_MAX;
	return *wide ? uwc_take_u64(cursor) : length;
}

static bool read_unit_header(struct uwc_section *info, uint64_t offset, struct uwc_unit *unit)
{
	if (!uwc_section_need(info, offset, UNIT_HEAD_BYTES))
		return false;

	struct uwc_cursor cursor = uwc_cursor_over(info->data + offset, info->size - offset, false);
	bool wide;
	uint64_t length = take_length(&cursor, &wide);

	if (length > cursor.left)
		return false;
	*unit = (struct uwc_unit){ .offset = offset, .end = info->size - cursor.left + length };
	cursor.left = length;

	uint16_t version = uwc_take_u16(&cursor);
	uint8_t type = version >= 5 ? uwc_take_u8(&cursor) : DW_UT_compile;

	uwc_take(&cursor, version >= 5);
	unit->abbrev_offset = wide ? uwc_take_u64(&cursor) : uwc_take_u32(&cursor);
	uwc_take(&cursor, version < 5);
	if (type == DW_UT_skeleton || type == DW_UT_split_compile)
		uwc_take(&cursor, 8);
	else if (type == DW_UT_type || type == DW_UT_split_type)
		uwc_take(&cursor, wide ? 16 : 12);
	unit->header_size = cursor.at - (info->data + offset);
	unit->may_have_code = type == DW_UT_compile || type == DW_UT_skeleton;
	return !cursor.failed && version >= 2 && version <= 5;
}

bool uwc_image_open(struct uwc_image *image, Dwarf_OOM out_of_memory)
{
	struct uwc_section *info = &image->sections[UWC_DEBUG_INFO];
	struct uwc_section *strings = &image->sections[UWC_DEBUG_STR];
	struct uwc_unit unit;

	for (size_t i = UWC_DEBUG_LINE_STR; i < SHOWN_SECTIONS; i++)
		uwc_section_need(&image->sections[i], 0, UINT64_MAX);
	/* Some versions of libdw look for the last terminator at once. */
	uwc_section_need(strings, strings->size - 1, 1);
	if (info->size <= SMALL_SECTION_BYTES)
		uwc_section_need(info, 0, UINT64_MAX);
	for (uint64_t offset = 0; read_unit_header(info, offset, &unit); offset = unit.end)
		if (!UWC_LIST_ADD(image->ledger, image->units, unit))
			return false;
	if (image->ledger->starved || !uwc_image_expect(image, LIBDW_HANDLE_BYTES))
		return false;
	/* The image is well-formed, so only a lack of memory can make these fail. */
	image->elf = elf_memory((char *)image->pages, image->size);
	if (!uwc_fed(image->ledger, image->elf))
		return false;
	image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
	if (image->dwarf)
		dwarf_new_oom_handler(image->dwarf, out_of_memory);
	return image->dwarf != NULL;
}

void uwc_image_close(struct uwc_image *image)
{
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	uwc_section_close(&image->sections[UWC_DEBUG_STR]);
	uwc_pages_free(image->pages, image->size);
	free(image->units.items);
	*image = (struct uwc_image){ 0 };
}

struct uwc_unit *uwc_image_unit(struct uwc_image *image, uint64_t offset)
{
	size_t count = UWC_LIST_UP_TO(image->units, offset);

	return count && offset < image->units.items[count - 1].end ? &image->units.items[count - 1]
								   : NULL;
}

bool uwc_image_has_addresses(const struct uwc_image *image, const struct uwc_unit *unit)
{
	const struct uwc_section *abbrevs = &image->sections[UWC_DEBUG_ABBREV];
	struct uwc_cursor entry = uwc_cursor_over(
		image->sections[UWC_DEBUG_INFO].data + unit->offset + unit->header_size,
		UWC_MIN(unit->end - unit->offset, UNIT_HEAD_BYTES) - unit->header_size, false);
	struct uwc_cursor table = uwc_cursor_over(
		abbrevs->data, UWC_MIN(abbrevs->size, unit->abbrev_offset + MAX_ABBREV_SCAN),
		false);
	uint64_t wanted = uwc_take_leb128(&entry, false);

	uwc_take(&table, unit->abbrev_offset);
	for (uint64_t code; (code = uwc_take_leb128(&table, false)) != 0;) {
		bool found = false;

		uwc_take_leb128(&table, false); /* the tag */
		uwc_take_u8(&table);		/* whether it has children */
		for (uint64_t name = 1; name != 0;) {
			name = uwc_take_leb128(&table, false);
			found |= name == DW_AT_low_pc || name == DW_AT_ranges;
			if (uwc_take_leb128(&table, false) == DW_FORM_implicit_const)
				uwc_take_leb128(&table, true);
		}
		if (code == wanted)
			return found || table.failed;
	}
	return table.failed;
}

/* Tables usually lie in the order of their units. */
static size_t abbrev_bytes(const struct uwc_image *image, const struct uwc_unit *unit)
{
	uint64_t size = image->sections[UWC_DEBUG_ABBREV].size;
	uint64_t rest = size - UWC_MIN(unit->abbrev_offset, size);

	if (unit + 1 < image->units.items + image->units.count &&
	    unit[1].abbrev_offset > unit->abbrev_offset)
		rest = UWC_MIN(rest, unit[1].abbrev_offset - unit->abbrev_offset);
	return UWC_MIN(rest, MAX_ABBREV_TABLE_GUESS);
}

static bool charge_unit(struct uwc_image *image, struct uwc_unit *unit)
{
	if (unit->charged)
		return true;

	/* libdw makes a record of each unit up to the one that it is asked for. */
	size_t known = UWC_MAX(image->units_charged, (size_t)(unit - image->units.items) + 1);
	size_t bytes = (known - image->units_charged) * LIBDW_UNIT_BYTES +
		       abbrev_bytes(image, unit) * LIBDW_BYTES_PER_ABBREV_BYTE;

	unit->charged = uwc_image_expect(image, bytes);
	if (unit->charged)
		image->units_charged = known;
	return unit->charged;
}

bool uwc_image_load_root(struct uwc_image *image, struct uwc_unit *unit, Dwarf_Die *root)
{
	return uwc_section_need(&image->sections[UWC_DEBUG_INFO], unit->offset,
				UWC_MIN(unit->end - unit->offset, MAX_ROOT_BYTES)) &&
	       charge_unit(image, unit) &&
	       dwarf_offdie(image->dwarf, unit->offset + unit->header_size, root);
}

bool uwc_image_load(struct uwc_image *image, struct uwc_unit *unit)
{
	if (!unit->loaded)
		unit->loaded = uwc_section_need(&image->sections[UWC_DEBUG_INFO], unit->offset,
						unit->end - unit->offset) &&
			       charge_unit(image, unit);
	return unit->loaded;
}

bool uwc_image_load_lines(struct uwc_image *image, uint64_t offset, struct uwc_cursor *table,
			  bool *wide)
{
	struct uwc_section *lines = &image->sections[UWC_DEBUG_LINE];

	if (!uwc_section_need(lines, offset, UNIT_HEAD_BYTES))
		return false;
	*table = uwc_cursor_over(lines->data + offset, lines->size - offset, false);

	uint64_t length = take_length(table, wide);

	if (length > table->left)
		return false;
	table->left = length;
	return uwc_section_need(lines, table->at - lines->data, length);
}

const char *uwc_image_string(struct uwc_image *image, const char *text)
{
	struct uwc_section *strings = &image->sections[UWC_DEBUG_STR];
	uintptr_t offset = (uintptr_t)text - (uintptr_t)strings->data;

	return text && offset < strings->size ? uwc_section_string(strings, offset) : text;
}
