/* SPDX-License-Identifier: MIT */
/* Finding the CFI sections of an ELF file. */
#include "base/array.h"
#include "base/bytes.h"
#include "tables/cfi/fde.h"
#include "tables/table.h"

/* With no section headers, .eh_frame is where its header points, up to the segment's end. */
static bool follow_header(struct uwc_binary *binary, struct uwc_cfi_source *source)
{
	uint8_t header[12] = { 0 };
	size_t size = uwc_elf_read(binary->file, source->header_off, header, sizeof(header));
	struct uwc_cursor cursor = uwc_cursor_over(header, size, false);

	/* A version and three encodings, of which the first is the pointer's. */
	uwc_take(&cursor, 4);
	source->vaddr =
		uwc_take_pointer(&cursor, header[1], source->arch, source->header_vaddr + 4);
	return !cursor.failed &&
	       uwc_binary_section_at(binary, &source->section, NULL, source->vaddr, UINT64_MAX);
}

static struct uwc_table *open_eh_frame(struct uwc_binary *binary)
{
	struct uwc_cfi_source source = { .arch = binary->arch,
					 .is_eh_frame = true,
					 .is_needed_whole = binary->finder->options->cache_dir };
	Elf_Scn *scn = uwc_elf_section(binary->file, ".eh_frame");
	GElf_Phdr segment;
	GElf_Shdr section;

	if (uwc_elf_segment(binary->file, PT_GNU_EH_FRAME, &segment)) {
		source.header_off = segment.p_offset;
		source.header_size = UWC_MIN(segment.p_filesz, binary->file->size);
		source.header_vaddr = segment.p_vaddr;
	}
	if (scn && gelf_getshdr(scn, &section)) {
		uwc_section_at(&source.section, NULL, binary->file, section.sh_offset,
			       section.sh_size);
		source.vaddr = section.sh_addr;
	} else if (!source.header_size || !follow_header(binary, &source)) {
		return NULL;
	}
	return uwc_table_open_cfi(&binary->account, &source);
}

static struct uwc_table *open_debug_frame(struct uwc_binary *binary, const struct uwc_elf *file)
{
	struct uwc_cfi_source source = { .arch = binary->arch };

	uwc_section_of(&source.section, NULL, file, uwc_elf_section(file, ".debug_frame"));
	return uwc_table_open_cfi(&binary->account, &source);
}

static struct uwc_table *open_separate_debug_frame(struct uwc_binary *binary)
{
	struct uwc_table *table = open_debug_frame(binary, uwc_binary_debug_file(binary));

	if (table || binary->awaits_file)
		return table;
	return open_debug_frame(binary, uwc_binary_minidebug(binary));
}

struct uwc_table *uwc_table_open(struct uwc_binary *binary, enum uwc_source source)
{
	if (!binary->file || !binary->arch)
		return NULL;
	switch (source) {
	case UWC_SOURCE_EH_FRAME:
		return open_eh_frame(binary);
	case UWC_SOURCE_DEBUG_FRAME:
		return open_debug_frame(binary, binary->file);
	case UWC_SOURCE_GO:
		return uwc_table_open_go(binary, true);
	case UWC_SOURCE_SEPARATE_DEBUG_FRAME:
		return open_separate_debug_frame(binary);
	default:
		return uwc_table_open_arch_index(binary);
	}
}
