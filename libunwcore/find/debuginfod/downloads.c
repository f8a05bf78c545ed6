/* SPDX-License-Identifier: MIT */
/* Writing, finding and removing downloaded files. */
#include "find/debuginfod/downloads.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"

static bool path_of(const struct uwc_downloads *downloads, const struct uwc_remote_file *file,
		    char path[PATH_MAX])
{
	char name[UWC_REMOTE_NAME_SIZE];

	return uwc_join_path(path, downloads->dir, uwc_remote_name(file, '.', name));
}

/* Use is noted in the time of access, since a new time of modification means a changed binary. */
static void note_use(int fd)
{
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } });
}

int uwc_downloads_open(const struct uwc_downloads *downloads, const struct uwc_remote_file *file,
		       struct uwc_local_copy *copy)
{
	char path[PATH_MAX];

	if (!downloads->dir || !path_of(downloads, file, path))
		return UNWCORE_E_NOT_FOUND;

	int error = uwc_open_copy(file, path, copy);

	if (!error)
		note_use(copy->fd);
	/* A crash can leave a file cut short. The next download replaces it. */
	return !error || error == UNWCORE_E_NO_MEMORY ? error : UNWCORE_E_NOT_FOUND;
}

uint64_t uwc_downloads_limit(const struct uwc_downloads *downloads)
{
	uint64_t limit = uwc_file_size_limit();

	return UWC_MIN(downloads->max_bytes, limit);
}

/* What follows the name of a download, or NULL if `name` does not begin with one. */
static const char *after_download_name(const char *name)
{
	static const char *const kinds[] = { ".executable", ".debuginfo" };
	const char *kind = name + strspn(name, "0123456789abcdef");

	for (size_t i = 0; kind != name && i < UWC_COUNT(kinds); i++)
		if (uwc_starts_with(kind, kinds[i]))
			return kind + strlen(kinds[i]);
	return NULL;
}

static int add_if_ours(struct uwc_cache_listing *listing, const char *dir, const char *name)
{
	const char *rest = after_download_name(name);
	char path[PATH_MAX];
	struct stat status;

	if (!rest || (*rest && strstr(rest, UWC_TEMPORARY_MARK) != rest) ||
	    !uwc_join_path(path, dir, name) || lstat(path, &status) != 0 ||
	    !S_ISREG(status.st_mode))
		return 0;

	struct uwc_cache_file file = {
		.last_used_ns = uwc_nanoseconds(status.st_atim),
		.size = status.st_size,
		.path = uwc_arena_string(&listing->names, path, strlen(path)),
		.is_temporary = *rest != '\0',
	};

	return file.path && UWC_ARRAY_ADD(NULL, listing->files, file) ? 0 : UNWCORE_E_NO_MEMORY;
}

static int list_downloads(const char *dir, struct uwc_cache_listing *listing)
{
	DIR *stream = opendir(dir);
	int error = 0;

	if (!stream)
		return UNWCORE_E_IO;
	for (const struct dirent *found; !error && (found = readdir(stream));)
		error = add_if_ours(listing, dir, found->d_name);
	closedir(stream);
	return error;
}

void uwc_download_begin(struct uwc_download *download, struct uwc_downloads *downloads,
			const struct uwc_remote_file *file)
{
	*download = (struct uwc_download){ .downloads = downloads, .file = file, .fd = -1 };
}

static int create_file(struct uwc_download *download)
{
	char path[PATH_MAX];

	if (!download->downloads->dir)
		return memfd_create("unwcore-download", MFD_CLOEXEC);
	if (!path_of(download->downloads, download->file, path) || uwc_cache_make_folders(path))
		return -1;
	return uwc_create_temporary(path, download->temporary);
}

bool uwc_download_write(struct uwc_download *download, const void *bytes, size_t size)
{
	if (download->fd < 0)
		download->fd = create_file(download);
	if (download->fd < 0 || !uwc_write_all(download->fd, bytes, size)) {
		download->cause = errno;
		return false;
	}
	download->size += size;
	return true;
}

bool uwc_download_keep(struct uwc_download *download, struct uwc_local_copy *copy)
{
	struct uwc_downloads *downloads = download->downloads;
	char path[PATH_MAX], *name = NULL;

	if (downloads->dir) {
		struct uwc_capped_folder folder = { downloads->dir, downloads->max_bytes,
						    list_downloads };

		note_use(download->fd);
		if (!path_of(downloads, download->file, path) || !(name = strdup(path)) ||
		    rename(download->temporary, path) != 0) {
			download->cause = errno;
			free(name);
			return false;
		}
		uwc_folder_keep_within_cap(folder, &downloads->spare_bytes,
					   &downloads->spare_writes, (int64_t)download->size);
	}
	*copy = (struct uwc_local_copy){ .fd = download->fd, .path = name };
	download->fd = -1;
	return true;
}

void uwc_download_end(struct uwc_download *download)
{
	if (download->fd < 0)
		return;
	if (download->downloads->dir)
		unlink(download->temporary);
	close(download->fd);
}
