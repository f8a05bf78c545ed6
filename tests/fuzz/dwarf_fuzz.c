/* SPDX-License-Identifier: MIT */
/*
 * Reads all the DWARF of an ELF file: entries, range lists, line programs, split units and the
 * index of a package. The file is at once the binary, its .dwo file and its package.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "names/dwarf/source.h"
#include "store/lock.h"

#define MAX_LOOK_UPS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const names[] = { "seed", "seed.dwp", "seed.dwo" };
static char root[] = P_tmpdir "/dwarf-fuzz-XXXXXX";
static int root_fd = -1;

static void remove_root(void)
{
	for (size_t i = 0; i < UWC_COUNT(names); i++)
		unlinkat(root_fd, names[i], 0);
	rmdir(root);
}

static void make_root(void)
{
	if (!mkdtemp(root) || (root_fd = open(root, O_DIRECTORY | O_CLOEXEC)) < 0)
		abort();
	atexit(remove_root);
	for (size_t i = 1; i < UWC_COUNT(names); i++)
		if (symlinkat(names[0], root_fd, names[i]) != 0)
			abort();
}

static void read_dwarf(struct uwc_binary *binary)
{
	uwc_boundaries boundaries = { 0 };

	uwc_dwarf_boundaries(binary, &boundaries);
	for (size_t i = 0; i < boundaries.count; i += 1 + boundaries.count / MAX_LOOK_UPS) {
		uwc_dwarf_source(binary, boundaries.items[i],
				 UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES, true);
		uwc_dwarf_own_symbol(binary, boundaries.items[i], "_Z3elmi");
	}
	free(boundaries.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_NO_HOST_FILES,
						 .sysroot = root };
	struct unwcore_module_id id = { .size = sizeof(id), .path = "/seed" };
	struct uwc_binary *binary;
	unwcore_module *module;
	unwcore_store *store;

	if (root_fd < 0)
		make_root();

	int fd = openat(root_fd, names[0], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || !uwc_write_all(fd, data, size) || close(fd) != 0)
		abort();
	if (unwcore_store_new(&options, &store) < 0)
		return 0;
	if (unwcore_store_get_module(store, &id, &module) == 0 &&
	    (binary = uwc_module_lock_for_naming(module))) {
		read_dwarf(binary);
		uwc_module_unlock(binary);
	}
	unwcore_store_free(store);
	return 0;
}
