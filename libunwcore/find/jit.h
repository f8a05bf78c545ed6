/* SPDX-License-Identifier: MIT */
/* The search for perf maps and jitdumps. */
#pragma once

#include "find/find.h"

#define UWC_PERF_MAP_FORMAT "/tmp/perf-%d.map"

/*
 * A JIT module's jitdump or perf map. Returns a descriptor, UNWCORE_E_NO_MEMORY, or
 * UNWCORE_E_NOT_FOUND with an errno in *cause: ENOENT, ENODATA for an empty file, EINVAL for one
 * that is not regular, or why it cannot be opened.
 *
 * Each container has its own /tmp/perf-1.map. So with a `live_pid`, a map outside that process's
 * root is taken only if it has the module's inode. The module's `anchor`, if it has one, is where
 * the recorder has saved the process's files (find/saved.h).
 */
int uwc_find_jit_file(struct uwc_finder *finder, const struct unwcore_module_id *id,
		      bool is_jitdump, int32_t live_pid, int *cause);

struct uwc_listed_map {
	const char *path; /* as uwc_find_jit_file() takes it */
	int32_t pid;	  /* in its name */
	bool is_beside_recording;
	int64_t modified;
	uint64_t size;
};

/*
 * Visits the perf maps beside the recording and in /tmp, under any sysroot, until `visit` returns
 * false. Returns 1 if it never did, 0 if it did, or UNWCORE_E_NO_MEMORY.
 */
int uwc_list_perf_maps(struct uwc_finder *finder,
		       bool (*visit)(const struct uwc_listed_map *map, void *context),
		       void *context);

/* Whether a file starts with all of a copy, as far as the copy's two ends tell. */
bool uwc_jit_file_continues(int fd, int copy);

/* The number that a running process has in its own pid namespace, or 0 if that is not known. */
int32_t uwc_process_inner_pid(int32_t pid);
