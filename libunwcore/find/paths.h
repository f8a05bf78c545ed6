/* SPDX-License-Identifier: MIT */
/*
 * Recorded paths, on this machine or under a root that stands for another. A NULL root is this
 * machine's; links and ".." cannot leave any other.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "unwcore.h"

/* A folder to search: a machine's root, a cache, or one that holds the files themselves. */
struct uwc_tree {
	const char *root;
	const char *top; /* under that root */
};

/* Joins a root and a path into a name without links. Returns false with errno set. */
bool uwc_resolve_path(const char *root, const char *path, char resolved[PATH_MAX]);
/* A descriptor for a regular file; or UNWCORE_E_NOT_FOUND, or UNWCORE_E_NO_MEMORY. */
int uwc_open_under(const struct unwcore_store_options *options, const char *root, const char *path);
/* Whether a root is "/". */
bool uwc_is_host_root(const char *root);
/* Whether an errno only says that there is no such file. */
bool uwc_is_absence(int error);
/* Copies a recorded path without its " (deleted)". Returns whether it had one. */
bool uwc_undeleted_path(const char *path, char plain[PATH_MAX]);

#define UWC_PROCESS_PATH_SIZE 32
/* Writes and returns /proc/PID/NAME. */
const char *uwc_process_path(int32_t pid, const char *name, char path[UWC_PROCESS_PATH_SIZE]);

/* Whether a file may be sought at its recorded path: under the sysroot, or else on this machine. */
static inline bool uwc_may_look_in_place(const struct unwcore_store_options *options)
{
	return options->sysroot || !(options->flags & UNWCORE_STORE_NO_HOST_FILES);
}
