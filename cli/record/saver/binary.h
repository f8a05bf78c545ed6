/* SPDX-License-Identifier: MIT */
/* One ELF file of a recording: what identifies it, and its copy in the build-id cache. */
#pragma once

#include "cli/record/saver/cache.h"

/* Compared as bytes, so it has no padding. */
struct binary_key {
	uint64_t path_hash, inode, generation; /* of a file without a build-id */
	uint32_t role;			       /* enum unwcore_file_role */
	uint32_t id_size;
	uint8_t id[UNWCORE_MAX_BUILD_ID];
};

struct recorded_binary {
	struct binary_key key;
	struct uwc_file_stamp stamp;
	bool is_contained; /* it is from another root */
	const char *path;  /* as recorded */
};

struct binary_key binary_key_of(const struct unwcore_module_id *id, uint32_t role);
/* The result points into `binary`. */
struct unwcore_module_id binary_id_of(const struct recorded_binary *binary);

/* As for the cache's own calls, these two return false after noting why. */

bool binary_path_of_copy(struct saver_cache *cache, const struct recorded_binary *binary,
			 char path[PATH_MAX]);
/* Copies the open file, unless the cache has a good copy. It also fails if the file has changed. */
bool binary_save(struct saver_cache *cache, const struct recorded_binary *binary, int fd);
