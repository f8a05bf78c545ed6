/* SPDX-License-Identifier: MIT */
/* Decompresses a kernel module if need be, links it, and reads the copy's sections. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "binary/relocate.h"
#include "elf/section.h"
#include "find/compressed.h"

#define MAX_DECOMPRESSED_BYTES (1 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int open_module(int fd, struct uwc_elf **file)
{
	uwc_decompressed bytes = { 0 };

	if (!uwc_is_compressed_file(fd))
		return uwc_elf_from_fd(fd, "module.ko", file);
	uwc_decompress_file(fd, MAX_DECOMPRESSED_BYTES, &bytes);
	close(fd);
	return uwc_elf_from_heap(bytes.items, bytes.count, "module.ko", file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("module", MFD_CLOEXEC);
	struct uwc_elf *file;

	elf_version(EV_CURRENT);
	if (fd < 0 || !uwc_write_all(fd, data, size))
		abort();
	if (open_module(fd, &file) != 0)
		return 0;
	uwc_is_kernel_module(file);
	if (uwc_link_kernel_module(&file) != 0)
		return 0;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));) {
		struct uwc_section section;

		if (uwc_section_of(&section, NULL, file, scn))
			uwc_section_load(&section);
		uwc_section_close(&section);
	}
	uwc_elf_close(file);
	return 0;
}
