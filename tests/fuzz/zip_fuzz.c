/* SPDX-License-Identifier: MIT */
/* Finds the entry in the middle of a zip archive, by offset and by name, and opens it. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "elf/zip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct uwc_zip_entry entry, named;
	struct uwc_elf *file;
	int fd = memfd_create("zip", MFD_CLOEXEC);

	if (fd < 0)
		return 0;
	if (uwc_write_all(fd, data, size) && !uwc_zip_find(fd, NULL, size / 2, &entry) &&
	    !uwc_zip_find(fd, entry.name, 0, &named) && named.is_stored &&
	    !uwc_zip_open_elf(fd, &named, "zip!/entry", &file))
		uwc_elf_close(file);
	close(fd);
	return 0;
}
