/* SPDX-License-Identifier: MIT */
/*
 * What `unwcore record` has saved of the files that have no build-id. They are in a folder of the
 * build-id cache that is named after the date in the recording's CLOCK_DATA, in nanoseconds:
 *
 *     unwcore-1/DATE/HASH-INODE-GENERATION.elf   a binary; HASH is of its path
 *     unwcore-1/DATE/PID/TIME.map                a process's perf map
 *     unwcore-1/DATE/PID/TIME.dump               its jitdump
 *     unwcore-1/DATE/PID/TIME.ended              empty: it has exited, and writes no more files
 *
 * PID is the recorded one. TIME is about that of the process's first JIT code, by the clock of the
 * samples, and tells apart the processes that had this pid. The 1 is the version of the layout.
 */
#pragma once

#include <inttypes.h>

#include "find/find.h"

#define UWC_SAVED_FOLDERS "unwcore-1"
#define UWC_SAVED_FOLDER_FORMAT UWC_SAVED_FOLDERS "/%" PRId64
#define UWC_SAVED_PROCESS_FORMAT "%" PRId32 "/%" PRIu64
#define UWC_SAVED_MAP ".map"
#define UWC_SAVED_DUMP ".dump"
#define UWC_SAVED_END ".ended"
#define UWC_SAVED_NAME_SIZE 64

/* Writes and returns the name of a binary in its recording's folder. */
const char *uwc_saved_binary_name(const struct unwcore_module_id *id,
				  char name[UWC_SAVED_NAME_SIZE]);

/* Each of these writes a path, and returns whether anything was saved there. `date` may be 0. */

bool uwc_find_saved_binary(const struct uwc_finder *finder, int64_t date,
			   const struct unwcore_module_id *id, char path[PATH_MAX]);
/* DATE/PID/TIME without an ending, with the TIME that is nearest. It is 1, 0 or an error. */
int uwc_find_saved_process(const struct uwc_finder *finder, int64_t date, int32_t pid,
			   uint64_t time, char path[PATH_MAX]);
