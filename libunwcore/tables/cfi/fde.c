/* SPDX-License-Identifier: MIT */
/* Decoding the headers of CIEs and FDEs (LSB Core 10.6). */
#include "tables/cfi/fde.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/array.h"

#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70
/* An FDE's length and id, the start and length of its code, and the size of its augmentation. */
#define MAX_FDE_HEAD_BYTES 52
/* Real ones have a few dozen. */
#define MAX_CIE_BYTES 1024

/* What CIEs and FDEs begin with. */
struct entry_head {
	bool is_cie;
	uint64_t cie_offset; /* of an FDE */
	struct uwc_cfi_span body;
	struct uwc_cursor cursor; /* over as much of the body as was read */
};

static uint64_t take_number(struct uwc_cursor *cursor, uint8_t format, uint8_t word_size)
{
	switch (format) {
	case DW_EH_PE_absptr:
		return word_size == 8 ? uwc_take_u64(cursor) : uwc_take_u32(cursor);
	case DW_EH_PE_uleb128:
	case DW_EH_PE_sleb128:
		return uwc_take_leb128(cursor, format == DW_EH_PE_sleb128);
	case DW_EH_PE_udata2:
		return uwc_take_u16(cursor);
	case DW_EH_PE_sdata2:
		return uwc_sign_extend(uwc_take_u16(cursor), 16);
	case DW_EH_PE_udata4:
		return uwc_take_u32(cursor);
	case DW_EH_PE_sdata4:
		return uwc_sign_extend(uwc_take_u32(cursor), 32);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return uwc_take_u64(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

uint64_t uwc_take_pointer(struct uwc_cursor *cursor, uint8_t encoding, const struct uwc_arch *arch,
			  uint64_t vaddr)
{
	uint64_t value = take_number(cursor, encoding & FORMAT_MASK, arch->word_size);

	if ((encoding & BASE_MASK) == DW_EH_PE_pcrel)
		value += vaddr;
	else if (encoding & BASE_MASK)
		cursor->failed = true;
	return arch->word_size == 4 ? (uint32_t)value : value;
}

/* Copies the section from `offset` on, as far as the buffer has room. */
static struct uwc_cursor copy_from(struct uwc_section *section, uint64_t offset, uint8_t *buffer,
				   size_t room)
{
	size_t size = UWC_MIN(room, section->size - UWC_MIN(offset, section->size));

	return uwc_cursor_over(buffer, uwc_section_copy(section, offset, buffer, size) ? size : 0,
			       false);
}

static bool take_head(const struct uwc_fde_reader *reader, uint64_t offset,
		      struct uwc_cursor cursor, struct entry_head *head)
{
	uint64_t length = uwc_take_u32(&cursor);
	bool is_wide = length == DWARF3_LENGTH_64_BIT;
	size_t id_size = is_wide ? 8 : 4;
	uint64_t id_at = offset + (is_wide ? 12 : 4);

	if (is_wide)
		length = uwc_take_u64(&cursor);

	uint64_t id = is_wide ? uwc_take_u64(&cursor) : uwc_take_u32(&cursor);

	if (cursor.failed || length < id_size || length > reader->section.size - id_at)
		return false;
	head->is_cie = id == (reader->is_eh_frame ? 0 : is_wide ? DW_CIE_ID_64 : DW_CIE_ID_32);
	head->cie_offset = reader->is_eh_frame ? id_at - id : id;
	head->body = (struct uwc_cfi_span){ id_at + id_size, length - id_size };
	head->cursor = uwc_cursor_over(cursor.at, UWC_MIN(cursor.left, head->body.size), false);
	return true;
}

static uint8_t pointer_encoding(const Dwarf_CIE *cie, const struct uwc_arch *arch)
{
	struct uwc_cursor data =
		uwc_cursor_over(cie->augmentation_data, cie->augmentation_data_size, false);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return uwc_take_u8(&data);
		if (*letter == 'L')
			uwc_take_u8(&data);
		else if (*letter == 'P')
			take_number(&data, uwc_take_u8(&data) & FORMAT_MASK, arch->word_size);
	}
	return DW_EH_PE_absptr;
}

/*
 * Some of these letters in this order; above all, not the S of a signal frame. AArch64's B (the
 * other signing key) and G (a frame with memory tags) change no rule.
 */
static bool has_known_augmentation(const Dwarf_CIE *cie)
{
	const char *letter = cie->augmentation;

	if (*letter != 'z')
		return !*letter;
	for (const char *known = "zPLRBG"; *known; known++)
		letter += *letter == *known;
	return !*letter;
}

static bool set_up_interpreter(const Dwarf_CIE *cie, const struct uwc_arch *arch,
			       struct uwc_cfi_setup *setup)
{
	struct uwc_bytes ops = { cie->initial_instructions,
				 cie->initial_instructions_end - cie->initial_instructions, 0 };

	setup->arch = arch;
	setup->code_align = (uint8_t)cie->code_alignment_factor;
	setup->data_align = (int8_t)cie->data_alignment_factor;
	setup->ra_column = (uint8_t)cie->return_address_register;
	return setup->code_align == cie->code_alignment_factor &&
	       setup->data_align == cie->data_alignment_factor &&
	       cie->return_address_register < UWC_MAX_REGS && has_known_augmentation(cie) &&
	       cie->initial_instructions <= cie->initial_instructions_end &&
	       uwc_cfi_run_cie(setup, ops);
}

static bool parse_cie(struct uwc_fde_reader *reader, uint64_t offset, struct uwc_cie *cie)
{
	const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = reader->arch->word_size == 8 ? ELFCLASS64 : ELFCLASS32,
		[EI_DATA] = ELFDATA2LSB,
	};
	uint8_t bytes[MAX_CIE_BYTES];
	struct uwc_cursor cursor = copy_from(&reader->section, offset, bytes, sizeof(bytes));
	Elf_Data data = { .d_buf = bytes, .d_size = cursor.left };
	Dwarf_CFI_Entry entry;
	struct entry_head head;
	Dwarf_Off next;

	if (!take_head(reader, offset, cursor, &head) || !head.is_cie ||
	    dwarf_next_cfi(ident, &data, reader->is_eh_frame, 0, &next, &entry) != 0 ||
	    !dwarf_cfi_cie_p(&entry))
		return false;
	cie->offset = offset;
	cie->body = head.body;
	cie->ops_size = UWC_MIN(head.body.size, (size_t)(entry.cie.initial_instructions_end -
							 entry.cie.initial_instructions));
	cie->encoding = pointer_encoding(&entry.cie, reader->arch);
	cie->has_augmentation_data = entry.cie.augmentation[0] == 'z';
	cie->is_interpretable = !(cie->encoding & DW_EH_PE_indirect) &&
				set_up_interpreter(&entry.cie, reader->arch, &cie->setup);
	return true;
}

const struct uwc_cie *uwc_cie_read(struct uwc_fde_reader *reader, uint64_t offset)
{
	struct uwc_cie *oldest = &reader->cies[reader->cies_read % UWC_CACHED_CIES];

	for (size_t i = 0; i < UWC_MIN(reader->cies_read, UWC_CACHED_CIES); i++)
		if (reader->cies[i].offset == offset)
			return &reader->cies[i];
	if (!parse_cie(reader, offset, oldest))
		return NULL;
	reader->cies_read++;
	return oldest;
}

static void take_fde(const struct uwc_fde_reader *reader, const struct uwc_cie *cie,
		     struct uwc_cursor cursor, struct uwc_fde *fde)
{
	const uint8_t *body = cursor.at;
	uint64_t start = uwc_take_pointer(&cursor, cie->encoding, reader->arch,
					  reader->vaddr + fde->body.offset);
	uint64_t length =
		take_number(&cursor, cie->encoding & FORMAT_MASK, reader->arch->word_size);
	uint64_t data_size = cie->has_augmentation_data ? uwc_take_leb128(&cursor, false) : 0;
	size_t left = fde->body.size - (cursor.at - body);
	/* Some linkers move discarded functions to the last address. */
	uint64_t last_addr = reader->arch->word_size == 8 ? UINT64_MAX : UINT32_MAX;

	if (cursor.failed || !length || length > last_addr - start || data_size > left)
		return;
	fde->range = (struct uwc_range){ start, start + length };
	fde->cie_offset = cie->offset;
	fde->ops.size = left - data_size;
	fde->ops.offset = fde->body.offset + fde->body.size - fde->ops.size;
}

bool uwc_fde_read(struct uwc_fde_reader *reader, uint64_t offset, struct uwc_fde *fde)
{
	uint8_t bytes[MAX_FDE_HEAD_BYTES];
	struct entry_head head;

	*fde = (struct uwc_fde){ 0 };
	if (!take_head(reader, offset, copy_from(&reader->section, offset, bytes, sizeof(bytes)),
		       &head))
		return false;
	fde->body = head.body;
	if (head.is_cie)
		return true;

	const struct uwc_cie *cie = uwc_cie_read(reader, head.cie_offset);

	if (cie)
		take_fde(reader, cie, head.cursor, fde);
	return true;
}
