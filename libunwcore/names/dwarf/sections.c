/* SPDX-License-Identifier: MIT */
/* Gathering the debug sections into an ELF file in memory, and starting libdw on it. */
#include "names/dwarf/sections.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/pages.h"
#include "elf/image.h"

/* A smaller section is read in a few milliseconds, and mapping it is not worth the risk. */
#define LEAST_MAPPED_BYTES (8 << 20)
#define HEADROOM_BYTES (8 << 20)

enum {
	INFO,
	ABBREV,
	LINE,
	LINE_STR,
	STR,
	STR_OFFSETS,
	ADDR,
	ARANGES,
	RANGES,
	RNGLISTS,
	SECTION_COUNT
};

static const char *const section_names[SECTION_COUNT] = {
	[INFO] = ".debug_info",	    [ABBREV] = ".debug_abbrev",
	[LINE] = ".debug_line",	    [LINE_STR] = ".debug_line_str",
	[STR] = ".debug_str",	    [STR_OFFSETS] = ".debug_str_offsets",
	[ADDR] = ".debug_addr",	    [ARANGES] = ".debug_aranges",
	[RANGES] = ".debug_ranges", [RNGLISTS] = ".debug_rnglists",
};

static uint8_t *new_pages(struct uwc_account *account, uint64_t size)
{
	void *pages = mmap(NULL, UWC_MIN(size, SIZE_MAX), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return uwc_allocated(account, pages != MAP_FAILED) ? pages : NULL;
}

bool uwc_libdw_has_headroom(struct uwc_account *account)
{
	uint8_t *pages = new_pages(account, HEADROOM_BYTES);

	return pages && munmap(pages, HEADROOM_BYTES) == 0;
}

static bool may_map(const struct uwc_section *section, unsigned flags)
{
	return flags & UWC_DWARF_MAY_MAP && section->stored_size >= LEAST_MAPPED_BYTES;
}

/*
 * An image is on the heap unless a section is to be mapped into it. The command's heap has huge
 * pages, which spare a replay that reads glibc's DWARF 2,000 page faults.
 */
static bool new_image(struct uwc_dwarf_sections *sections, struct uwc_account *account,
		      uint64_t size)
{
	sections->image_size = size;
	sections->image = sections->has_own_pages ? new_pages(account, size)
						  : malloc(UWC_MIN(size, SIZE_MAX));
	return uwc_allocated(account, sections->image);
}

/* `into` lies as far into its page as the section does in the file. */
static bool map_section(const struct uwc_section *section, uint8_t *into, size_t page_size)
{
	size_t lead = section->file_off % page_size;

	return uwc_elf_map(section->file, section->file_off - lead, into - lead,
			   lead + section->stored_size);
}

/* With a copy of the stored bytes, a replay of HotSpot takes 1.1 times the CPU. */
static bool decompress_mapped(const struct uwc_section *section, struct uwc_account *account,
			      uint8_t *data, size_t page_size)
{
	size_t lead = section->file_off % page_size;
	uint8_t *pages = new_pages(account, lead + section->stored_size);

	if (!pages)
		return false;

	bool is_whole = map_section(section, pages + lead, page_size)
				? uwc_section_decompress(section, pages + lead, data)
				: uwc_section_read_into(section, data);

	munmap(pages, lead + section->stored_size);
	return is_whole;
}

/* False if the section is damaged. */
static bool fill(struct uwc_dwarf_section *place, const struct uwc_section *section,
		 struct uwc_account *account, unsigned flags, size_t page_size)
{
	place->is_mapped = may_map(section, flags) && !section->compression &&
			   map_section(section, place->data, page_size);
	if (place->is_mapped)
		return true;
	uwc_charge(account, 0, section->size);
	if (may_map(section, flags) && section->compression)
		return decompress_mapped(section, account, place->data, page_size);
	return uwc_section_read_into(section, place->data);
}

bool uwc_dwarf_sections_load(struct uwc_dwarf_sections *sections, struct uwc_account *account,
			     const struct uwc_elf *file, unsigned flags)
{
	struct uwc_section stored[SECTION_COUNT] = { 0 };
	struct uwc_dwarf_section places[SECTION_COUNT] = { 0 };
	struct uwc_image_section headers[SECTION_COUNT];
	uint64_t offsets[SECTION_COUNT];
	size_t page_size = sysconf(_SC_PAGESIZE);
	uint64_t size = page_size;
	size_t count = 0;

	/* Each section has pages of its own, and zeros after it that end an unterminated string. */
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		if (i != LINE || flags & UWC_DWARF_WITH_LINES)
			uwc_section_of(&stored[i], account, file,
				       uwc_elf_section(file, section_names[i]));
		sections->has_own_pages |= may_map(&stored[i], flags);
		offsets[i] = size + stored[i].file_off % page_size;
		size = ((offsets[i] + stored[i].size) / page_size + 2) * page_size;
	}
	if (!uwc_elf_word_size(file) || !new_image(sections, account, size))
		return false;
	memset(sections->image, 0, page_size);
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		places[i].data = sections->image + offsets[i];
		memset(places[i].data + stored[i].size, 0, UWC_DWARF_PADDING);
		if (!stored[i].size || account->out_of_memory ||
		    !fill(&places[i], &stored[i], account, flags, page_size))
			continue;
		places[i].size = stored[i].size;
		headers[count++] = (struct uwc_image_section){ section_names[i], 0, offsets[i],
							       stored[i].size };
	}
	uwc_image_write_headers(sections->image, EM_NONE, sizeof(uint64_t), headers, count);
	sections->info = places[INFO];
	sections->abbrev = places[ABBREV];
	sections->line = places[LINE];
	sections->line_str = places[LINE_STR];
	sections->str = places[STR];
	sections->addr = places[ADDR];
	sections->ranges = places[RANGES];
	sections->rnglists = places[RNGLISTS];
	return count > 0 && !account->out_of_memory;
}

Dwarf *uwc_libdw_start(struct uwc_account *account, uint8_t *image, size_t size, Elf **elf)
{
	if (!uwc_libdw_has_headroom(account))
		return NULL;
	*elf = elf_memory((char *)image, size);
	return uwc_allocated(account, *elf) ? dwarf_begin_elf(*elf, DWARF_C_READ, NULL) : NULL;
}

bool uwc_dwarf_sections_start_libdw(struct uwc_dwarf_sections *sections,
				    struct uwc_account *account)
{
	sections->libdw =
		uwc_libdw_start(account, sections->image, sections->image_size, &sections->elf);
	return sections->libdw != NULL;
}

void uwc_dwarf_sections_close(struct uwc_dwarf_sections *sections)
{
	dwarf_end(sections->libdw);
	elf_end(sections->elf);
	if (!sections->has_own_pages)
		uwc_free_pages(sections->image, sections->image_size);
	else if (sections->image)
		munmap(sections->image, sections->image_size);
}
