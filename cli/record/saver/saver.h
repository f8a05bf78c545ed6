/* SPDX-License-Identifier: MIT */
/*
 * Saves the files that a recording's replay needs while they still exist: binaries and their debug
 * files, the vdso, the kernel's symbols, perf maps and jitdumps. Files are opened at once, and
 * copied by the saver's own threads.
 */
#pragma once

#include "cli/options.h"
#include "cli/record/saver/mapped_file.h"

/* A process has at most one saver. */
struct saver *saver_start(const struct options *options, bool has_kernel_frames);
/* In nanoseconds since 1970. It must be the date of the recording's CLOCK_DATA. */
int64_t saver_start_date(const struct saver *saver);

/* These three are quick. One thread at a time may call them, before it passes the record on. */

/* Fills in the build-id, if the kernel gave none and the file has one. */
void saver_note_mapping(struct saver *saver, struct mapped_file *mapping);
/* Of a new process. */
void saver_note_fork(struct saver *saver, int32_t pid, int32_t parent);
/* Of a process's main thread. */
void saver_note_exit(struct saver *saver, int32_t pid);

/* Lets the live replay's store use what the saver holds. */
void saver_configure_store(struct saver *saver, struct unwcore_store_options *wanted);
/* The same for JIT files, once the store has been made. */
void saver_serve_store(struct saver *saver, unwcore_store *store);
/* Waits for the copies, warns if they have failed, and frees. The store must be idle by now. */
void saver_finish(struct saver *saver);
