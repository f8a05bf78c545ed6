/* SPDX-License-Identifier: MIT */
/* Adding files to a cache on disk, and removing the least recently used. */
#include "base/capped_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "unwcore.h"

/* Measuring the folder takes time for each entry, so a writer lets this share of them change. */
#define SLACK_SHARE 32
#define CREATE_ATTEMPTS 4

void uwc_cache_listing_clear(struct uwc_cache_listing *listing)
{
	free(listing->files.items);
	uwc_arena_clear(&listing->names);
}

int uwc_cache_make_folders(const char *path)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
	for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
			return UNWCORE_E_IO;
		*slash = '/';
	}
	return faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) == 0 ? 0 : UNWCORE_E_IO;
}

static int create_once(const char *path, char temporary[PATH_MAX])
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	errno = ENAMETOOLONG;
	if (snprintf(temporary, PATH_MAX, "%s" UWC_TEMPORARY_MARK "%x-%lx", path,
		     (unsigned)getpid(), (long)now.tv_nsec) >= PATH_MAX)
		return -1;

	int fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd >= 0)
		flock(fd, LOCK_EX | LOCK_NB);
	return fd;
}

int uwc_create_temporary(const char *path, char temporary[PATH_MAX])
{
	int fd = create_once(path, temporary);

	/* Another writer may have the name. */
	for (int i = 1; i < CREATE_ATTEMPTS && fd < 0 && errno == EEXIST; i++)
		fd = create_once(path, temporary);
	return fd;
}

uint64_t uwc_file_size_limit(void)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &limit);
	return limit.rlim_cur;
}

static bool is_abandoned(const char *path)
{
	int fd = uwc_open_regular(path);
	bool abandoned = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;

	if (fd >= 0)
		close(fd);
	return abandoned;
}

struct folder_size {
	uint64_t bytes;
	size_t entries;
};

static struct folder_size size_of(const struct uwc_cache_listing *listing)
{
	struct folder_size size = { 0 };

	for (size_t i = 0; i < listing->files.count; i++) {
		if (!listing->files.items[i].is_temporary) {
			size.bytes += listing->files.items[i].size;
			size.entries++;
		}
	}
	return size;
}

/* With `leaves_slack`, a folder that is too large loses at least a share of its entries. */
static int trim(struct uwc_capped_folder folder, bool leaves_slack, struct folder_size *size)
{
	struct uwc_cache_listing listing = { 0 };
	int error = folder.list(folder.dir, &listing), removed = 0, cause = 0;

	if (!error && !UWC_ARRAY_SORT(NULL, listing.files))
		error = UNWCORE_E_NO_MEMORY;
	*size = size_of(&listing);

	size_t max_entries = size->entries;

	if (leaves_slack && size->bytes > folder.max_bytes)
		max_entries -= size->entries / SLACK_SHARE;
	for (size_t i = 0; !error && i < listing.files.count; i++) {
		const struct uwc_cache_file *file = &listing.files.items[i];

		if (file->is_temporary
			    ? !is_abandoned(file->path)
			    : size->bytes <= folder.max_bytes && size->entries <= max_entries)
			continue;
		if (unlink(file->path) == 0) {
			removed++;
		} else if (errno != ENOENT) {
			cause = errno;
			continue;
		}
		if (!file->is_temporary) {
			size->bytes -= file->size;
			size->entries--;
		}
	}
	uwc_cache_listing_clear(&listing);
	if (!error && size->bytes > folder.max_bytes) {
		errno = cause;
		error = UNWCORE_E_IO;
	}
	return error ? error : removed;
}

int uwc_folder_trim(struct uwc_capped_folder folder)
{
	return trim(folder, false, &(struct folder_size){ 0 });
}

/* The number of writes is limited as well as their bytes, since other processes may write too. */
void uwc_folder_keep_within_cap(struct uwc_capped_folder folder, atomic_int_fast64_t *spare_bytes,
				atomic_int_fast64_t *spare_writes, int64_t written)
{
	struct folder_size size;

	if (atomic_fetch_sub(spare_bytes, written) >= written &&
	    atomic_fetch_sub(spare_writes, 1) > 0)
		return;
	folder.max_bytes = UWC_MIN(folder.max_bytes, (uint64_t)INT64_MAX);
	if (trim(folder, true, &size) < 0)
		return;
	*spare_bytes = (int64_t)(folder.max_bytes - size.bytes);
	*spare_writes = (int64_t)(size.entries / SLACK_SHARE);
}
