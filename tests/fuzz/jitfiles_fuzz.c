/* SPDX-License-Identifier: MIT */
/* Reads the input as a perf map and as a jitdump, and asks about the code that it describes. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "tables/jit/loads.h"

#define MAX_ASKED 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask_about(const struct uwc_jit_file *table, const struct uwc_jit_load *load)
{
	uint64_t addr = load->range.start + (load->range.end - load->range.start) / 2;
	struct uwc_jit_match match = uwc_jit_file_match(table, addr, load->time);
	struct uwc_row row;

	if (!match.load || load->time < match.first_time || load->time > match.last_time)
		abort();
	uwc_jit_load_rule(NULL, table, load, addr, &row);
}

static void read_as(int (*read_file)(struct uwc_jit_file *table, int fd), int fd, size_t size)
{
	struct uwc_jit_file table = { .size = size };

	read_file(&table, fd);
	uwc_jit_file_index(&table);
	for (size_t i = 0; i < table.loads.count && i < MAX_ASKED; i++)
		ask_about(&table, &table.loads.items[i]);
	uwc_jit_file_clear(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	elf_version(EV_CURRENT);
	if (fd < 0 || !uwc_write_all(fd, data, size))
		abort();
	read_as(uwc_read_perf_map, fd, size);
	read_as(uwc_read_jitdump, fd, size);
	close(fd);
	return 0;
}
