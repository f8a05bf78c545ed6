/* SPDX-License-Identifier: MIT */
/* Where perf maps and jitdumps are looked for. */
#include "find/jit.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"
#include "find/saved.h"
#include "find/search.h"

#define COMPARED_BYTES 256

struct jit_search {
	const struct unwcore_store_options *options;
	int fd;
	int cause; /* of the first file that is there, but of no use */
	bool needs_inode;
	uint64_t inode;
};

static void try_path(struct jit_search *search, const char *root, const char *path)
{
	char resolved[PATH_MAX];
	struct stat status;

	if (search->fd != UNWCORE_E_NOT_FOUND || !uwc_resolve_path(root, path, resolved) ||
	    stat(resolved, &status) != 0 || (search->needs_inode && status.st_ino != search->inode))
		return;

	bool is_empty = S_ISREG(status.st_mode) && status.st_size == 0;
	int fd = is_empty ? -1 : uwc_open_regular(resolved);
	int cause = is_empty ? ENODATA : errno;

	if (fd >= 0)
		search->fd = fd;
	else if (uwc_warn_if_exhausted(search->options, cause, resolved))
		search->fd = UNWCORE_E_NO_MEMORY;
	else if (search->cause == ENOENT)
		search->cause = cause;
}

static bool have_same_bytes(int left, int right, uint64_t offset, size_t size)
{
	uint8_t bytes[2][COMPARED_BYTES];

	return uwc_read_at(left, bytes[0], size, offset) == (int64_t)size &&
	       uwc_read_at(right, bytes[1], size, offset) == (int64_t)size &&
	       memcmp(bytes[0], bytes[1], size) == 0;
}

bool uwc_jit_file_continues(int fd, int copy)
{
	struct stat status;

	if (fstat(copy, &status) != 0)
		return false;

	size_t size = UWC_MIN(status.st_size, COMPARED_BYTES);

	return have_same_bytes(fd, copy, 0, size) &&
	       have_same_bytes(fd, copy, status.st_size - size, size);
}

/* The original has more than the copy if the process went on after the recording. */
static void try_saved(struct jit_search *search, const char *saved, bool is_jitdump)
{
	struct jit_search copy = { .options = search->options, UNWCORE_E_NOT_FOUND, ENOENT };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", saved, is_jitdump ? UWC_SAVED_DUMP : UWC_SAVED_MAP);
	try_path(&copy, NULL, path);
	snprintf(path, sizeof(path), "%s" UWC_SAVED_END, saved);

	bool keeps_original =
		copy.fd >= 0 ? search->fd >= 0 && uwc_jit_file_continues(search->fd, copy.fd)
			     : copy.fd == UNWCORE_E_NOT_FOUND && copy.cause == ENOENT &&
				       (is_jitdump || access(path, F_OK) != 0);
	int spare = keeps_original ? copy.fd : search->fd;

	if (spare >= 0)
		close(spare);
	if (!keeps_original)
		*search = copy;
}

static void ask_recorder(struct jit_search *search, const struct uwc_finder *finder, int32_t pid,
			 bool is_jitdump)
{
	int fd = finder->open_live_jit_file(pid, is_jitdump);
	struct stat status;

	if (fd < 0)
		return;
	if (fstat(fd, &status) == 0 && status.st_size) {
		search->fd = fd;
		return;
	}
	search->cause = ENODATA;
	close(fd);
}

static void try_pack(struct jit_search *search, struct uwc_finder *finder,
		     struct uwc_host_question question)
{
	const struct uwc_answer *answer = uwc_recall(finder, question);

	search->fd = uwc_answer_open(finder, answer);
	if (answer && !*answer->file && answer->number > 0 && answer->number <= INT16_MAX)
		search->cause = (int)answer->number;
}

int uwc_find_jit_file(struct uwc_finder *finder, const struct unwcore_module_id *id,
		      bool is_jitdump, int32_t live_pid, int *cause)
{
	const struct unwcore_store_options *options = finder->options;
	struct jit_search search = { options, UNWCORE_E_NOT_FOUND, ENOENT, .inode = id->inode };
	char path[PATH_MAX], root[UWC_PROCESS_PATH_SIZE];
	struct uwc_host_question question = { .topic = is_jitdump ? UWC_TOPIC_JITDUMP
								  : UWC_TOPIC_PERF_MAP,
					      .numbers = { id->pid, id->anchor_addr },
					      .path = path };

	if (finder->open_live_jit_file && id->pid) {
		ask_recorder(&search, finder, (int32_t)id->pid, is_jitdump);
		*cause = search.cause;
		return search.fd;
	}
	uwc_undeleted_path(is_jitdump ? id->jitdump_path : id->path, path);
	try_pack(&search, finder, question);
	if (live_pid)
		try_path(&search, uwc_process_path(live_pid, "root", root), path);
	search.needs_inode = live_pid && !is_jitdump;
	if (uwc_may_look_in_place(options))
		try_path(&search, options->sysroot, path);
	if (id->anchor)
		try_saved(&search, id->anchor, is_jitdump);
	if (options->recording_dir) {
		try_path(&search, options->recording_dir, path);
		try_path(&search, options->recording_dir, uwc_base_name(path));
	}
	*cause = search.cause;
	/* Without a pid, the map is only a candidate, and may be a stranger's. */
	if (id->pid && search.fd != UNWCORE_E_NO_MEMORY)
		uwc_tell(finder, question,
			 (struct uwc_finding){ .fd = search.fd >= 0 ? &search.fd : NULL,
					       .number = search.cause });
	return search.fd;
}

/* The PID of perf-PID.map, or 0 for any other name. */
static int32_t pid_in_name(const char *name)
{
	const char *digits = uwc_after_prefix(name, "perf-");
	char *end;
	long pid = digits ? strtol(digits, &end, 10) : 0;

	return pid > 0 && pid <= INT32_MAX && strcmp(end, ".map") == 0 ? (int32_t)pid : 0;
}

struct listing {
	bool (*visit)(const struct uwc_listed_map *map, void *context);
	void *context;
	struct stat previous_folder;
};

static int list_folder(struct listing *listing, const char *root, const char *folder,
		       bool is_beside_recording)
{
	char resolved[PATH_MAX], path[PATH_MAX];
	struct stat status;

	if (!uwc_resolve_path(root, folder, resolved) || stat(resolved, &status) != 0 ||
	    (status.st_ino == listing->previous_folder.st_ino &&
	     status.st_dev == listing->previous_folder.st_dev))
		return 1;
	listing->previous_folder = status;

	DIR *stream = opendir(resolved);
	bool goes_on = true;

	if (!stream)
		return uwc_is_exhaustion(errno) ? UNWCORE_E_NO_MEMORY : 1;
	for (const struct dirent *entry; goes_on && (entry = readdir(stream));) {
		int32_t pid = pid_in_name(entry->d_name);

		if (pid && uwc_join_path(path, folder, entry->d_name) &&
		    uwc_resolve_path(root, path, resolved) && stat(resolved, &status) == 0)
			goes_on = listing->visit(
				&(struct uwc_listed_map){ path, pid, is_beside_recording,
							  uwc_nanoseconds(status.st_mtim),
							  status.st_size },
				listing->context);
	}
	closedir(stream);
	return goes_on;
}

int uwc_list_perf_maps(struct uwc_finder *finder,
		       bool (*visit)(const struct uwc_listed_map *map, void *context),
		       void *context)
{
	const struct unwcore_store_options *options = finder->options;
	struct listing listing = { .visit = visit, .context = context };
	int result = uwc_may_look_in_place(options)
			     ? list_folder(&listing, options->sysroot, "/tmp", false)
			     : 1;

	return result > 0 && options->recording_dir
		       ? list_folder(&listing, NULL, options->recording_dir, true)
		       : result;
}
