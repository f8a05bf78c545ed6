/* SPDX-License-Identifier: MIT */
/* Reads the input as a perf map and as a jitdump, and asks about the code that it describes. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "tables/jit/table.h"

#define MAX_ASKED 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask_about(const struct uwc_jit_table *table, const struct uwc_jit_piece *piece)
{
	uint64_t addr = piece->range.start + (piece->range.end - piece->range.start) / 2;
	struct uwc_jit_match match = uwc_jit_table_match(table, addr, piece->time);
	struct uwc_row row;

	if (!match.piece || piece->time < match.first_time || piece->time > match.last_time)
		abort();
	uwc_jit_piece_rule(NULL, table, piece, addr, &row);
}

static void read_as(int (*read_file)(struct uwc_jit_table *table, int fd), int fd)
{
	struct uwc_jit_table table = { 0 };

	read_file(&table, fd);
	uwc_jit_table_index(&table);
	for (size_t i = 0; i < table.count && i < MAX_ASKED; i++)
		ask_about(&table, &table.pieces[i]);
	uwc_jit_table_clear(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	elf_version(EV_CURRENT);
	if (fd < 0 || !uwc_write_all(fd, data, size))
		abort();
	read_as(uwc_read_perf_map, fd);
	read_as(uwc_read_jitdump, fd);
	close(fd);
	return 0;
}
