/* SPDX-License-Identifier: MIT */
/*
 * One table of .debug_line: its header, and the program that yields its rows (DWARF 5, 6.2).
 *
 * libdw merges the rows of all sequences by address, and so cannot tell apart those of functions
 * that the linker has folded or discarded. It also sorts and keeps every row of a unit. With it,
 * naming 20,000 addresses of Ceph or HotSpot took 1.4 times the CPU, and 1.3 to 1.6 times the
 * memory. tests/names/dwarf_test.py compares the lines with llvm-symbolizer's.
 */
#pragma once

#include "base/arena.h"
#include "names/dwarf/sections.h"

struct uwc_line_file {
	const char *name; /* NULL if it is unknown */
	uint64_t directory;
};

struct uwc_line_program {
	/* Each by its number. Before DWARF 5, the first of each has no name. */
	struct uwc_line_file *directories;
	struct uwc_line_file *files;
	size_t directory_count;
	size_t file_count;

	const uint8_t *start;
	const uint8_t *end;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
	uint8_t first_special;
	uint8_t instruction_size;
	uint8_t line_range;
	int8_t line_base;
};

/* A row, and with it all that is needed to run the program on from there. */
struct uwc_line_row {
	const uint8_t *next_opcode;
	uint64_t vaddr;
	uint32_t file;
	uint32_t line;
	bool ends_sequence; /* `vaddr` is just past the code */
};

/* Reads the header at `offset`. False if it is damaged, or if memory ran out. */
bool uwc_line_program_open(struct uwc_line_program *program, struct uwc_arena *arena,
			   const struct uwc_dwarf_sections *sections, uint64_t offset);
/* What comes before the first row. */
struct uwc_line_row uwc_line_program_start(const struct uwc_line_program *program);
/* Moves on to the next row. False if there is none. */
bool uwc_line_program_step(const struct uwc_line_program *program, struct uwc_line_row *row);
