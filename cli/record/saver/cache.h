/* SPDX-License-Identifier: MIT */
/* Writing to perf's build-id cache. Any number of threads and recorders may do so at once. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "cli/errors.h"
#include "elf/file.h"

struct saver_cache {
	char dir[PATH_MAX]; /* "" if there is none */
	int64_t start_date;
	atomic_int error;	     /* the errno of the first write that failed, or 0 */
	atomic_int recording_folder; /* locked, to show that it is in use; or -1 */
};

/* What is filed under a build-id. */
struct cache_entry {
	const uint8_t *id;
	size_t id_size;
	const char *path; /* as recorded */
	const char *name; /* "elf", "debug", "vdso" or "kallsyms" */
};

/* `dir` may be NULL. */
void cache_init(struct saver_cache *cache, const char *dir);
/* Removes the folders of the oldest recordings, if this one has made them too many or too large. */
void cache_close(struct saver_cache *cache);

/* Calls that return false have noted the cause in `error`. */

/* Writes where the entry is, if it exists. */
bool cache_find_entry(struct saver_cache *cache, const struct cache_entry *entry,
		      char path[PATH_MAX]);
/* Makes the folder, and the link, that the path of cache_find_entry() leads through. */
bool cache_make_entry(struct saver_cache *cache, const struct cache_entry *entry);
/* Makes only the folder PATH/ID, and writes the path of the entry in that. */
bool cache_make_unlinked_entry(struct saver_cache *cache, const struct cache_entry *entry,
			       char path[PATH_MAX]);
/* Writes the path of a file of this recording alone, and makes its folders. */
bool cache_make_own_path(struct saver_cache *cache, const char *name, char path[PATH_MAX]);
/*
 * Copies a file, for the owner alone to read. The path never shows a part of the copy. With a
 * `stamp`, a source that has changed is not saved, which is no error of the cache.
 */
bool cache_copy(struct saver_cache *cache, int source, const struct uwc_file_stamp *stamp,
		const char *path);
/* Adds to a copy what its source has gained. */
bool cache_append(struct saver_cache *cache, int source, int copy);
