/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/debug_files.h"

#include <stdio.h>

#include "find/search.h"

void debug_search_init(struct debug_search *search)
{
	search->debuginfod = uwc_debuginfod_new(&search->no_servers);
	must_allocate(search->debuginfod);
}

void debug_search_clear(struct debug_search *search)
{
	uwc_debuginfod_free(search->debuginfod);
}

/* The machine's own packages of debug files are large, and can be installed again. */
static bool is_worth_saving(const struct recorded_binary *binary, const struct uwc_elf *debug)
{
	const char *path = debug->path ? debug->path : "";

	return debug->build_id_size && debug->fd >= 0 &&
	       !uwc_same_stamp(&debug->stamp, &binary->stamp) &&
	       (binary->is_contained || !strstr(path, UWC_SYSTEM_DEBUG_DIR "/"));
}

static void hand_over(struct debug_search *search, const struct recorded_binary *binary,
		      struct process_root *root, struct unwcore_module_id id, struct uwc_elf *debug)
{
	if (!debug || !is_worth_saving(binary, debug)) {
		uwc_elf_close(debug);
		return;
	}
	/* The path in a dwz link is untrusted, and must not choose a folder of the cache. */
	id.path = binary->path;
	debug->log = NULL;
	search->take(search->context, &id, root, debug);
}

void debug_search_run(struct debug_search *search, const struct recorded_binary *binary,
		      struct process_root *root, const struct uwc_elf *file)
{
	struct unwcore_store_options options = { .flags = root ? UNWCORE_STORE_NO_HOST_FILES : 0,
						 .sysroot = root ? root->path : NULL };
	struct uwc_finder finder = { .options = &options,
				     .lasting_log = &search->no_servers,
				     .debuginfod = search->debuginfod };
	struct unwcore_module_id id = binary_id_of(binary);
	struct uwc_elf *debug = NULL, *dwz = NULL;
	struct uwc_debug_query query;
	struct uwc_miss miss;
	char path[PATH_MAX + sizeof(root->path)];

	snprintf(path, sizeof(path), "%s%s", root ? root->path : "", binary->path);
	uwc_query_debug_file(&query, &id, file, path);
	if (!query.has_dwarf && id.build_id_size)
		uwc_find_debug(&finder, &query, &debug, &miss);
	uwc_query_dwz_file(&query, debug ? debug : file, debug ? debug->path : path);
	uwc_find_dwz(&finder, &query, &dwz, &miss);
	hand_over(search, binary, root, id, debug);
	hand_over(search, binary, root, query.id, dwz);
}
