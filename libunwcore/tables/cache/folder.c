/* SPDX-License-Identifier: MIT */
/* Naming, reading, writing and removing the files of the rule cache. */
#include "tables/cache/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"
#include "base/path.h"
#include "base/strings.h"
#include "find/pack.h"

#define HEX_DIGITS "0123456789abcdef"
#define HASH_DIGITS 16
#define STEM_LENGTH (2 * HASH_DIGITS + 1)
#define RULES_SUFFIX ".rules"
#define INDEX_SUFFIX ".names"
#define SAVE_ATTEMPTS 4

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

static int add_if_ours(struct uwc_cache_listing *listing, const char *folder, const char *name)
{
	const char *after_index = uwc_after_prefix(suffix_of(name), INDEX_SUFFIX);
	const char *rest =
		after_index ? after_index : uwc_after_prefix(suffix_of(name), RULES_SUFFIX);
	char path[PATH_MAX];
	struct stat status;

	if (!rest || (*rest && !uwc_starts_with(rest, UWC_TEMPORARY_MARK)) ||
	    !uwc_join_path(path, folder, name) || lstat(path, &status) != 0 ||
	    S_ISDIR(status.st_mode))
		return 0;

	struct uwc_cache_file file = {
		.last_used_ns = uwc_nanoseconds(status.st_mtim),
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
		if (uwc_starts_with(found->d_name, prefix))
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

static const char *packed_dir(const struct uwc_finder *finder)
{
	return finder->pack ? finder->pack->cache_dir : NULL;
}

bool uwc_cache_is_readable(const struct uwc_finder *finder)
{
	return finder->options->cache_dir || packed_dir(finder);
}

int uwc_cache_scan_readable(const struct uwc_finder *finder, const struct uwc_cache_key *key,
			    struct uwc_cache_listing *listing)
{
	const char *dir = finder->options->cache_dir;
	int error = dir ? uwc_cache_scan(dir, key, listing) : 0;

	return packed_dir(finder) && error != UNWCORE_E_NO_MEMORY
		       ? uwc_cache_scan(packed_dir(finder), key, listing)
		       : error;
}

void uwc_cache_tell_used(const struct uwc_finder *finder, const char *path)
{
	int fd = finder->observer ? uwc_open_regular(path) : -1;

	if (fd < 0)
		return;
	uwc_tell(
		finder,
		(struct uwc_host_question){ .topic = UWC_TOPIC_CACHE, .path = uwc_base_name(path) },
		(struct uwc_finding){ .fd = &fd });
	close(fd);
}

static int read_whole(int fd, struct uwc_cache_entry *decoded)
{
	struct stat status;
	int64_t count;

	if (fstat(fd, &status) != 0)
		return UNWCORE_E_IO;
	if (status.st_size == 0 || status.st_size > UWC_CACHE_MAX_ENTRY_BYTES)
		return UNWCORE_E_DAMAGED;
	decoded->bytes = malloc(status.st_size);
	if (!decoded->bytes)
		return UNWCORE_E_NO_MEMORY;
	count = uwc_read_at(fd, decoded->bytes, status.st_size, 0);
	return count < 0 ? UNWCORE_E_IO : uwc_cache_decode(decoded->bytes, count, decoded);
}

static bool is_named_for(const char *path, const struct uwc_cache_key *key)
{
	char tail[PATH_MAX];

	return uwc_cache_path("", key, tail) && uwc_ends_with(path, tail);
}

static int why_not_opened(void)
{
	if (errno == ENOENT)
		return UNWCORE_E_NOT_FOUND;
	return errno == EINVAL ? UNWCORE_E_DAMAGED : error_from_errno();
}

int uwc_cache_load(const char *path, struct uwc_cache_entry *decoded)
{
	int fd = uwc_open_regular(path), error;

	*decoded = (struct uwc_cache_entry){ 0 };
	if (fd < 0)
		return why_not_opened();
	error = read_whole(fd, decoded);
	close(fd);
	return !error && !is_named_for(path, &decoded->key) ? UNWCORE_E_DAMAGED : error;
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

/* A torn write fails the checksum. */
static int save_once(const char *path, const uint8_t *bytes, size_t size)
{
	char temporary[PATH_MAX];
	int fd = uwc_create_temporary(path, temporary), cause = 0;

	if (fd < 0)
		return errno;
	if (!uwc_write_all(fd, bytes, size) || rename(temporary, path) != 0) {
		cause = errno;
		unlink(temporary);
	}
	close(fd);
	return cause;
}

static int save(const char *path, const uint8_t *bytes, size_t size)
{
	int cause = size > uwc_file_size_limit() ? EFBIG : save_once(path, bytes, size);

	/* Another process may trim the temporary file before it is locked. */
	for (int i = 1; i < SAVE_ATTEMPTS && cause == ENOENT; i++)
		cause = save_once(path, bytes, size);
	errno = cause;
	return cause ? UNWCORE_E_IO : 0;
}

static int list_all(const char *dir, struct uwc_cache_listing *listing)
{
	return uwc_cache_scan(dir, NULL, listing);
}

int uwc_cache_trim(const char *dir, uint64_t max_bytes)
{
	return uwc_folder_trim((struct uwc_capped_folder){ dir, max_bytes, list_all });
}

static void keep_within_cap(const struct uwc_binary *binary, int64_t written)
{
	const struct unwcore_store_options *options = binary->finder->options;
	struct uwc_capped_folder folder = { options->cache_dir, options->cache_dir_bytes,
					    list_all };

	uwc_folder_keep_within_cap(folder, &binary->counters->spare_disk_bytes,
				   &binary->counters->spare_disk_writes, written);
}

int uwc_cache_store(const struct uwc_binary *binary, const char *path, const uint8_t *bytes,
		    size_t size)
{
	if (uwc_elf_check_changed(binary->file) || uwc_elf_check_changed(binary->debug_file))
		return UNWCORE_E_MISMATCH;
	if (size > binary->finder->options->cache_dir_bytes)
		return UNWCORE_E_LIMIT;

	int error = save(path, bytes, size);

	if (!error)
		keep_within_cap(binary, (int64_t)size);
	return error;
}
