/* SPDX-License-Identifier: MIT */
/*
 * Does llvm-symbolizer's job through the public interface, with the store flags of the command.
 * Each name is a line of symbol, file and line, with tabs between; an empty line ends an address.
 *
 *   name [OPTION]... BINARY [ADDRESS]...
 *     -d DIR  a debug folder       -C DIR  the cache on disk
 *     -m      do not demangle      -a      add the binary's names to that cache
 *     -t      print no names, but the CPU seconds of the library's calls
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "unwcore.h"

static void check(int status, const char *step)
{
	if (status < 0)
		errx(EXIT_FAILURE, "%s: %s", step, unwcore_strerror(status));
}

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct unwcore_frame *parse_frames(char **addresses, size_t count)
{
	struct unwcore_frame *frames = calloc(count + 1, sizeof(*frames));

	if (!frames)
		err(EXIT_FAILURE, "calloc");
	for (size_t i = 0; i < count; i++)
		frames[i].vaddr = strtoull(addresses[i], NULL, 16);
	return frames;
}

static void read_names(const unwcore_names *names, size_t index, bool prints)
{
	for (size_t depth = 0; depth < unwcore_names_depth(names, index); depth++) {
		struct unwcore_name name = { .size = sizeof(name) };

		check(unwcore_names_get(names, index, depth, &name), "reading a name");
		if (prints)
			printf("%s\t%s\t%" PRIu32 "\n", name.symbol ? name.symbol : "",
			       name.file ? name.file : "", name.line);
	}
	if (prints)
		putchar('\n');
}

int main(int argc, char **argv)
{
	const char *debug_dir = NULL;
	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_MAP_DWARF,
						 .debug_dirs = &debug_dir };
	struct unwcore_naming_options naming = {
		.size = sizeof(naming), .flags = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES
	};
	bool adds_names = false, is_timed = false;
	unwcore_store *store;
	unwcore_module *module;
	unwcore_names *names;

	for (int option; (option = getopt(argc, argv, "+d:C:mat")) != -1;) {
		if (option == 'd')
			debug_dir = optarg;
		else if (option == 'C')
			options.cache_dir = optarg;
		else if (option == 'm')
			naming.flags |= UNWCORE_NAMING_MANGLED;
		else if (option == 'a')
			adds_names = true;
		else if (option == 't')
			is_timed = true;
		else
			return 2;
	}
	if (optind == argc)
		errx(2, "which binary?");
	options.debug_dir_count = debug_dir != NULL;

	struct unwcore_module_id id = { .size = sizeof(id), .path = argv[optind] };
	size_t count = argc - optind - 1;
	struct unwcore_frame *frames = parse_frames(argv + optind + 1, count);
	double start = cpu_seconds();

	check(unwcore_store_new(&options, &store), "making the store");
	check(unwcore_store_get_module(store, &id, &module), id.path);
	if (adds_names)
		check(unwcore_cache_add_names(module), "storing the names");
	for (size_t i = 0; i < count; i++)
		frames[i].module = module;
	check(unwcore_symbolize(frames, count, sizeof(*frames), &naming, &names), "naming");
	for (size_t i = 0; i < count; i++)
		read_names(names, i, !is_timed);
	unwcore_names_free(names);
	unwcore_store_free(store);
	if (is_timed)
		printf("%f\n", cpu_seconds() - start);
	free(frames);
	return EXIT_SUCCESS;
}
