/* SPDX-License-Identifier: MIT */
/* Opens a store and a recording as the options ask. Failures end the program. */
#pragma once

#include <sys/stat.h>

#include "cli/options.h"
#include "unwcore.h"

/* Fails unless the path, if there is one, exists and is a directory or not, as stated. */
void check_path(const char *option, const char *path, bool is_directory);
/* The build-id cache, or NULL if there is none. The result may be in `path`. */
const char *buildid_dir_of(const struct options *options, struct uwc_text *path);
/*
 * Each recording is a path or "-". If there is just one, the store looks for files in its folder;
 * several need open_scope(). The options must outlive the store.
 */
unwcore_store *open_store(const struct options *options, const char *const *recordings,
			  size_t count);
/* A scope that looks for files in the recording's folder, or in its pack. */
unwcore_store *open_scope(const struct options *options, unwcore_store *store,
			  const char *recording);
/* Whether it is a folder that `unwcore pack` has made. That is always read in a scope. */
bool is_pack(const char *recording);
/* What the reader opens: the recording itself, or for a pack a path that it makes in `text`. */
const char *recording_path(const char *recording, struct uwc_text *text);
/* Call it before reading a recording from standard input. */
void prepare_stdin(void);
/* `flags` are more of enum unwcore_reader_flags. */
unwcore_reader *open_reader(const struct options *options, unwcore_store *store,
			    const char *recording, uint32_t flags);
/*
 * The exit status for the last result of unwcore_reader_next(). Says where a damaged recording
 * stopped, and does not return from any other error.
 */
enum status reader_status(const unwcore_reader *reader, const char *recording, int result);
/* As stat(), but "-" is standard input. Safe in a signal handler. */
int stat_recording(const char *recording, struct stat *status);
/* How messages name a recording. */
const char *recording_name(const char *recording);
/* As must(), for work on samples that the reader has checked: damage shows that they changed. */
int must_decode(int result);
