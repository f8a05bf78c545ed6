/* SPDX-License-Identifier: MIT */
/* Weighing inodes and dates. What proves a file wrong goes to the search, and the rest is a doubt.
 */
#include "input/process/evidence.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
/* Before version 1.2.5, musl has neither statx() nor its types. */
#ifndef STATX_BTIME
#include <linux/stat.h>
#endif

#include "base/io.h"
#include "find/saved.h"
#include "store/store.h"

/* perf's clock starts a little apart from CLOCK_MONOTONIC, and drifts by up to 50 in a million. */
#define CLOCK_SLACK (UWC_SECOND / 4)
#define DRIFT_DIVISOR 20000

#define DOUBT(reason)                                                                              \
	reason ", and no build-id was recorded, so it may be another build (if it is the same, "   \
	       "set the sysroot to /)"

static int64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return uwc_nanoseconds(now);
}

int64_t uwc_sample_date(const struct uwc_provenance *provenance)
{
	uint64_t time = provenance->sample_time;
	int64_t uptime = read_clock(CLOCK_MONOTONIC);
	int64_t boot = read_clock(CLOCK_REALTIME) - uptime;

	if (time < UWC_SECOND)
		return 0;
	if (provenance->wall_clock_offset)
		return (int64_t)((time + (uint64_t)provenance->wall_clock_offset) & INT64_MAX);
	return time > (uint64_t)uptime + 60 * UWC_SECOND ? boot : boot + (int64_t)time;
}

static int64_t date_of(struct statx_timestamp time)
{
	return uwc_nanoseconds((struct timespec){ time.tv_sec, time.tv_nsec });
}

static bool has_changed_since_sample(const struct uwc_provenance *provenance, int fd,
				     bool is_same_inode)
{
	int64_t date = uwc_sample_date(provenance);
	int64_t slack = CLOCK_SLACK;
	struct statx status;

	if (!date || syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
			     &status) != 0)
		return false;
	/* The inode that was mapped is older than the sample, so this shows the date to be wrong.
	 */
	if (is_same_inode && status.stx_mask & STATX_BTIME &&
	    date_of(status.stx_btime) - slack > date)
		return false;
	if (!is_same_inode && !provenance->wall_clock_offset)
		slack += (int64_t)(provenance->sample_time / DRIFT_DIVISOR);
	/* `cp -p` sets the mtime back; but the ctime also changes when perf links to a file. */
	return date_of(status.stx_nlink > 1 ? status.stx_mtime : status.stx_ctime) - slack > date;
}

static bool was_here_for_sample(const struct uwc_provenance *provenance, int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 &&
	       uwc_nanoseconds(status.st_ctim) < uwc_sample_date(provenance);
}

/* There, stat() and the kernel's records can give one file different inodes. */
static bool is_on_overlay(int fd)
{
	struct statfs status;

	return fstatfs(fd, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Returns the reason to doubt the file, or NULL. May change what the search will refuse. */
static const char *weigh(const struct uwc_provenance *provenance, int fd,
			 struct unwcore_module_id *id)
{
	enum uwc_likeness likeness = uwc_compare_file(id, fd);

	if (likeness == UWC_FILE_MAYBE_COPY && !is_on_overlay(fd)) {
		/*
		 * A file that was here at the time is no copy made since: the process saw another
		 * at this path, as in a container. Without a date, the search refuses it.
		 */
		if (provenance->same_kernel && was_here_for_sample(provenance, fd))
			id->recording_end = 0;
		return DOUBT("it is not the inode that was mapped");
	}
	if (has_changed_since_sample(provenance, fd, likeness == UWC_FILE_SAME))
		return DOUBT("it has changed since the samples were taken");
	return NULL;
}

/* The file at the key's path, or the archive that holds it. */
static int open_in_place(struct uwc_dsos *dsos, const struct uwc_dso_key *key, int32_t live_pid)
{
	const char *text = key->path->text, *mark = strstr(text, UWC_ENTRY_MARK);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*s", mark ? (int)(mark - text) : PATH_MAX - 1, text);
	return uwc_find_in_place(&dsos->store->finder, live_pid, path);
}

/* The anchor keeps the module apart from those that have other files. */
static int module_with_file(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
			    struct unwcore_module_id *id, const char *path, unwcore_module **module)
{
	struct unwcore_file file = { .size = sizeof(file), .path = path };

	id->anchor = path;

	int error = uwc_store_get_module(dsos->store, id, key->path->symbols, module);

	id->anchor = NULL;
	if (error)
		return error;
	/* If the file has just gone, the module is merely missing. */
	error = unwcore_module_supply(*module, UNWCORE_ROLE_BINARY, &file);
	return error == UNWCORE_E_NO_MEMORY ? error : 0;
}

int uwc_module_of_unknown_file(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
			       int32_t live_pid, struct unwcore_module_id *id,
			       unwcore_module **module)
{
	const struct uwc_provenance *provenance = &dsos->provenance;
	/* A sysroot is the user's word for its files, and a pack's have been weighed. */
	bool is_vouched_for = uwc_store_options(dsos->store)->sysroot || dsos->store->finder.pack;
	const char *doubt = NULL;
	int fd = UNWCORE_E_NOT_FOUND;
	struct unwcore_module_id mapped = { .path = id->path,
					    .inode = key->inode,
					    .inode_generation = key->inode_generation };
	char saved[PATH_MAX];

	if (uwc_find_saved_binary(&dsos->store->finder, provenance->clock_date, &mapped, saved)) {
		/* A pack has one copy of two files that are equal. */
		id->inode = key->inode;
		id->inode_generation = key->inode_generation;
		return module_with_file(dsos, key, id, saved, module);
	}
	if (!provenance->other_host) {
		id->inode = key->inode;
		id->inode_generation = key->inode_generation;
		id->recording_end = key->path->is_ambiguous ? 0 : provenance->recording_end;
	}
	if (!is_vouched_for && provenance->other_host)
		doubt = DOUBT("the recording is from another machine");
	else if (!is_vouched_for)
		fd = open_in_place(dsos, key, live_pid);
	if (fd == UNWCORE_E_NO_MEMORY)
		return fd;
	if (fd >= 0) {
		doubt = weigh(provenance, fd, id);
		close(fd);
	}

	int error = uwc_store_get_module(dsos->store, id, key->path->symbols, module);

	if (!error)
		uwc_module_doubt(*module, doubt);
	return error;
}

int uwc_module_of_unknown_vdso(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
			       struct unwcore_module_id *id, unwcore_module **module)
{
	const struct uwc_provenance *provenance = &dsos->provenance;
	const struct uwc_string *kernel_path =
		uwc_dsos_intern(dsos, UWC_KERNEL_PATH, strlen(UWC_KERNEL_PATH));

	if (!kernel_path)
		return UNWCORE_E_NO_MEMORY;

	const struct uwc_recorded_id *kernel_id =
		provenance->kernel_id.size ? &provenance->kernel_id : &kernel_path->build_id;
	struct uwc_host_question is_ours = { .topic = UWC_TOPIC_OWN_VDSO,
					     .numbers = { key->is_32_bit_vdso } };
	bool has_our_word_size = key->is_32_bit_vdso == (sizeof(void *) == sizeof(uint32_t));
	struct uwc_recorded_kernel kernel = {
		.machine = provenance->machine ? provenance->machine : "",
		.release = provenance->release ? provenance->release : "",
		.build_id = kernel_id->bytes,
		.build_id_size = kernel_id->size,
		.may_be_ours = uwc_recall_or(&dsos->store->finder, is_ours,
					     !provenance->other_kernel && has_our_word_size),
	};
	char path[PATH_MAX];
	int is_cached = uwc_find_cached_vdso(&dsos->store->finder, &kernel, path);

	if (is_cached < 0)
		return is_cached;
	/* A plain [vdso] is taken to be this process's. */
	if (is_cached)
		return module_with_file(dsos, key, id, path, module);
	if (!kernel.may_be_ours)
		id->kind = UNWCORE_MODULE_SPECIAL;
	return uwc_store_get_module(dsos->store, id, key->path->symbols, module);
}

/* Returns the file's inode if it has the build-id or lacks it, as `wanted` says; or else 0. */
static uint64_t inode_if_has_id(int fd, const struct uwc_recorded_id *id, bool wanted)
{
	struct uwc_elf *file;

	if (fd < 0 || uwc_elf_from_fd(fd, NULL, &file) != 0)
		return 0;

	uint64_t inode =
		uwc_elf_has_id(file, id->bytes, id->size) == wanted ? file->stamp.inode : 0;

	uwc_elf_close(file);
	return inode;
}

static uint64_t inode_in_live_process(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
				      const struct uwc_recorded_id *noted, int32_t live_pid)
{
	uint64_t inode = inode_if_has_id(open_in_place(dsos, key, live_pid), noted, false);

	if (!inode || key->inode)
		return (uint32_t)inode == (uint32_t)key->inode ? inode : 0;
	/* A mapping with a build-id has no inode to go by. */
	if (inode_if_has_id(open_in_place(dsos, key, 0), noted, true) &&
	    uwc_process_maps_path(live_pid, key->path->text))
		return inode;
	return 0;
}

uint64_t uwc_inode_of_mistaken_file(struct uwc_dsos *dsos, const struct uwc_dso_key *key,
				    const struct uwc_recorded_id *noted, int32_t live_pid)
{
	const struct uwc_finder *finder = &dsos->store->finder;
	struct uwc_host_question question = { .topic = UWC_TOPIC_MISTAKEN_ID,
					      .build_id = noted->bytes,
					      .build_id_size = noted->size,
					      .numbers = { key->inode, key->inode_generation },
					      .path = key->path->text };
	uint64_t inode = live_pid ? inode_in_live_process(dsos, key, noted, live_pid) : 0;

	return inode || uwc_recall(finder, question)
		       ? uwc_recall_or(finder, question, (int64_t)inode)
		       : 0;
}
