/* SPDX-License-Identifier: MIT */
/* Reads the input, as it grows, as a perf map and as a jitdump, and asks about its code. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "tables/jit/file.h"

#define MAX_ASKED 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask_about(const struct uwc_jit_file *file, const struct uwc_jit_load *load)
{
	const struct uwc_arch *arch = uwc_arch_by_elf(EM_X86_64, 8);
	uint64_t addr = load->range.start + (load->range.end - load->range.start) / 2;
	struct uwc_jit_match match = uwc_jit_loads_match(&file->loads, addr, load->time);
	struct uwc_jit_cfi cfi = { 0 };
	struct uwc_row row;

	if (!match.load || load->time < match.first_time || load->time > match.last_time)
		abort();
	if (load->body->eh_frame_size)
		uwc_jit_load_rule(NULL, &cfi, arch, load, addr, &row);
	uwc_jit_cfi_clear(&cfi);
	arch->cpython_rule(load->range.end - load->range.start, addr - load->range.start,
			   &row.rule);
}

static void read_as(int (*read_file)(struct uwc_jit_file *file, int fd), const uint8_t *data,
		    size_t size)
{
	const size_t ends[] = { size / 2, size };
	int fd = memfd_create("input", MFD_CLOEXEC);
	struct uwc_jit_file file = { 0 };

	for (size_t i = 0; i < UWC_COUNT(ends); i++) {
		if (fd < 0 || !uwc_write_all(fd, data + file.size, ends[i] - file.size))
			abort();
		file.size = ends[i];
		read_file(&file, fd);
		if (uwc_jit_loads_index(NULL, &file.loads) != 0)
			abort();
	}
	for (size_t i = 0; i < file.loads.all.count && i < MAX_ASKED; i++)
		ask_about(&file, &file.loads.all.items[i]);
	uwc_jit_file_clear(&file);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	elf_version(EV_CURRENT);
	read_as(uwc_read_perf_map, data, size);
	read_as(uwc_read_jitdump, data, size);
	return 0;
}
