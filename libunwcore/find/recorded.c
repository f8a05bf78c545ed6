/* SPDX-License-Identifier: MIT */
/* Opening a recorded path, whatever it holds. */
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "find/find.h"
#include "find/paths.h"

/* An empty file is passed over for a copy elsewhere. */
static int open_filled(const struct unwcore_store_options *options, const char *root,
		       const char *path)
{
	char resolved[PATH_MAX];
	struct stat status;

	if (!uwc_resolve_path(root, path, resolved) || stat(resolved, &status) != 0 ||
	    status.st_size == 0)
		return UNWCORE_E_NOT_FOUND;
	return uwc_open_under(options, NULL, resolved);
}

static int open_copy(const struct unwcore_store_options *options, const char *folder,
		     const char *path)
{
	int fd = open_filled(options, folder, path);

	return fd == UNWCORE_E_NOT_FOUND ? open_filled(options, folder, uwc_base_name(path)) : fd;
}

int uwc_find_in_place(struct uwc_finder *finder, int32_t live_pid, const char *path)
{
	const struct unwcore_store_options *options = finder->options;
	char root[UWC_PROCESS_PATH_SIZE];
	int fd = UNWCORE_E_NOT_FOUND;

	if (live_pid)
		fd = open_filled(options, uwc_process_path(live_pid, "root", root), path);
	if (fd == UNWCORE_E_NOT_FOUND && uwc_may_look_in_place(options))
		fd = open_filled(options, options->sysroot, path);
	return fd;
}

int uwc_find_mapped(struct uwc_finder *finder, int32_t live_pid, const char *path)
{
	const struct unwcore_store_options *options = finder->options;
	int fd = live_pid ? uwc_find_in_place(finder, live_pid, path) : UNWCORE_E_NOT_FOUND;
	char plain[PATH_MAX];

	uwc_undeleted_path(path, plain);
	if (fd == UNWCORE_E_NOT_FOUND)
		fd = uwc_find_in_place(finder, 0, plain);
	if (fd == UNWCORE_E_NOT_FOUND && options->recording_dir)
		fd = open_copy(options, options->recording_dir, plain);
	for (uint32_t i = 0; i < options->debug_dir_count && fd == UNWCORE_E_NOT_FOUND; i++)
		fd = open_copy(options, options->debug_dirs[i], path);
	return fd;
}
