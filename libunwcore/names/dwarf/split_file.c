/* SPDX-License-Identifier: MIT */
/* Reading split units from their file, and starting libdw on them. */
#include "names/dwarf/split_file.h"

#include <dwarf.h>
#include <stdlib.h>

#include "elf/image.h"

/* An estimate of libdw's heap, from the growth of resident memory. Only the budget rests on it. */
#define BYTES_PER_DWO 8192

static const char *const section_names[UWC_SPLIT_SECTIONS] = {
	[UWC_SPLIT_INFO] = ".debug_info.dwo",
	[UWC_SPLIT_ABBREV] = ".debug_abbrev.dwo",
	[UWC_SPLIT_STR_OFFSETS] = ".debug_str_offsets.dwo",
	[UWC_SPLIT_RNGLISTS] = ".debug_rnglists.dwo",
};

static bool is_one_type_unit(const struct uwc_section *section)
{
	uint8_t header[16] = { 0 }, offset_size;
	struct uwc_cursor rest = uwc_cursor_over(header, sizeof(header), false);
	struct uwc_section reader = *section;

	reader.arena.account = reader.blocks.account = NULL;
	uwc_section_copy(&reader, 0, header, sizeof(header));
	uwc_section_close(&reader);

	uint64_t length = uwc_take_initial_length(&rest, &offset_size);

	return length + sizeof(header) - rest.left == section->size && uwc_take_u16(&rest) == 5 &&
	       uwc_take_u8(&rest) == DW_UT_split_type;
}

/* In DWARF 5, each type unit may have a section of its own with the same name. */
static void open_info(struct uwc_split_file *file, struct uwc_account *account)
{
	const char *name = section_names[UWC_SPLIT_INFO];
	struct uwc_section *info = &file->sections[UWC_SPLIT_INFO];

	for (Elf_Scn *scn = uwc_elf_section(file->elf, name); scn;) {
		uwc_section_of(info, account, file->elf, scn);
		scn = uwc_elf_section_after(file->elf, scn, name);
		if (scn && !is_one_type_unit(info))
			break;
	}
}

void uwc_split_file_open(struct uwc_split_file *file, struct uwc_account *account,
			 struct uwc_elf *elf)
{
	*file = (struct uwc_split_file){ .elf = elf };
	if (!uwc_elf_word_size(elf))
		return;
	open_info(file, account);
	for (size_t i = UWC_SPLIT_INFO + 1; i < UWC_SPLIT_SECTIONS; i++)
		uwc_section_of(&file->sections[i], account, elf,
			       uwc_elf_section(elf, section_names[i]));
	uwc_section_of(&file->strings, account, elf, uwc_elf_section(elf, ".debug_str.dwo"));
	uwc_section_of(&file->index, account, elf, uwc_elf_section(elf, ".debug_cu_index"));
}

void uwc_split_file_close(struct uwc_split_file *file)
{
	for (size_t i = 0; i < UWC_SPLIT_SECTIONS; i++)
		uwc_section_close(&file->sections[i]);
	uwc_section_close(&file->strings);
	uwc_section_close(&file->index);
}

int uwc_split_file_locate(struct uwc_split_file *file, uint64_t id,
			  struct uwc_contribution parts[UWC_SPLIT_SECTIONS])
{
	for (size_t i = 0; i < UWC_SPLIT_SECTIONS; i++)
		parts[i] = (struct uwc_contribution){ 0, file->sections[i].size };

	int error = file->index.size ? uwc_package_find(&file->index, id, parts) : 0;

	if (error)
		return error;
	for (size_t i = 0; i < UWC_SPLIT_SECTIONS; i++)
		if (parts[i].size && parts[i].offset + parts[i].size > file->sections[i].size)
			return UNWCORE_E_DAMAGED;
	return parts[UWC_SPLIT_INFO].size && parts[UWC_SPLIT_ABBREV].size ? 0 : UNWCORE_E_DAMAGED;
}

/* Reading a whole section in this way keeps no second copy of a compressed one. */
static bool read_part(struct uwc_section *section, struct uwc_contribution part, uint8_t *into)
{
	if (part.size == section->size)
		return !part.size || uwc_section_read_into(section, into);
	return !part.size || uwc_section_copy(section, part.offset, into, part.size);
}

static int fill_image(struct uwc_dwo *dwo, struct uwc_account *account,
		      const struct uwc_contribution *parts)
{
	struct uwc_image_section headers[UWC_SPLIT_SECTIONS] = {
		[UWC_SPLIT_INFO].name = ".debug_info", [UWC_SPLIT_ABBREV].name = ".debug_abbrev"
	};
	size_t size = UWC_IMAGE_HEADER_BYTES;

	for (size_t i = 0; i < UWC_SPLIT_SECTIONS; i++) {
		dwo->parts[i] = (struct uwc_dwarf_section){ .data = dwo->image + size,
							    .size = parts[i].size };
		headers[i].offset = size;
		headers[i].size = parts[i].size;
		if (!read_part(&dwo->file->sections[i], parts[i], dwo->parts[i].data))
			return UNWCORE_E_DAMAGED;
		size += parts[i].size + UWC_DWARF_PADDING;
	}
	uwc_image_write_headers(dwo->image, EM_NONE, sizeof(uint64_t), headers,
				UWC_SPLIT_ABBREV + 1);
	dwo->libdw = uwc_libdw_start(account, dwo->image, size, &dwo->elf);
	return dwo->libdw ? 0 : UNWCORE_E_DAMAGED;
}

bool uwc_dwo_next_unit(const struct uwc_dwo *dwo, Dwarf_Die *root, uint64_t *id)
{
	Dwarf_CU *cu = root->cu;
	uint8_t type;

	while (dwarf_get_units(dwo->libdw, cu, &cu, NULL, &type, root, NULL) == 0)
		if (uwc_is_split_type(type) &&
		    dwarf_cu_info(cu, NULL, NULL, NULL, NULL, id, NULL, NULL) == 0)
			return true;
	return false;
}

static int check_id(const struct uwc_dwo *dwo, uint64_t id)
{
	int error = UNWCORE_E_DAMAGED;
	Dwarf_Die root = { 0 };
	uint64_t found;

	while (uwc_dwo_next_unit(dwo, &root, &found)) {
		if (found == id)
			return dwarf_tag(&root) == DW_TAG_compile_unit ? 0 : UNWCORE_E_DAMAGED;
		error = UNWCORE_E_MISMATCH;
	}
	return error;
}

int uwc_dwo_load(struct uwc_split_file *file, struct uwc_account *account, uint64_t id,
		 struct uwc_dwo **loaded)
{
	struct uwc_contribution parts[UWC_SPLIT_SECTIONS];
	uint64_t size = sizeof(struct uwc_dwo) + UWC_IMAGE_HEADER_BYTES;
	int error = uwc_split_file_locate(file, id, parts);

	if (error)
		return error;
	for (size_t i = 0; i < UWC_SPLIT_SECTIONS; i++)
		size += parts[i].size + UWC_DWARF_PADDING;

	struct uwc_dwo *dwo = calloc(1, UWC_MIN(size, SIZE_MAX));

	if (!uwc_allocated(account, dwo))
		return UNWCORE_E_NO_MEMORY;
	dwo->file = file;
	dwo->bytes =
		size + BYTES_PER_DWO + parts[UWC_SPLIT_ABBREV].size * UWC_BYTES_PER_ABBREV_BYTE;
	error = fill_image(dwo, account, parts);
	if (!error)
		error = check_id(dwo, id);
	if (error)
		uwc_dwo_free(dwo);
	else
		*loaded = dwo;
	return error && account->out_of_memory ? UNWCORE_E_NO_MEMORY : error;
}

void uwc_dwo_free(struct uwc_dwo *dwo)
{
	dwarf_end(dwo->libdw);
	elf_end(dwo->elf);
	free(dwo);
}

bool uwc_dwo_string_offset(const struct uwc_dwo *dwo, const Dwarf_Attribute *attribute,
			   uint64_t *offset)
{
	/* libdw does not check that a value ends within its section, but padding follows that. */
	struct uwc_cursor value = uwc_cursor_over(attribute->valp, UWC_DWARF_PADDING, false);
	struct uwc_cursor table = uwc_dwarf_section_from(&dwo->parts[UWC_SPLIT_STR_OFFSETS], 0);
	unsigned form = attribute->form;
	uint8_t offset_size = 0;
	uint16_t version = 0;
	uint64_t index;

	if (form >= DW_FORM_strx1 && form <= DW_FORM_strx4)
		index = uwc_take_sized(&value, form - DW_FORM_strx1 + 1);
	else if (form == DW_FORM_strx || form == DW_FORM_GNU_str_index)
		index = uwc_take_leb128(&value, false);
	else
		return false;
	dwarf_cu_info(attribute->cu, &version, NULL, NULL, NULL, NULL, NULL, &offset_size);
	if (version >= 5) {
		uwc_take_initial_length(&table, &offset_size);
		uwc_take(&table, 4); /* the version and padding */
	}
	return uwc_table_item(table, index, offset_size, offset);
}
