/* SPDX-License-Identifier: MIT */
/* The search for a module's files. Any number of threads may search at once. */
#pragma once

#include <limits.h>

#include "base/range.h"
#include "elf/file.h"
#include "find/answers.h"
#include "find/debuginfod.h"

/* Separates an archive's path from that of a library in it, as simpleperf writes them. */
#define UWC_ENTRY_MARK "!/"

/* What the searches of one store or scope share. */
struct uwc_finder {
	const struct unwcore_store_options *options;
	/* For warnings about open files, which may outlast the scope that found them. */
	const struct unwcore_store_options *lasting_log;
	struct uwc_debuginfod *debuginfod;
	uint64_t scope_number; /* 0 for a store */
	/*
	 * In a recorder's own replay, this replaces the search for the jitdump or the perf map of a
	 * recorded pid. It returns a descriptor or -1.
	 */
	int (*open_live_jit_file)(int32_t pid, bool is_jitdump);
	/* Either may be NULL. See find/answers.h. */
	struct uwc_pack *pack;
	const struct uwc_observer *observer;
};

/* Why a search found nothing. */
struct uwc_miss {
	char problem[UNWCORE_MAX_MESSAGE];
	bool has_fetch_failed; /* so a server may have the file after all */
};

/* What a search needs of the referring file, which may then be closed while it runs. */
struct uwc_debug_query {
	struct unwcore_module_id id; /* of the file that is sought */
	uint8_t build_id[UNWCORE_MAX_BUILD_ID];
	int32_t live_pid;
	char referrer_path[PATH_MAX]; /* or "" */
	bool has_dwarf;		      /* the referrer has its own */
	char link[PATH_MAX];	      /* the name that it gives, or "" */
	bool has_crc;
	uint32_t crc;
};

/* Each `live_pid` is 0, or a process of this machine that has the file mapped and still runs. */

/*
 * The binary of a FILE or VDSO module, from the caller's callback or the built-in search. Returns
 * 0, or an enum unwcore_error that `miss` explains.
 */
int uwc_find_binary(struct uwc_finder *finder, const struct unwcore_module_id *id, int32_t live_pid,
		    struct uwc_elf **file, struct uwc_miss *miss);

/* The query for a module's separate debug file. `binary` and its path may be NULL. */
void uwc_query_debug_file(struct uwc_debug_query *query, const struct unwcore_module_id *id,
			  const struct uwc_elf *binary, const char *binary_path);
int uwc_find_debug(struct uwc_finder *finder, const struct uwc_debug_query *query,
		   struct uwc_elf **file, struct uwc_miss *miss);
/*
 * A number that tells apart copies of a binary that have other debug information beside them: the
 * size of the debug file on disk, or 0, with more if the DWARF refers to other files by their
 * paths. No server or callback is asked. False if out of memory.
 */
bool uwc_find_debug_size(struct uwc_finder *finder, const struct unwcore_module_id *id,
			 const struct uwc_elf *binary, const char *binary_path, uint64_t *size);
/* The query for the dwz file that the .gnu_debugaltlink of `debug` names. */
void uwc_query_dwz_file(struct uwc_debug_query *query, const struct uwc_elf *debug,
			const char *debug_path);
int uwc_find_dwz(struct uwc_finder *finder, const struct uwc_debug_query *query,
		 struct uwc_elf **file, struct uwc_miss *miss);

/* Files of split DWARF have no build-id, so the caller judges each candidate. */
struct uwc_split_request {
	const struct unwcore_module_id *id;
	const struct uwc_elf *binary; /* NULL if it is missing */
	const char *binary_path;      /* at which this module found it, or NULL */
	const struct uwc_elf *debug;  /* the file with the skeletons, which may be the binary */
	/* Returns 0 to take the file and end the search, or else an enum unwcore_error. */
	int (*verify)(void *context, struct uwc_elf *file);
	void *context;
};

/*
 * A binary's package (.dwp), and the .dwo file that a skeleton names. Each returns 0, or an enum
 * unwcore_error that `problem` (UNWCORE_MAX_MESSAGE bytes) explains. To have no package is no
 * problem.
 */
int uwc_find_package(struct uwc_finder *finder, const struct uwc_split_request *request,
		     struct uwc_elf **file, char *problem);
int uwc_find_dwo(struct uwc_finder *finder, const struct uwc_split_request *request,
		 const char *compile_dir, const char *name, struct uwc_elf **file, char *problem);

struct uwc_recorded_kernel {
	const char *machine; /* these two are "" if not known */
	const char *release;
	const uint8_t *build_id;
	uint32_t build_id_size;
	bool may_be_ours; /* so that this process's own vdso will do */
};

/*
 * A cached vdso for a recording that gives no id for it, if only one can be meant. Returns 1 with
 * its path, of at most PATH_MAX bytes; 0; or UNWCORE_E_NO_MEMORY.
 */
int uwc_find_cached_vdso(struct uwc_finder *finder, const struct uwc_recorded_kernel *kernel,
			 char *path);

/* How a file compares with the inode and the date in a module's identity. */
enum uwc_likeness {
	UWC_FILE_UNKNOWN,     /* the identity has no inode */
	UWC_FILE_OTHER,	      /* it was rebuilt or replaced */
	UWC_FILE_MAYBE_COPY,  /* another inode, but older than `recording_end` */
	UWC_FILE_SAME_NUMBER, /* but a new file may have been given that number */
	UWC_FILE_SAME	      /* also by its generation, but it may have been overwritten */
};

enum uwc_likeness uwc_compare_file(const struct unwcore_module_id *id, int fd);

static inline bool uwc_file_is_same(enum uwc_likeness likeness)
{
	return likeness == UWC_FILE_SAME || likeness == UWC_FILE_SAME_NUMBER;
}

/* Whether a process runs in another mount namespace, or under another root, than this one. */
bool uwc_process_has_other_root(int32_t pid);
/* Whether a process has the file `path` mapped in this range, which tells it from a later one. */
bool uwc_process_has_mapped(int32_t pid, struct uwc_range range, const char *path);
/* Whether a process has mapped the file that is at `path` now, and not one deleted from there. */
bool uwc_process_maps_path(int32_t pid, const char *path);

/* These return a descriptor, UNWCORE_E_NOT_FOUND or UNWCORE_E_NO_MEMORY. */

/* The file at a recorded path: as the process sees it, or else under any sysroot. */
int uwc_find_in_place(struct uwc_finder *finder, int32_t live_pid, const char *path);
/* A mapped file of any build, to tell its format: in place, or a copy in a caller's folder. */
int uwc_find_mapped(struct uwc_finder *finder, int32_t live_pid, const char *path);
/* A kallsyms that belongs to this KERNEL module's build. */
int uwc_find_kallsyms(struct uwc_finder *finder, const struct unwcore_module_id *id);
