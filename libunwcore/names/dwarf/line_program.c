/* SPDX-License-Identifier: MIT */
/* Reading the header of a line table, and running its program. */
#include "names/dwarf/line_program.h"

#include <dwarf.h>

#define MD5_BYTES 16

struct header_reader {
	struct uwc_cursor rest;
	struct uwc_arena *arena;
	const struct uwc_dwarf_sections *sections;
	uint8_t offset_size;
};

static const char *take_string_offset(struct header_reader *reader,
				      const struct uwc_dwarf_section *strings)
{
	uint64_t offset = uwc_take_sized(&reader->rest, reader->offset_size);

	return offset < strings->size ? (const char *)strings->data + offset : NULL;
}

/* Reads one field of a directory or a file in DWARF 5. Every form takes at least a byte. */
static void take_field(struct header_reader *reader, uint64_t content, uint64_t form,
		       struct uwc_line_file *entry)
{
	struct uwc_cursor *rest = &reader->rest;
	const char *text = NULL;
	uint64_t number = 0;

	switch (form) {
	case DW_FORM_string:
		text = uwc_take_string(rest);
		break;
	case DW_FORM_line_strp:
		text = take_string_offset(reader, &reader->sections->line_str);
		break;
	case DW_FORM_strp:
		text = take_string_offset(reader, &reader->sections->str);
		break;
	case DW_FORM_udata:
		number = uwc_take_leb128(rest, false);
		break;
	case DW_FORM_data1:
		number = uwc_take_u8(rest);
		break;
	case DW_FORM_data2:
		number = uwc_take_u16(rest);
		break;
	case DW_FORM_data4:
		number = uwc_take_u32(rest);
		break;
	case DW_FORM_data8:
		number = uwc_take_u64(rest);
		break;
	case DW_FORM_data16:
		uwc_take(rest, MD5_BYTES);
		break;
	case DW_FORM_block:
		uwc_take(rest, uwc_take_leb128(rest, false));
		break;
	default:
		uwc_cursor_fail(rest);
	}
	if (content == DW_LNCT_path)
		entry->name = text;
	else if (content == DW_LNCT_directory_index)
		entry->directory = number;
}

/* The directories or the files of DWARF 5, which follow a list of their fields. NULL on failure. */
static struct uwc_line_file *take_entries(struct header_reader *reader, size_t *count)
{
	struct uwc_cursor *rest = &reader->rest;
	uint8_t field_count = uwc_take_u8(rest);
	struct uwc_cursor format = *rest;

	for (unsigned i = 0; i < 2U * field_count; i++)
		uwc_take_leb128(rest, false);

	uint64_t claimed = uwc_take_leb128(rest, false);
	struct uwc_line_file *entries = NULL;

	if (claimed <= UWC_MIN(rest->left, SIZE_MAX / sizeof(*entries)))
		entries = uwc_arena_alloc(reader->arena, claimed * sizeof(*entries));
	for (*count = 0; entries && *count < claimed && !rest->failed; ++*count) {
		struct uwc_cursor fields = format;

		entries[*count] = (struct uwc_line_file){ 0 };
		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = uwc_take_leb128(&fields, false);

			take_field(reader, content, uwc_take_leb128(&fields, false),
				   &entries[*count]);
		}
	}
	return entries;
}

/* False at the empty name that ends the list. */
static bool take_old_entry(struct uwc_cursor *rest, bool is_file, struct uwc_line_file *entry)
{
	*entry = (struct uwc_line_file){ .name = uwc_take_string(rest) };
	if (!entry->name || !*entry->name)
		return false;
	if (is_file) {
		entry->directory = uwc_take_leb128(rest, false);
		uwc_take_leb128(rest, false); /* its date */
		uwc_take_leb128(rest, false); /* its size */
	}
	return true;
}

/* The directories or the files before DWARF 5, which are numbered from 1. NULL on failure. */
static struct uwc_line_file *take_old_entries(struct header_reader *reader, bool are_files,
					      size_t *count)
{
	struct uwc_cursor again = reader->rest;
	struct uwc_line_file entry;

	for (*count = 1; take_old_entry(&reader->rest, are_files, &entry);)
		++*count;

	struct uwc_line_file *entries = uwc_arena_alloc(reader->arena, *count * sizeof(entry));

	if (entries)
		entries[0] = (struct uwc_line_file){ 0 };
	for (size_t i = 1; entries && i < *count; i++)
		take_old_entry(&again, are_files, &entries[i]);
	return entries;
}

static bool read_header(struct uwc_line_program *program, struct header_reader *reader,
			unsigned version)
{
	struct uwc_cursor *rest = &reader->rest;

	program->instruction_size = uwc_take_u8(rest);
	uwc_take(rest, version >= 4 ? 2 : 1); /* operations per instruction, and is_stmt */
	program->line_base = (int8_t)uwc_take_u8(rest);
	program->line_range = uwc_take_u8(rest);
	program->first_special = uwc_take_u8(rest);
	if (!program->line_range || !program->first_special)
		return false;
	program->operand_counts = uwc_take(rest, program->first_special - 1);
	if (version >= 5) {
		program->directories = take_entries(reader, &program->directory_count);
		program->files = take_entries(reader, &program->file_count);
	} else {
		program->directories = take_old_entries(reader, false, &program->directory_count);
		program->files = take_old_entries(reader, true, &program->file_count);
	}
	return program->directories && program->files && !rest->failed;
}

bool uwc_line_program_open(struct uwc_line_program *program, struct uwc_arena *arena,
			   const struct uwc_dwarf_sections *sections, uint64_t offset)
{
	struct header_reader reader = { .arena = arena, .sections = sections };
	struct uwc_cursor section = uwc_dwarf_section_from(&sections->line, offset);
	uint64_t length = uwc_take_initial_length(&section, &reader.offset_size);
	struct uwc_cursor table = uwc_cursor_over(uwc_take(&section, length), length, false);
	uint16_t version = uwc_take_u16(&table);

	uwc_take(&table, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */

	uint64_t header_size = uwc_take_sized(&table, reader.offset_size);

	reader.rest = uwc_cursor_over(uwc_take(&table, header_size), header_size, false);
	if (table.failed || version < 2 || version > 5)
		return false;
	program->start = table.at;
	program->end = table.at + table.left;
	return read_header(program, &reader, version);
}

struct uwc_line_row uwc_line_program_start(const struct uwc_line_program *program)
{
	return (struct uwc_line_row){ .next_opcode = program->start, .ends_sequence = true };
}

/* The size of each opcode's operands is given, so unknown ones can be skipped. */
static void run_extended(struct uwc_cursor *rest, struct uwc_line_row *row)
{
	uint64_t size = uwc_take_leb128(rest, false);
	struct uwc_cursor operation = uwc_cursor_over(uwc_take(rest, size), size, false);
	uint8_t opcode = uwc_take_u8(&operation);

	if (opcode == DW_LNE_end_sequence)
		row->ends_sequence = true;
	else if (opcode == DW_LNE_set_address)
		row->vaddr = uwc_take_sized(&operation, operation.left);
}

static uint64_t special_advance(const struct uwc_line_program *program, unsigned opcode)
{
	return (uint64_t)((opcode - program->first_special) / program->line_range) *
	       program->instruction_size;
}

/* Returns whether the opcode completes a row. */
static bool run_opcode(const struct uwc_line_program *program, struct uwc_cursor *rest,
		       struct uwc_line_row *row)
{
	unsigned opcode = uwc_take_u8(rest);

	if (opcode >= program->first_special) {
		row->vaddr += special_advance(program, opcode);
		row->line += program->line_base +
			     (opcode - program->first_special) % program->line_range;
		return true;
	}
	switch (opcode) {
	case 0:
		run_extended(rest, row);
		return row->ends_sequence;
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		row->vaddr += uwc_take_leb128(rest, false) * program->instruction_size;
		break;
	case DW_LNS_const_add_pc:
		row->vaddr += special_advance(program, UINT8_MAX);
		break;
	case DW_LNS_fixed_advance_pc:
		row->vaddr += uwc_take_u16(rest);
		break;
	case DW_LNS_advance_line:
		row->line += uwc_take_leb128(rest, true);
		break;
	case DW_LNS_set_file:
		row->file = uwc_take_leb128(rest, false);
		break;
	default:
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			uwc_take_leb128(rest, false);
	}
	return false;
}

bool uwc_line_program_step(const struct uwc_line_program *program, struct uwc_line_row *row)
{
	struct uwc_cursor rest =
		uwc_cursor_over(row->next_opcode, program->end - row->next_opcode, false);

	if (row->ends_sequence)
		*row = (struct uwc_line_row){ .file = 1, .line = 1 };
	while (rest.left > 0) {
		if (run_opcode(program, &rest, row)) {
			row->next_opcode = rest.at;
			return true;
		}
	}
	row->next_opcode = program->end;
	return false;
}
