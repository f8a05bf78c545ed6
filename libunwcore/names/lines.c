/* SPDX-License-Identifier: MIT */
/* Source files and lines, of addresses and of inlined calls. */
#include <dwarf.h>
#include <stdio.h>

#include "names/debug.h"

/* libdw's heap, calibrated against the growth of resident memory. */
#define LIBDW_LINE_BYTES 48
#define LIBDW_FILE_BYTES 128

/* Far above any code, and far enough below the top that a sequence does not wrap. */
#define DISCARDED_TOP_BYTE 0xf0

static void step_over_extended(const struct uwc_dwarf *dwarf, struct uwc_cursor *program,
			       bool *in_sequence)
{
	uint64_t size = uwc_take_leb128(program, false);
	uint8_t *operation = (uint8_t *)uwc_take(program, size);

	if (!operation || size == 0)
		return;
	if (*operation == DW_LNE_end_sequence)
		*in_sequence = false;
	if (*operation != DW_LNE_set_address || (size != 5 && size != 9))
		return;

	uint64_t vaddr = size == 9 ? uwc_le64(operation + 1) : uwc_le32(operation + 1);

	if (!*in_sequence)
		*in_sequence = uwc_dwarf_is_kept(dwarf, vaddr);
	if (!*in_sequence) {
		memset(operation + 1, 0, size - 1);
		operation[size - 1] = DISCARDED_TOP_BYTE;
	}
}

/*
 * libdw sorts the rows of all sequences together, so those of a long function that the linker
 * discarded, which count up from 0, would get among the rows of real code. Moves them aside.
 */
static bool prepare_table(struct uwc_dwarf *dwarf, uint64_t offset)
{
	struct uwc_cursor program;
	bool in_sequence = false; /* of code that was kept */
	bool wide;

	if (!uwc_image_load_lines(&dwarf->main, offset, &program, &wide))
		return false;

	uint16_t version = uwc_take_u16(&program);

	uwc_take(&program, version >= 5 ? 2 : 0);

	uint64_t header_size = wide ? uwc_take_u64(&program) : uwc_take_u32(&program);
	struct uwc_cursor header =
		uwc_cursor_over(uwc_take(&program, header_size), header_size, false);

	uwc_take(&header, version >= 4 ? 5 : 4);

	uint8_t first_special = uwc_take_u8(&header);
	const uint8_t *operand_counts = uwc_take(&header, first_special - 1);

	while (operand_counts && program.left > 0) {
		uint8_t opcode = uwc_take_u8(&program);

		if (opcode == 0)
			step_over_extended(dwarf, &program, &in_sequence);
		else if (opcode == DW_LNS_fixed_advance_pc && opcode < first_special)
			uwc_take_u16(&program);
		else if (opcode < first_special)
			for (unsigned i = 0; i < operand_counts[opcode - 1]; i++)
				uwc_take_leb128(&program, false);
	}
	return operand_counts != NULL;
}

static bool load_lines(struct uwc_dwarf *dwarf, struct uwc_unit *unit)
{
	Dwarf_Die *root = &unit->index->root;
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	Dwarf_Lines *lines;
	Dwarf_Files *files;
	size_t line_count;
	size_t file_count;

	if (unit->tried_lines)
		return unit->has_lines;
	unit->tried_lines = true;
	/* libdw puts the directory in front of file names. */
	unit->index->directory = uwc_dwarf_string(dwarf, root, DW_AT_comp_dir);
	unit->has_lines =
		dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) == 0 &&
		prepare_table(dwarf, offset) && uwc_image_expect(&dwarf->main, 0) &&
		dwarf_getsrclines(root, &lines, &line_count) == 0 &&
		dwarf_getsrcfiles(root, &files, &file_count) == 0;
	if (unit->has_lines)
		*dwarf->ledger.bytes +=
			line_count * LIBDW_LINE_BYTES + file_count * LIBDW_FILE_BYTES;
	return unit->has_lines;
}

/* libdw leaves directories other than the first relative to the unit's. */
static const char *full_path(struct uwc_dwarf *dwarf, const struct uwc_unit *unit, const char *path)
{
	const char *directory = unit->index->directory;

	if (!path || strcmp(path, "???") == 0)
		return NULL;
	if (path[0] == '/' || !directory || directory[0] != '/')
		return path;

	char *full = uwc_recall(&dwarf->paths, path);

	if (full)
		return full;

	size_t size = strlen(directory) + strlen(path) + 2;

	full = uwc_ledger_alloc(&dwarf->ledger, &dwarf->arena, size);
	if (!full || !uwc_ledger_remember(&dwarf->ledger, &dwarf->paths, path, full))
		return NULL;
	snprintf(full, size, "%s/%s", directory, path);
	return full;
}

void uwc_dwarf_line_at(struct uwc_dwarf *dwarf, struct uwc_unit *unit, uint64_t vaddr,
		       struct uwc_source_frame *frame)
{
	Dwarf_Line *line =
		load_lines(dwarf, unit) ? dwarf_getsrc_die(&unit->index->root, vaddr) : NULL;
	int number;

	if (line && dwarf_lineno(line, &number) == 0) {
		frame->file = full_path(dwarf, unit, dwarf_linesrc(line, NULL, NULL));
		frame->line = number;
	}
}

void uwc_dwarf_call_line(struct uwc_dwarf *dwarf, struct uwc_unit *unit, Dwarf_Die *call,
			 struct uwc_source_frame *frame)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word value;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value) == 0)
		frame->line = value;
	if (load_lines(dwarf, unit) && dwarf_getsrcfiles(&unit->index->root, &files, NULL) == 0 &&
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) == 0)
		frame->file = full_path(dwarf, unit, dwarf_filesrc(files, value, NULL, NULL));
}
