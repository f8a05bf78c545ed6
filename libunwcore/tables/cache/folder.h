/* SPDX-License-Identifier: MIT */
/*
 * The files of a cache folder. No lock guards them: an entry appears whole, by a rename, and may
 * vanish at any time. Calls return 0 or an enum unwcore_error, with errno set for UNWCORE_E_IO.
 */
#pragma once

#include <limits.h>

#include "base/capped_folder.h"
#include "tables/cache/index_file.h"

bool uwc_cache_path(const char *dir, const struct uwc_cache_key *key, char path[PATH_MAX]);
/* Lists, by name, the files that may be for the key's id; or, with NULL, all of ours. */
int uwc_cache_scan(const char *dir, const struct uwc_cache_key *key,
		   struct uwc_cache_listing *listing);
/* Whether there are entries to read: in the cache folder, or in a pack. */
bool uwc_cache_is_readable(const struct uwc_finder *finder);
/* Lists the files of both that may be for the key's id. */
int uwc_cache_scan_readable(const struct uwc_finder *finder, const struct uwc_cache_key *key,
			    struct uwc_cache_listing *listing);
/* Tells the finder's observer that the entry at this path is in use. */
void uwc_cache_tell_used(const struct uwc_finder *finder, const char *path);

/* Also checks that the entry is filed under its own name. Free decoded->bytes in any case. */
int uwc_cache_load(const char *path, struct uwc_cache_entry *decoded);
/* The same for a name index, of which it reads the header. Close the file in any case. */
int uwc_cache_open_index(const char *path, struct uwc_account *account,
			 struct uwc_index_file *file);
void uwc_cache_touch(const char *path);
/* Saves what was made from a binary's files, unless they have changed, and keeps to the cap. */
int uwc_cache_store(const struct uwc_binary *binary, const char *path, const uint8_t *bytes,
		    size_t size);
/*
 * Removes what killed writers left, and the least recently used entries down to `max_bytes`.
 * Returns how many files it removed.
 */
int uwc_cache_trim(const char *dir, uint64_t max_bytes);
