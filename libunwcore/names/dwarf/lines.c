/* SPDX-License-Identifier: MIT */
/* Source files and lines, of addresses and of inlined calls. */
#include <dwarf.h>
#include <stdio.h>

#include "base/bytes.h"
#include "names/dwarf/dwarf.h"

/* Estimates of libdw's heap, from the growth of resident memory. Only the budget rests on them. */
#define BYTES_PER_LINE 48
#define BYTES_PER_FILE 128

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

/* `program` begins after the table's length, which has 64 bits if `wide`. */
static void move_discarded_in_table(const struct uwc_dwarf *dwarf, struct uwc_cursor program,
				    bool wide)
{
	bool in_sequence = false; /* of code that was kept */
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
}

/*
 * libdw sorts the rows of all sequences together, so those of a long function that the linker
 * discarded, which count up from 0, would get among the rows of real code. Moves them aside.
 */
void uwc_dwarf_move_discarded_lines(struct uwc_dwarf *dwarf)
{
	struct uwc_cursor rest =
		uwc_cursor_over(dwarf->main.line.data, dwarf->main.line.size, false);

	while (rest.left > 0) {
		uint64_t length = uwc_take_u32(&rest);
		bool wide = length == UINT32_MAX;

		if (wide)
			length = uwc_take_u64(&rest);

		const uint8_t *table = uwc_take(&rest, length);

		if (rest.failed)
			break;
		move_discarded_in_table(dwarf, uwc_cursor_over(table, length, false), wide);
	}
}

static bool load_lines(struct uwc_dwarf *dwarf, struct uwc_unit *unit)
{
	Dwarf_Lines *lines;
	Dwarf_Files *files;
	size_t line_count;
	size_t file_count;

	if (unit->has_tried_lines)
		return unit->has_lines;
	unit->has_tried_lines = true;
	unit->has_lines = uwc_libdw_has_headroom(dwarf->account) &&
			  dwarf_getsrclines(&unit->root, &lines, &line_count) == 0 &&
			  dwarf_getsrcfiles(&unit->root, &files, &file_count) == 0;
	if (unit->has_lines)
		uwc_charge(dwarf->account, 0,
			   line_count * BYTES_PER_LINE + file_count * BYTES_PER_FILE);
	return unit->has_lines;
}

/* libdw leaves directories other than the first relative to the unit's. */
static const char *full_path(struct uwc_dwarf *dwarf, struct uwc_unit *unit, const char *path)
{
	if (!path || strcmp(path, "???") == 0)
		return NULL;
	if (path[0] == '/')
		return path;

	char *full = uwc_map_find_address(&dwarf->paths, path);
	const char *directory = full ? NULL : uwc_dwarf_string(&unit->root, DW_AT_comp_dir);

	if (!directory || directory[0] != '/')
		return full ? full : path;

	size_t size = strlen(directory) + strlen(path) + 2;

	full = uwc_arena_alloc(&dwarf->arena, size);
	if (!full || !uwc_map_add(&dwarf->paths, (uintptr_t)path, full))
		return NULL;
	snprintf(full, size, "%s/%s", directory, path);
	return full;
}

void uwc_dwarf_line_at(struct uwc_dwarf *dwarf, struct uwc_unit *unit, uint64_t vaddr,
		       struct uwc_source_frame *frame)
{
	Dwarf_Line *line = load_lines(dwarf, unit) ? dwarf_getsrc_die(&unit->root, vaddr) : NULL;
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
	if (load_lines(dwarf, unit) && dwarf_getsrcfiles(&unit->root, &files, NULL) == 0 &&
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) == 0)
		frame->file = full_path(dwarf, unit, dwarf_filesrc(files, value, NULL, NULL));
}

void uwc_dwarf_line_boundaries(struct uwc_dwarf *dwarf, struct uwc_unit *unit,
			       uwc_boundaries *boundaries)
{
	Dwarf_Lines *lines;
	Dwarf_Addr vaddr;
	size_t count;

	if (!load_lines(dwarf, unit) || dwarf_getsrclines(&unit->root, &lines, &count) != 0)
		return;
	for (size_t i = 0; i < count; i++)
		if (dwarf_lineaddr(dwarf_onesrcline(lines, i), &vaddr) == 0 &&
		    !UWC_ARRAY_ADD(dwarf->account, *boundaries, vaddr))
			return;
}
