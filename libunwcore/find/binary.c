/* SPDX-License-Identifier: MIT */
/* Where the files that a recording names are looked for. */
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "find/search.h"

#define INJECTED_GENERATION 1 /* what perf inject makes up for the files that it writes */

/* Whether the file at a recorded path is no longer the one that was mapped. */
static bool was_replaced(const struct unwcore_module_id *id, int fd)
{
	/* File systems write an int, although the request is declared with a long. */
	union {
		uint32_t value;
		long room;
	} generation = { .room = 0 };
	struct stat status;

	if (!id->inode || fstat(fd, &status) != 0)
		return false;
	/* Overlay file systems use the high bits. Another, older file is taken to be a copy. */
	if ((uint32_t)status.st_ino != (uint32_t)id->inode)
		return uwc_nanoseconds(status.st_ctim) >= id->recording_end;
	if (id->inode_generation > INJECTED_GENERATION &&
	    ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 && generation.value &&
	    generation.value != (uint32_t)id->inode_generation)
		return true;
	return id->recording_end && uwc_nanoseconds(status.st_mtim) > id->recording_end;
}

/* With no build-id, only the file at the very path will do, if nothing speaks against it. */
static void search_without_id(struct uwc_file_search *search, const struct unwcore_module_id *id)
{
	char plain[PATH_MAX];

	uwc_search_target(search, "%s", id->path);
	if (!search->best && uwc_undeleted_path(id->path, plain))
		uwc_search_refuse(search, UNWCORE_E_NOT_FOUND,
				  "it was deleted while in use, and no build-id was recorded");
	if (search->best && !search->options->sysroot && was_replaced(id, search->best->fd)) {
		uwc_elf_close(search->best);
		search->best = NULL;
		uwc_search_refuse(
			search, UNWCORE_E_MISMATCH,
			"it was rebuilt or replaced after the recording, which has no "
			"build-id for it (if it is the same build, set the sysroot to /)");
	}
}

static void search_with_id(struct uwc_file_search *search, const struct unwcore_module_id *id)
{
	const struct unwcore_store_options *options = search->options;
	char path[PATH_MAX];

	/* Only a matching id is accepted, so the order decides just ties and the message. */
	if (uwc_undeleted_path(id->path, path))
		uwc_search_target(search, "%s", id->path);
	if (*path)
		uwc_search_target(search, "%s", path);
	uwc_search_by_id(search, path);
	if (!*path)
		return;
	if (options->recording_dir) {
		uwc_search_path(search, options->recording_dir, "%s", path);
		uwc_search_path(search, NULL, "%s/%s", options->recording_dir, basename(path));
	}
	for (uint32_t i = 0; i < options->debug_dir_count; i++) {
		uwc_search_path(search, options->debug_dirs[i], "%s", path);
		uwc_search_path(search, NULL, "%s/%s", options->debug_dirs[i], basename(path));
	}
	if (options->sysroot)
		uwc_search_path(search, options->sysroot, "%s", basename(path));
}

static void explain_absence(const struct uwc_file_search *search, char *problem)
{
	char hex[UWC_HEX_ID_SIZE];

	uwc_hex_id(search->id.build_id, search->id.build_id_size, hex);
	snprintf(problem, UNWCORE_MAX_MESSAGE, "not found%s%s%s",
		 search->options->sysroot ? " under the sysroot" : "",
		 *hex ? ", nor by its build-id " : "", hex);
}

int uwc_find_binary(struct uwc_finder *finder, const struct unwcore_module_id *id,
		    struct uwc_elf **file, char *problem)
{
	struct uwc_file_search search = uwc_search_begin(finder, UNWCORE_ROLE_BINARY, id);

	if (!uwc_search_caller(&search)) {
		if (id->kind == UNWCORE_MODULE_VDSO)
			uwc_search_vdso(&search);
		else if (id->build_id_size)
			search_with_id(&search, id);
		else
			search_without_id(&search, id);
		uwc_search_servers(&search);
	}

	int error = uwc_search_end(&search, file);

	if (error && search.error)
		memcpy(problem, search.problem, UNWCORE_MAX_MESSAGE);
	else if (error)
		explain_absence(&search, problem);
	return error;
}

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

int uwc_find_recorded(struct uwc_finder *finder, const char *path)
{
	const struct unwcore_store_options *options = finder->options;
	char plain[PATH_MAX];
	int fd = UNWCORE_E_NOT_FOUND;

	uwc_undeleted_path(path, plain);
	if (options->sysroot || !(options->flags & UNWCORE_STORE_NO_HOST_FILES))
		fd = open_filled(options, options->sysroot, plain);
	if (fd == UNWCORE_E_NOT_FOUND && options->recording_dir)
		fd = open_filled(options, options->recording_dir, plain);
	if (fd == UNWCORE_E_NOT_FOUND && options->recording_dir)
		fd = open_filled(options, options->recording_dir, basename(plain));
	return fd;
}
