/* SPDX-License-Identifier: MIT */
/* Parses a kallsyms, and demangles what it names. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "names/demangle.h"
#include "names/kernel/read_kallsyms.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct uwc_kallsyms table = { 0 };
	char text[UWC_MAX_DEMANGLED];
	const char *problem;
	int fd = memfd_create("kallsyms", MFD_CLOEXEC);

	if (fd < 0)
		return 0;
	if (uwc_write_all(fd, data, size) && uwc_kallsyms_read(&table, NULL, fd, &problem)) {
		uwc_kallsyms_address(&table, "_text");
		uwc_kallsyms_owner(&table, "nf-tables", strlen("nf-tables"));
		for (size_t i = 0; i < table.symbols.count; i++) {
			const char *name = table.text.items + table.symbols.items[i].name;

			uwc_kallsyms_find(&table, table.symbols.items[i].addr + 1);
			uwc_demangle(name, strlen(name), text);
		}
	}
	uwc_kallsyms_clear(&table);
	close(fd);
	return 0;
}
