/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/capped_folder.h"
#include "base/io.h"
#include "cli/clock.h"
#include "elf/build_id.h"
#include "find/paths.h"
#include "find/saved.h"

#define MAX_KEPT_RECORDINGS 1000
#define MAX_KEPT_BYTES (UINT64_C(4) << 30)
#define RANGE_BYTES (8 << 20)
#define BUFFER_BYTES (128 << 10)
#define FOLDER_DEPTH 4

void cache_init(struct saver_cache *cache, const char *dir)
{
	snprintf(cache->dir, sizeof(cache->dir), "%s", dir ? dir : "");
	cache->start_date = read_clock(CLOCK_REALTIME);
	cache->error = 0;
	cache->recording_folder = -1;
}

static bool note_failure(struct saver_cache *cache, int error)
{
	int none = 0;

	atomic_compare_exchange_strong(&cache->error, &none, error);
	return false;
}

/* `format` continues the path of the cache. */
PRINTF_LIKE(3)
static bool format_path(struct saver_cache *cache, char path[PATH_MAX], const char *format, ...)
{
	int length = snprintf(path, PATH_MAX, "%s", cache->dir);
	va_list arguments;

	va_start(arguments, format);
	length += vsnprintf(path + length, PATH_MAX - length, format, arguments);
	va_end(arguments);
	if (!*cache->dir)
		return note_failure(cache, ENOENT);
	return length < PATH_MAX || note_failure(cache, ENAMETOOLONG);
}

/* Makes the folders up to the last slash. A new cache is private, since it lists what was run. */
static bool make_folders(struct saver_cache *cache, const char *path)
{
	if (mkdir(cache->dir, S_IRWXU) != 0 && errno == ENOENT && uwc_cache_make_folders(path) == 0)
		chmod(cache->dir, S_IRWXU);
	return uwc_cache_make_folders(path) == 0 || note_failure(cache, errno);
}

bool cache_find_entry(struct saver_cache *cache, const struct cache_entry *entry,
		      char path[PATH_MAX])
{
	char hex[UWC_HEX_ID_SIZE];

	uwc_hex_id(entry->id, entry->id_size, hex);
	return format_path(cache, path, "/.build-id/%.2s/%s/%s", hex, hex + 2, entry->name);
}

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool cache_make_unlinked_entry(struct saver_cache *cache, const struct cache_entry *entry,
			       char path[PATH_MAX])
{
	char hex[UWC_HEX_ID_SIZE], plain[PATH_MAX];

	uwc_hex_id(entry->id, entry->id_size, hex);
	uwc_undeleted_path(entry->path, plain);
	return format_path(cache, path, "/%s/%s/%s", plain + (*plain == '/'), hex, entry->name) &&
	       make_folders(cache, path);
}

/* perf links .build-id/xx/rest to the folder PATH/ID of the first path that had this id. */
bool cache_make_entry(struct saver_cache *cache, const struct cache_entry *entry)
{
	char hex[UWC_HEX_ID_SIZE], link[PATH_MAX], path[PATH_MAX];
	char target[PATH_MAX + sizeof("../..")];

	uwc_hex_id(entry->id, entry->id_size, hex);
	if (!format_path(cache, link, "/.build-id/%.2s/%s", hex, hex + 2))
		return false;
	if (is_folder(link))
		return true;
	if (!cache_make_unlinked_entry(cache, entry, path) || !make_folders(cache, link))
		return false;
	snprintf(target, sizeof(target), "../..%s", path + strlen(cache->dir));
	*strrchr(target, '/') = '\0';
	/* Another recorder may have been quicker, or an old link may lead nowhere. */
	if (symlink(target, link) == 0 || is_folder(link))
		return true;
	unlink(link);
	return symlink(target, link) == 0 || is_folder(link) || note_failure(cache, errno);
}

bool cache_make_own_path(struct saver_cache *cache, const char *name, char path[PATH_MAX])
{
	if (!format_path(cache, path, "/" UWC_SAVED_FOLDER_FORMAT "/", cache->start_date))
		return false;
	if (cache->recording_folder < 0 && make_folders(cache, path)) {
		int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), none = -1;

		if (atomic_compare_exchange_strong(&cache->recording_folder, &none, folder))
			flock(folder, LOCK_SH | LOCK_NB);
		else
			close(folder);
	}
	return format_path(cache, path, "/" UWC_SAVED_FOLDER_FORMAT "/%s", cache->start_date,
			   name) &&
	       make_folders(cache, path);
}

static bool copy_by_reading(int source, off_t offset, int copy)
{
	char *buffer = allocate(1, BUFFER_BYTES);
	int64_t count;

	while ((count = uwc_read_at(source, buffer, BUFFER_BYTES, offset)) > 0 &&
	       uwc_write_all(copy, buffer, count))
		offset += count;
	free(buffer);
	return count == 0;
}

/* Within one file system the kernel copies, or only shares the blocks. Reading does the rest. */
bool cache_append(struct saver_cache *cache, int source, int copy)
{
	off_t offset = lseek(copy, 0, SEEK_END);

	while (copy_file_range(source, &offset, copy, NULL, RANGE_BYTES, 0) > 0)
		;
	return copy_by_reading(source, offset, copy) || note_failure(cache, errno);
}

/* The file has no name while it is written, unless the file system needs one, as NFS does. */
static int create_copy(const char *path, char temporary[PATH_MAX], bool *has_name)
{
	snprintf(temporary, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);

	int fd = open(temporary, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (snprintf(temporary, PATH_MAX, "%s" UWC_TEMPORARY_MARK "%x", path, gettid()) >= PATH_MAX)
		*temporary = '\0';
	*has_name = fd < 0;
	return fd >= 0 ? fd
		       : open(temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
			      S_IRUSR | S_IWUSR);
}

static bool link_unnamed(int fd, const char *path)
{
	char link[UWC_PROCESS_PATH_SIZE];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

bool cache_copy(struct saver_cache *cache, int source, const struct uwc_file_stamp *stamp,
		const char *path)
{
	char temporary[PATH_MAX];
	struct uwc_file_stamp now;
	bool has_name;
	int copy = create_copy(path, temporary, &has_name);

	if (copy < 0)
		return note_failure(cache, errno);

	bool is_saved =
		cache_append(cache, source, copy) &&
		(!stamp || (uwc_file_stamp_of(source, &now) && uwc_same_stamp(&now, stamp)));

	/* A link cannot replace a file, so that takes a second name. */
	if (is_saved && (has_name || !link_unnamed(copy, path))) {
		has_name = has_name || link_unnamed(copy, temporary);
		is_saved = (has_name && rename(temporary, path) == 0) || note_failure(cache, errno);
	}
	if (has_name && !is_saved)
		unlink(temporary);
	close(copy);
	return is_saved;
}

/* nftw() passes no context. */
static uint64_t kept_bytes;

static int add_size(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)path, (void)place;
	kept_bytes += type == FTW_F ? status->st_size : 0;
	return 0;
}

static int remove_path(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	remove(path);
	return 0;
}

static void remove_unless_in_use(const char *path)
{
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (folder < 0)
		return;
	if (flock(folder, LOCK_EX | LOCK_NB) == 0)
		nftw(path, remove_path, FOLDER_DEPTH, FTW_PHYS | FTW_DEPTH);
	close(folder);
}

static int is_date(const struct dirent *entry)
{
	return !entry->d_name[strspn(entry->d_name, "0123456789")];
}

void cache_close(struct saver_cache *cache)
{
	char path[PATH_MAX];
	struct dirent **dates;

	if (cache->recording_folder < 0 || !format_path(cache, path, "/" UWC_SAVED_FOLDERS))
		return;

	int count = scandir(path, &dates, is_date, versionsort);

	for (int i = count - 1; i >= 0; free(dates[i--])) {
		if (!format_path(cache, path, "/" UWC_SAVED_FOLDERS "/%s", dates[i]->d_name))
			continue;
		nftw(path, add_size, FOLDER_DEPTH, FTW_PHYS);
		if (count - i > MAX_KEPT_RECORDINGS || kept_bytes > MAX_KEPT_BYTES)
			remove_unless_in_use(path);
	}
	if (count >= 0)
		free(dates);
	close(cache->recording_folder);
}
