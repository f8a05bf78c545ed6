/* SPDX-License-Identifier: MIT */
/* The files whose fetch has recently failed. The caller provides the locking. */
#pragma once

#include "base/map.h"
#include "find/debuginfod/remote_file.h"

/* Beyond so many, the oldest is forgotten. */
#define UWC_MAX_MISSES 8192

struct uwc_remote_miss {
	int64_t expires_ms; /* by uwc_now_ms(); the entry stays after that */
	int error;	    /* UNWCORE_E_NOT_FOUND or UNWCORE_E_IO */
	struct uwc_remote_file file;
};

/* A zeroed table is empty. */
struct uwc_misses {
	struct uwc_remote_miss *ring;
	size_t next; /* the place in the ring for the next new entry */
	struct uwc_map by_file;
};

const struct uwc_remote_miss *uwc_misses_find(const struct uwc_misses *misses,
					      const struct uwc_remote_file *file);
/* Adds or replaces the file's entry. Out of memory it does not, which only costs a request. */
void uwc_misses_put(struct uwc_misses *misses, const struct uwc_remote_miss *miss);
void uwc_misses_clear(struct uwc_misses *misses);
