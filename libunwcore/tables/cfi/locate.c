/* SPDX-License-Identifier: MIT */
/* Finding the CFI sections of an ELF file. */
#include <errno.h>
#include <gelf.h>

#include "base/array.h"
#include "base/bytes.h"
#include "tables/cfi/fde.h"
#include "tables/table.h"

/* With no section headers, .eh_frame is where its header points, up to the segment's end. */
static bool follow_header(struct uwc_binary *binary, struct uwc_cfi_source *source)
{
	uint8_t header[12];
	size_t size = uwc_elf_read(source->file, source->header_off, header, sizeof(header));
	struct uwc_cursor cursor = uwc_cursor_over(header, size, false);

	uwc_take_u8(&cursor);

	uint8_t encoding = uwc_take_u8(&cursor);

	uwc_take_u16(&cursor);
	source->vaddr = uwc_take_pointer(&cursor, encoding, source->arch, source->header_vaddr + 4);

	const struct uwc_segment *segment = uwc_binary_segment(binary, source->vaddr);

	if (cursor.failed || !segment)
		return false;
	source->file_off = segment->file_off + (source->vaddr - segment->vaddr);
	source->size = segment->file_size - (source->vaddr - segment->vaddr);
	return true;
}

static int open_eh_frame(struct uwc_binary *binary, struct uwc_table **table)
{
	const unwcore_store *store = uwc_module_identity(binary->module)->store;
	struct uwc_cfi_source source = { .arch = binary->arch,
					 .is_eh_frame = true,
					 .is_needed_whole =
						 uwc_store_options(store)->cache_dir != NULL,
					 .file = binary->file };
	GElf_Phdr segment;
	GElf_Shdr section;

	*table = NULL;
	errno = 0;
	if (uwc_elf_segment(binary->file, PT_GNU_EH_FRAME, &segment)) {
		source.header_off = segment.p_offset;
		source.header_size = segment.p_filesz;
		source.header_vaddr = segment.p_vaddr;
	}

	Elf_Scn *scn = uwc_elf_section(binary->file, ".eh_frame");

	if (errno == ENOMEM)
		return UNWCORE_E_NO_MEMORY;
	if (scn && gelf_getshdr(scn, &section)) {
		source.file_off = section.sh_offset;
		source.size = section.sh_size;
		source.vaddr = section.sh_addr;
	} else if (!source.header_size || !follow_header(binary, &source)) {
		return 0;
	}
	return uwc_table_open_cfi(&source, table);
}

/* For both SHF_COMPRESSED and the older .zdebug form. Returns the plain bytes, or NULL. */
static const Elf_Data *inflate_section(Elf_Scn *scn, const GElf_Shdr *section)
{
	const Elf_Data *data = elf_getdata(scn, NULL);
	GElf_Chdr header;

	if (!data || !data->d_buf)
		return NULL;
	if (section->sh_flags & SHF_COMPRESSED) {
		if (!gelf_getchdr(scn, &header) || header.ch_size > UWC_MAX_CFI_BYTES ||
		    elf_compress(scn, 0, 0) < 0)
			return NULL;
	} else if (data->d_size > strlen("ZLIB") && memcmp(data->d_buf, "ZLIB", 4) == 0 &&
		   elf_compress_gnu(scn, 0, 0) < 0) {
		return NULL;
	}
	return elf_getdata(scn, NULL);
}

static int open_debug_frame(struct uwc_binary *binary, const struct uwc_elf *file,
			    struct uwc_table **table)
{
	GElf_Shdr section;

	*table = NULL;
	errno = 0;

	Elf_Scn *scn = uwc_elf_section(file, ".debug_frame");
	const Elf_Data *data =
		scn && gelf_getshdr(scn, &section) ? inflate_section(scn, &section) : NULL;

	if (!data || !data->d_buf)
		return errno == ENOMEM ? UNWCORE_E_NO_MEMORY : 0;

	struct uwc_cfi_source source = { .arch = binary->arch,
					 .data = data->d_buf,
					 .size = data->d_size };

	return uwc_table_open_cfi(&source, table);
}

int uwc_table_open(struct uwc_binary *binary, enum uwc_source source, struct uwc_table **table)
{
	*table = NULL;
	if (!binary->file || !binary->arch)
		return 0;
	switch (source) {
	case UWC_SOURCE_EH_FRAME:
		return open_eh_frame(binary, table);
	case UWC_SOURCE_DEBUG_FRAME:
		return open_debug_frame(binary, binary->file, table);
	case UWC_SOURCE_SEPARATE_DEBUG_FRAME:
		return open_debug_frame(binary, uwc_binary_debug_file(binary), table);
	default:
		return uwc_table_open_arch_index(binary, table);
	}
}
