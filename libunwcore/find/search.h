/* SPDX-License-Identifier: MIT */
/* One search: candidates are offered in order of trust, and the fullest that fits is kept. */
#pragma once

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "elf/build_id.h"
#include "find/find.h"
#include "find/paths.h"

#define UWC_SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct uwc_file_search {
	struct uwc_finder *finder;
	const struct unwcore_store_options *options;
	uint32_t role; /* enum unwcore_file_role */
	struct unwcore_module_id id;
	struct uwc_host_question question; /* that the search answers, for packs */
	bool may_use_host;
	int32_t live_pid;
	/* Unless NULL, is asked before a file is read, and may say why it refuses it. */
	bool (*admits)(struct uwc_file_search *search, int fd, const char *path);
	/* Unless NULL, judges in place of the build-id, as in struct uwc_split_request. */
	int (*verify)(void *context, struct uwc_elf *file);
	void *verify_context;
	bool has_crc; /* a file without a build-id fits if it has this checksum */
	uint32_t crc;
	bool is_unverifiable;	/* with no id and no checksum, no file fits */
	bool among_debug_files; /* meeting one in place of the binary is no problem to report */
	bool has_met_debug_file;
	bool has_fetch_failed;

	struct uwc_elf *best;
	unsigned best_rank;
	struct stat best_status; /* of a file not worth opening again */
	int error;		 /* why the first refused candidate was refused */
	char problem[UNWCORE_MAX_MESSAGE];
};

/* ---- live.c ---- */

/* The file that the live process has mapped from the path `plain`, which has been deleted. */
void uwc_search_deleted(struct uwc_file_search *search, const char *plain);

/* ---- archive.c ---- */

/* Takes over the archive's descriptor. */
void uwc_search_offer_entry(struct uwc_file_search *search, int fd, const char *archive,
			    const char *name);

/* ---- search.c ---- */

struct uwc_file_search uwc_search_begin(struct uwc_finder *finder, enum uwc_topic topic,
					const struct unwcore_module_id *id);
/* Hands over the best file, or returns why there is none. */
int uwc_search_end(struct uwc_file_search *search, struct uwc_elf **file);
/* Whether no other file could be better. */
bool uwc_search_is_settled(const struct uwc_file_search *search);
__attribute__((format(printf, 3, 4))) void uwc_search_refuse(struct uwc_file_search *search,
							     int error, const char *format, ...);

/* Takes over the file, or notes the `error` with which it failed to open. */
void uwc_search_offer(struct uwc_file_search *search, int error, struct uwc_elf *file,
		      const char *name);

/* ---- candidates.c ---- */

__attribute__((format(printf, 3, 4))) void
uwc_search_path(struct uwc_file_search *search, const char *root, const char *format, ...);
/* A path of the recorded machine: under the live process's root, and the sysroot or the host's. */
__attribute__((format(printf, 2, 3))) void uwc_search_target(struct uwc_file_search *search,
							     const char *format, ...);
/* `name`, relative to the folder of the file that was found at `path`, which may be NULL or "". */
void uwc_search_beside(struct uwc_file_search *search, const char *path, const char *name);
/* The files of the finder's pack, or else why it has none. Returns whether one fits. */
bool uwc_search_pack(struct uwc_file_search *search);
/* The caller's callback. Returns whether it has ended the search, with a file or with "later". */
bool uwc_search_caller(struct uwc_file_search *search);
void uwc_search_servers(struct uwc_file_search *search);

/* ---- debug.c ---- */

/* The places that gdb knows for a debug file of this name, and the caller's folders. */
void uwc_search_debug_name(struct uwc_file_search *search, const char *path,
			   const char *binary_path, const char *name);

/* ---- split.c ---- */

/* Changes *mark by the split DWARF that this copy of a binary has. False if out of memory. */
bool uwc_add_split_mark(struct uwc_finder *finder, const struct unwcore_module_id *id,
			const struct uwc_elf *binary, const char *binary_path,
			const struct uwc_elf *debug, uint64_t *mark);

/* ---- trees.c ---- */

/*
 * The folders that may be perf's build-id cache, in order of trust. `index` counts from 0; false
 * after the last.
 */
bool uwc_build_id_cache(const struct unwcore_store_options *options, size_t index,
			struct uwc_tree *cache);
/* Every folder that files things by build-id. `path` is the recorded one, or "". */
void uwc_search_by_id(struct uwc_file_search *search, const char *path);

/* ---- vdso.c ---- */

void uwc_search_vdso(struct uwc_file_search *search);
