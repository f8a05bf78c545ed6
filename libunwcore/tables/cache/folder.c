/* SPDX-License-Identifier: MIT */
/* Naming, reading, writing and removing the files of the rule cache. */
#include "tables/cache/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"

#define HEX_DIGITS "0123456789abcdef"
#define HASH_DIGITS 16
#define STEM_LENGTH (2 * HASH_DIGITS + 1)
#define RULES_SUFFIX ".rules"
#define INDEX_SUFFIX ".names"
#define TEMPORARY_MARK ".tmp"
#define SAVE_ATTEMPTS 4
/* Measuring the folder takes time for each entry, so a writer lets this share of them change. */
#define SLACK_SHARE 32

/* perf cuts long ids and pads short ones with zeros. Every form has to lead to one name. */
static uint64_t hash_id(const struct uwc_cache_key *key)
{
	size_t size = UWC_MIN(key->id_size, UWC_PERF_ID_SIZE);

	while (size > 0 && key->id[size - 1] == 0)
		size--;
	return uwc_hash(key->id, size);
}

bool uwc_cache_path(const char *dir, const struct uwc_cache_key *key, char path[PATH_MAX])
{
	uint64_t hash = hash_id(key);

	errno = ENAMETOOLONG;
	return snprintf(path, PATH_MAX, "%s/%02x/%016" PRIx64 "-%016" PRIx64 "%s", dir,
			(unsigned)(hash >> 56), hash, key->source_hash,
			key->is_index ? INDEX_SUFFIX : RULES_SUFFIX) < PATH_MAX;
}

/* What follows the two hashes, or "" if the name is not of that form. */
static const char *suffix_of(const char *name)
{
	bool has_stem = strspn(name, HEX_DIGITS) == HASH_DIGITS && name[HASH_DIGITS] == '-' &&
			strspn(name + HASH_DIGITS + 1, HEX_DIGITS) == HASH_DIGITS;

	return has_stem ? name + STEM_LENGTH : "";
}

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
static const char *after(const char *prefix, const char *text)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int add_if_ours(struct uwc_cache_listing *listing, const char *folder, const char *name)
{
	const char *after_index = after(INDEX_SUFFIX, suffix_of(name));
	const char *rest = after_index ? after_index : after(RULES_SUFFIX, suffix_of(name));
	char path[PATH_MAX];
	struct stat status;

	if (!rest || (*rest && !after(TEMPORARY_MARK, rest)) ||
	    snprintf(path, sizeof(path), "%s/%s", folder, name) >= PATH_MAX ||
	    lstat(path, &status) != 0 || S_ISDIR(status.st_mode))
		return 0;

	struct uwc_cache_file file = {
		.last_used_ns = (uint64_t)UWC_MAX(status.st_mtim.tv_sec, 0) * 1000000000 +
				status.st_mtim.tv_nsec,
		.size = status.st_size,
		.path = uwc_arena_string(&listing->names, path, strlen(path)),
		.is_index = after_index != NULL,
		.is_temporary = *rest != '\0',
	};

	return file.path && UWC_ARRAY_ADD(NULL, listing->files, file) ? 0 : UNWCORE_E_NO_MEMORY;
}

static int error_from_errno(void)
{
	return uwc_is_exhaustion(errno) ? UNWCORE_E_NO_MEMORY : UNWCORE_E_IO;
}

static int scan_folder(struct uwc_cache_listing *listing, const char *dir, unsigned number,
		       const char *prefix)
{
	char folder[PATH_MAX];
	int error = 0;

	if (snprintf(folder, sizeof(folder), "%s/%02x", dir, number) >= PATH_MAX)
		return 0;

	DIR *stream = opendir(folder);

	if (!stream)
		return errno == ENOENT || errno == ENOTDIR ? 0 : error_from_errno();
	for (const struct dirent *found; !error && (found = readdir(stream));)
		if (strncmp(found->d_name, prefix, strlen(prefix)) == 0)
			error = add_if_ours(listing, folder, found->d_name);
	closedir(stream);
	return error;
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(((const struct uwc_cache_file *)left)->path,
		      ((const struct uwc_cache_file *)right)->path);
}

int uwc_cache_scan(const char *dir, const struct uwc_cache_key *key,
		   struct uwc_cache_listing *listing)
{
	char prefix[HASH_DIGITS + 1];
	int error = 0;

	if (key) {
		snprintf(prefix, sizeof(prefix), "%016" PRIx64, hash_id(key));
		error = scan_folder(listing, dir, hash_id(key) >> 56, prefix);
	}
	for (unsigned number = 0; !key && !error && number <= UINT8_MAX; number++)
		error = scan_folder(listing, dir, number, "");
	if (listing->files.count)
		qsort(listing->files.items, listing->files.count, sizeof(struct uwc_cache_file),
		      compare_paths);
	return error;
}

void uwc_cache_listing_clear(struct uwc_cache_listing *listing)
{
	free(listing->files.items);
	uwc_arena_clear(&listing->names);
}

static int read_whole(int fd, struct uwc_cache_entry *view)
{
	struct stat status;
	int64_t count;

	if (fstat(fd, &status) != 0)
		return UNWCORE_E_IO;
	if (status.st_size == 0 || status.st_size > UWC_CACHE_MAX_ENTRY_BYTES)
		return UNWCORE_E_DAMAGED;
	view->bytes = malloc(status.st_size);
	if (!view->bytes)
		return UNWCORE_E_NO_MEMORY;
	count = uwc_read_at(fd, view->bytes, status.st_size, 0);
	return count < 0 ? UNWCORE_E_IO : uwc_cache_decode(view->bytes, count, view);
}

static bool is_named_for(const char *path, const struct uwc_cache_key *key)
{
	char tail[PATH_MAX];

	return uwc_cache_path("", key, tail) && strlen(path) >= strlen(tail) &&
	       strcmp(path + strlen(path) - strlen(tail), tail) == 0;
}

static int why_not_opened(void)
{
	if (errno == ENOENT)
		return UNWCORE_E_NOT_FOUND;
	return errno == EINVAL ? UNWCORE_E_DAMAGED : error_from_errno();
}

int uwc_cache_load(const char *path, struct uwc_cache_entry *view)
{
	int fd = uwc_open_regular(path), error;

	*view = (struct uwc_cache_entry){ 0 };
	if (fd < 0)
		return why_not_opened();
	error = read_whole(fd, view);
	close(fd);
	return !error && !is_named_for(path, &view->key) ? UNWCORE_E_DAMAGED : error;
}

int uwc_cache_open_index(const char *path, struct uwc_account *account, struct uwc_index_file *file)
{
	int fd = uwc_open_regular(path);

	*file = (struct uwc_index_file){ .fd = -1 };

	int error = fd < 0 ? why_not_opened() : uwc_index_open(fd, account, file);

	return !error && !is_named_for(path, &file->header.key) ? UNWCORE_E_DAMAGED : error;
}

void uwc_cache_touch(const char *path)
{
	utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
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

/* The lock tells uwc_cache_trim() that the writer lives. A torn write fails the checksum. */
static int save_once(const char *path, const uint8_t *bytes, size_t size)
{
	char temporary[PATH_MAX];
	struct timespec now = { 0 };
	int fd, cause = 0;

	clock_gettime(CLOCK_REALTIME, &now);
	if (snprintf(temporary, sizeof(temporary), "%s" TEMPORARY_MARK "%x-%lx", path,
		     (unsigned)getpid(), (long)now.tv_nsec) >= PATH_MAX)
		return ENAMETOOLONG;
	fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return errno;
	flock(fd, LOCK_EX | LOCK_NB);
	if (!uwc_write_all(fd, bytes, size) || rename(temporary, path) != 0) {
		cause = errno;
		unlink(temporary);
	}
	close(fd);
	return cause;
}

int uwc_cache_save(const char *path, const uint8_t *bytes, size_t size)
{
	struct rlimit limit;
	int cause = EEXIST;

	/* Writing past this limit would raise a signal in the caller's process. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
		cause = EFBIG;
	/* Another writer may have the name, or may trim the file before it is locked. */
	for (int i = 0; i < SAVE_ATTEMPTS && (cause == EEXIST || cause == ENOENT); i++)
		cause = save_once(path, bytes, size);
	errno = cause;
	return cause ? UNWCORE_E_IO : 0;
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
static int trim(const char *dir, uint64_t max_bytes, bool leaves_slack, struct folder_size *size)
{
	struct uwc_cache_listing listing = { 0 };
	int error = uwc_cache_scan(dir, NULL, &listing), removed = 0, cause = 0;

	if (!error && !UWC_ARRAY_SORT(NULL, listing.files))
		error = UNWCORE_E_NO_MEMORY;
	*size = size_of(&listing);

	size_t max_entries = size->entries;

	if (leaves_slack && size->bytes > max_bytes)
		max_entries -= size->entries / SLACK_SHARE;
	for (size_t i = 0; !error && i < listing.files.count; i++) {
		const struct uwc_cache_file *file = &listing.files.items[i];

		if (file->is_temporary ? !is_abandoned(file->path)
				       : size->bytes <= max_bytes && size->entries <= max_entries)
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
	if (!error && size->bytes > max_bytes) {
		errno = cause;
		error = UNWCORE_E_IO;
	}
	return error ? error : removed;
}

int uwc_cache_trim(const char *dir, uint64_t max_bytes)
{
	return trim(dir, max_bytes, false, &(struct folder_size){ 0 });
}

/*
 * A store knows how much room its last look at the folder found, and what it has written since.
 * It also looks again after a number of writes, since other processes may be writing too.
 */
static void keep_within_cap(const struct uwc_binary *binary, int64_t written)
{
	const struct unwcore_store_options *options = binary->finder->options;
	struct uwc_binary_counters *counters = binary->counters;
	uint64_t cap = UWC_MIN(options->cache_dir_bytes, (uint64_t)INT64_MAX);
	struct folder_size size;

	if (atomic_fetch_sub(&counters->spare_disk_bytes, written) >= written &&
	    atomic_fetch_sub(&counters->spare_disk_writes, 1) > 0)
		return;
	if (trim(options->cache_dir, cap, true, &size) < 0)
		return;
	counters->spare_disk_bytes = (int64_t)(cap - size.bytes);
	counters->spare_disk_writes = (int64_t)(size.entries / SLACK_SHARE);
}

int uwc_cache_store(const struct uwc_binary *binary, const char *path, const uint8_t *bytes,
		    size_t size)
{
	if (uwc_elf_check_changed(binary->file) || uwc_elf_check_changed(binary->debug_file))
		return UNWCORE_E_MISMATCH;
	if (size > binary->finder->options->cache_dir_bytes)
		return UNWCORE_E_LIMIT;

	int error = uwc_cache_save(path, bytes, size);

	if (!error)
		keep_within_cap(binary, (int64_t)size);
	return error;
}
