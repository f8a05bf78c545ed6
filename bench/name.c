/* SPDX-License-Identifier: MIT */
/*
 * Does llvm-symbolizer's job through the public interface, with the store flags of the command.
 * Each name is a line of symbol, file and line, with tabs between; an empty line ends an address.
 *
 *   name [OPTION]... BINARY [ADDRESS]...
 *     -d DIR  a debug folder       -C DIR  the cache on disk
 *     -m      do not demangle      -a      add the binary's names to that cache
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "unwcore.h"

static void check(int status, const char *step)
{
	if (status < 0)
		errx(EXIT_FAILURE, "%s: %s", step, unwcore_strerror(status));
}

static void print_names(const unwcore_names *names, size_t index)
{
	for (size_t depth = 0; depth < unwcore_names_depth(names, index); depth++) {
		struct unwcore_name name = { .size = sizeof(name) };

		check(unwcore_names_get(names, index, depth, &name), "reading a name");
		printf("%s\t%s\t%" PRIu32 "\n", name.symbol ? name.symbol : "",
		       name.file ? name.file : "", name.line);
	}
	putchar('\n');
}

static void name_addresses(unwcore_module *module, uint32_t flags, char **addresses, size_t count)
{
	struct unwcore_naming_options options = { .size = sizeof(options), .flags = flags };
	struct unwcore_frame *frames = calloc(count + 1, sizeof(*frames));
	unwcore_names *names;

	if (!frames)
		err(EXIT_FAILURE, "calloc");
	for (size_t i = 0; i < count; i++)
		frames[i] = (struct unwcore_frame){ .module = module,
						    .vaddr = strtoull(addresses[i], NULL, 16) };
	check(unwcore_symbolize(frames, count, sizeof(*frames), &options, &names), "naming");
	for (size_t i = 0; i < count; i++)
		print_names(names, i);
	unwcore_names_free(names);
	free(frames);
}

int main(int argc, char **argv)
{
	const char *debug_dir = NULL;
	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_MAP_DWARF,
						 .debug_dirs = &debug_dir };
	uint32_t naming = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES;
	bool adds_names = false;
	unwcore_store *store;
	unwcore_module *module;

	for (int option; (option = getopt(argc, argv, "+d:C:ma")) != -1;) {
		if (option == 'd')
			debug_dir = optarg;
		else if (option == 'C')
			options.cache_dir = optarg;
		else if (option == 'm')
			naming |= UNWCORE_NAMING_MANGLED;
		else if (option == 'a')
			adds_names = true;
		else
			return 2;
	}
	if (optind == argc)
		errx(2, "which binary?");
	options.debug_dir_count = debug_dir != NULL;

	struct unwcore_module_id id = { .size = sizeof(id), .path = argv[optind] };

	check(unwcore_store_new(&options, &store), "making the store");
	check(unwcore_store_get_module(store, &id, &module), id.path);
	if (adds_names)
		check(unwcore_cache_add_names(module), "storing the names");
	name_addresses(module, naming, argv + optind + 1, argc - optind - 1);
	unwcore_store_free(store);
	return EXIT_SUCCESS;
}
