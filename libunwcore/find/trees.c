/* SPDX-License-Identifier: MIT */
/* The folders in which files are kept by build-id. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"
#include "find/search.h"

bool uwc_build_id_cache(const struct unwcore_store_options *options, size_t index,
			struct uwc_tree *cache)
{
	static const char *const tops[] = { "/.debug", "" };
	const char *roots[] = { options->sysroot, options->recording_dir };

	*cache = (struct uwc_tree){ NULL, options->buildid_dir };
	if (cache->top && index-- == 0)
		return true;
	if (index < options->debug_dir_count) {
		cache->top = options->debug_dirs[index];
		return true;
	}
	index -= options->debug_dir_count;
	for (size_t i = 0; i < UWC_COUNT(roots); i++) {
		if (roots[i] && index < UWC_COUNT(tops)) {
			*cache = (struct uwc_tree){ roots[i], tops[index] };
			return true;
		}
		index -= roots[i] ? UWC_COUNT(tops) : 0;
	}
	return false;
}

/* False if a folder is missing, which spares trying each name in it. */
__attribute__((format(printf, 2, 3))) static bool may_exist(const char *root, const char *format,
							    ...)
{
	char path[PATH_MAX], resolved[PATH_MAX];
	struct stat status;
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return length < PATH_MAX &&
	       ((uwc_resolve_path(root, path, resolved) && stat(resolved, &status) == 0) ||
		!uwc_is_absence(errno));
}

/* Whether a path with more names after it could lead out of the folder that it starts from. */
static bool has_dot_dot(const char *path)
{
	for (const char *dots = path; (dots = strstr(dots, "..")); dots += 2)
		if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
			return true;
	return false;
}

/*
 * perf links .build-id/xx/rest to a folder PATH/ID, or in old caches to the file itself. Debuggers
 * read .build-id/xx/rest.debug, and debuginfod's clients keep a folder for each id.
 */
static void search_tree(struct uwc_file_search *search, const char *root, const char *tree,
			const char *hex, const char *path)
{
	static const char *const perf_names[] = { "elf", "vdso", "debug" };
	char resolved[PATH_MAX];
	struct stat status;

	if (uwc_search_is_settled(search) || !uwc_resolve_path(root, tree, resolved) ||
	    stat(resolved, &status) != 0)
		return;
	if (may_exist(root, "%s/.build-id/%.2s", tree, hex)) {
		uwc_search_path(search, root, "%s/.build-id/%.2s/%s", tree, hex, hex + 2);
		uwc_search_path(search, root, "%s/.build-id/%.2s/%s.debug", tree, hex, hex + 2);
		for (size_t i = 0; i < UWC_COUNT(perf_names); i++)
			uwc_search_path(search, root, "%s/.build-id/%.2s/%s/%s", tree, hex, hex + 2,
					perf_names[i]);
	}
	/* Copying a cache often loses its links. */
	if (*path && !has_dot_dot(path) && may_exist(root, "%s/%s/%s", tree, path, hex))
		for (size_t i = 0; i < UWC_COUNT(perf_names); i++)
			uwc_search_path(search, root, "%s/%s/%s/%s", tree, path, hex,
					perf_names[i]);
	if (may_exist(root, "%s/%s", tree, hex)) {
		uwc_search_path(search, root, "%s/%s/executable", tree, hex);
		uwc_search_path(search, root, "%s/%s/debuginfo", tree, hex);
	}
}

static void search_trees(struct uwc_file_search *search, size_t id_size, const char *path)
{
	const struct unwcore_store_options *options = search->options;
	char hex[UWC_HEX_ID_SIZE], live_root[UWC_PROCESS_PATH_SIZE];
	struct uwc_tree cache;

	uwc_hex_id(search->id.build_id, id_size, hex);
	for (size_t i = 0; uwc_build_id_cache(options, i, &cache); i++) {
		search_tree(search, cache.root, cache.top, hex, path);
		/* A root may also have a distribution's debug files. */
		if (cache.root && !*cache.top)
			search_tree(search, cache.root, UWC_SYSTEM_DEBUG_DIR, hex, "");
	}
	if (search->live_pid)
		search_tree(search, uwc_process_path(search->live_pid, "root", live_root),
			    UWC_SYSTEM_DEBUG_DIR, hex, "");
	/* With a sysroot the host lends debug files, but does not stand in for the binaries. */
	if (search->may_use_host && (!options->sysroot || search->role == UNWCORE_ROLE_DEBUG))
		search_tree(search, NULL, UWC_SYSTEM_DEBUG_DIR, hex, "");
}

void uwc_search_by_id(struct uwc_file_search *search, const char *path)
{
	size_t unpadded = uwc_unpadded_id_size(search->id.build_id, search->id.build_id_size);

	search->among_debug_files = true;
	if (search->id.build_id_size)
		search_trees(search, search->id.build_id_size, path);
	if (unpadded != search->id.build_id_size)
		search_trees(search, unpadded, path);
	search->among_debug_files = false;
}
