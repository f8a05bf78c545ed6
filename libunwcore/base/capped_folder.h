/* SPDX-License-Identifier: MIT */
/*
 * A cache on disk with a cap on its size, which threads and processes share without a lock. An
 * entry is written under a temporary name and then renamed. Calls return 0 or an enum
 * unwcore_error, with errno set for UNWCORE_E_IO.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/array.h"

/* Follows an entry's name in the name of its temporary file. */
#define UWC_TEMPORARY_MARK ".tmp"

struct uwc_cache_file {
	uint64_t last_used_ns; /* first, for sorting */
	uint64_t size;
	const char *path;
	bool is_index; /* a name index, in the rule cache */
	bool is_temporary;
};

/* A zeroed listing is empty. */
struct uwc_cache_listing {
	UWC_ARRAY(struct uwc_cache_file) files;
	struct uwc_arena names;
};

struct uwc_capped_folder {
	const char *dir;
	uint64_t max_bytes;
	/* Lists the entries and their temporary files. No other file is ever removed. */
	int (*list)(const char *dir, struct uwc_cache_listing *listing);
};

void uwc_cache_listing_clear(struct uwc_cache_listing *listing);
/* Makes the folders of an entry's path, and checks that they can be written to. */
int uwc_cache_make_folders(const char *path);
/*
 * Creates the file that is to be renamed to `path`. Its lock shows that the writer lives. Returns a
 * descriptor, or -1 with errno set.
 */
int uwc_create_temporary(const char *path, char temporary[PATH_MAX]);
/* RLIMIT_FSIZE. Writing past it would raise a signal in the caller's process. */
uint64_t uwc_file_size_limit(void);
/*
 * Removes what killed writers left, and the least recently used entries down to the cap. Returns
 * how many files it removed.
 */
int uwc_folder_trim(struct uwc_capped_folder folder);
/*
 * Does that after an entry was written, in amortised constant time. The two counters start at zero,
 * and say how much more may be written before the folder has to be measured again.
 */
void uwc_folder_keep_within_cap(struct uwc_capped_folder folder, atomic_int_fast64_t *spare_bytes,
				atomic_int_fast64_t *spare_writes, int64_t written);
