/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/jit.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"
#include "base/path.h"
#include "base/strings.h"
#include "cli/clock.h"
#include "cli/record/saver/descriptors.h"
#include "find/jit.h"
#include "find/paths.h"
#include "find/saved.h"

/* The dates of files and the start times of processes are only as fine as the kernel's tick. */
#define DATE_SLACK (NANOSECONDS / 50)
#define START_TIME_FIELD 22 /* of /proc/PID/stat */

enum jit_file_kind {
	JIT_PERF_MAP,
	JIT_DUMP,
	JIT_FILE_KINDS
};

struct jit_original {
	char *path; /* under the process's root; NULL if no jitdump was mapped */
	int fd;	    /* or -1 if it has not been seen, or could not be held */
	bool is_saved;
	struct uwc_file_stamp saved; /* the file as it was then; only for the thread that saves */
};

struct jit_process {
	int32_t pid;
	uint64_t time;	    /* names its copies */
	int64_t start_date; /* an older perf map is another process's */
	struct process_root *root;
	struct jit_original files[JIT_FILE_KINDS];
	uint64_t mapping_count;
	bool knows_inner_pid;
	bool has_exited; /* its main thread has */
	/* Since then all has been copied. Its files' paths may now be taken by its successor. */
	bool is_settled;
	bool is_retired; /* it has gone, and is no longer watched */
};

struct jit_saver {
	struct saver_cache *cache;
	pthread_mutex_t lock;
	struct uwc_map by_pid; /* the latest process with each */
	UWC_ARRAY(struct jit_process *) watched;
};

struct jit_saver *jits_new(struct saver_cache *cache)
{
	struct jit_saver *jits = allocate(1, sizeof(*jits));

	jits->cache = cache;
	pthread_mutex_init(&jits->lock, NULL);
	return jits;
}

/* Returns 0 if the process has gone. */
static int64_t start_date_of(int32_t pid)
{
	char path[UWC_PROCESS_PATH_SIZE], line[1024] = "";
	int fd = open(uwc_process_path(pid, "stat", path), O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return 0;
	uwc_read_at(fd, line, sizeof(line) - 1, 0);
	close(fd);

	/* The second field is a name in brackets, and may have any bytes. */
	const char *field = strrchr(line, ')');

	for (unsigned i = 2; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME) +
			       strtoll(field, NULL, 10) * (NANOSECONDS / sysconf(_SC_CLK_TCK))
		     : 0;
}

static void set_path(struct jit_original *file, const char *path)
{
	free(file->path);
	file->path = strdup(path);
	must_allocate(file->path);
}

static void set_inner_pid(struct jit_process *process, int32_t inner)
{
	char path[sizeof(UWC_PERF_MAP_FORMAT) + 16];

	snprintf(path, sizeof(path), UWC_PERF_MAP_FORMAT, (int)(inner ? inner : process->pid));
	set_path(&process->files[JIT_PERF_MAP], path);
	process->knows_inner_pid = inner;
}

static struct jit_process *find_process(const struct jit_saver *jits, int32_t pid)
{
	return uwc_map_find(&jits->by_pid, (uint32_t)pid, NULL, NULL);
}

static struct jit_process *add_process(struct jit_saver *jits, struct process_root *root,
				       int32_t pid)
{
	struct jit_process *process = allocate(1, sizeof(*process));
	int64_t start_date = start_date_of(pid);

	process->pid = pid;
	process->time = read_clock(CLOCK_MONOTONIC);
	process->start_date = start_date ? start_date : jits->cache->start_date;
	process->root = root_ref(root);
	process->files[JIT_PERF_MAP].fd = process->files[JIT_DUMP].fd = -1;
	set_inner_pid(process, uwc_process_inner_pid(pid));
	must_allocate(uwc_map_add(&jits->by_pid, (uint32_t)pid, process) &&
		      UWC_ARRAY_ADD(NULL, jits->watched, process));
	return process;
}

static void close_original(struct jit_original *file)
{
	if (file->fd < 0)
		return;
	close(file->fd);
	release_descriptor();
	file->fd = -1;
}

static void free_process(void *data)
{
	struct jit_process *process = data;

	for (size_t kind = 0; kind < JIT_FILE_KINDS; kind++) {
		close_original(&process->files[kind]);
		free(process->files[kind].path);
	}
	root_unref(process->root);
	free(process);
}

/* Makes way for another process with its pid. */
static void supersede(struct jit_saver *jits, struct jit_process *process)
{
	uwc_map_remove(&jits->by_pid, (uint32_t)process->pid, process);
	if (process->is_retired)
		free_process(process);
}

/* The file that is at the path now, if this process can have written it; or -1. */
static int open_in_place(const struct jit_process *process, enum jit_file_kind kind)
{
	const char *path = process->files[kind].path;
	int fd = path && !process->is_settled ? open_under_root(process->root, path) : -1;
	struct uwc_file_stamp stamp;

	if (fd < 0 ||
	    (uwc_file_stamp_of(fd, &stamp) && stamp.modified >= process->start_date - DATE_SLACK))
		return fd;
	close(fd);
	return -1;
}

/* Opens the file at the path and holds it, or else the one that was last seen there. Or -1. */
static int open_original(struct jit_process *process, enum jit_file_kind kind)
{
	struct jit_original *file = &process->files[kind];
	int fd = open_in_place(process, kind);

	if (fd >= 0) {
		close_original(file);
		if (!reserve_descriptor())
			return fd;
		file->fd = fd;
	}
	return file->fd < 0 ? -1 : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
}

static void hold_original(struct jit_process *process, enum jit_file_kind kind)
{
	int fd = open_original(process, kind);

	if (fd >= 0)
		close(fd);
}

/* The PID of .../jit-PID.dump, 0 if that name has no number, or -1 for any other file. */
static int32_t pid_in_dump_name(const char *path)
{
	const char *name = uwc_after_prefix(uwc_base_name(path), "jit-");

	if (!name)
		return -1;
	return strcmp(name + strspn(name, "0123456789-"), ".dump") == 0
		       ? (int32_t)UWC_MIN(strtoul(name, NULL, 10), INT32_MAX)
		       : -1;
}

void jits_note_code(struct jit_saver *jits, struct process_root *root,
		    const struct mapped_file *mapping)
{
	int32_t named_pid = pid_in_dump_name(mapping->path);

	pthread_mutex_lock(&jits->lock);

	struct jit_process *process = find_process(jits, mapping->pid);

	if (!process)
		process = add_process(jits, root, mapping->pid);
	if (process->root != root && !process->is_retired) {
		root_unref(process->root);
		process->root = root_ref(root);
	}
	if (named_pid >= 0) {
		set_path(&process->files[JIT_DUMP], mapping->path);
		hold_original(process, JIT_DUMP);
		if (!process->knows_inner_pid)
			set_inner_pid(process, named_pid);
	}
	/* Some runtimes change protections all the time, so look only at each power of two. */
	if (__builtin_popcountll(++process->mapping_count) == 1)
		hold_original(process, JIT_PERF_MAP);
	pthread_mutex_unlock(&jits->lock);
}

void jits_note_fork(struct jit_saver *jits, struct process_root *root, int32_t pid, int32_t parent)
{
	pthread_mutex_lock(&jits->lock);

	struct jit_process *process = find_process(jits, pid);

	/* The records of different CPUs come in any order, so it may be this very process. */
	if (process && process->is_settled) {
		supersede(jits, process);
		process = NULL;
	}
	/* A child can compile into its parent's memory, and so maps nothing. */
	if (!process && find_process(jits, parent))
		add_process(jits, root, pid);
	pthread_mutex_unlock(&jits->lock);
}

bool jits_note_exit(struct jit_saver *jits, int32_t pid)
{
	pthread_mutex_lock(&jits->lock);

	struct jit_process *process = find_process(jits, pid);

	if (process) {
		/* A JVM has only just written it. */
		hold_original(process, JIT_PERF_MAP);
		process->has_exited = true;
	}
	pthread_mutex_unlock(&jits->lock);
	return process;
}

static bool path_of_copy(struct saver_cache *cache, const struct jit_process *process,
			 const char *ending, char path[PATH_MAX])
{
	char name[UWC_SAVED_NAME_SIZE];

	snprintf(name, sizeof(name), UWC_SAVED_PROCESS_FORMAT "%s", process->pid, process->time,
		 ending);
	return cache_make_own_path(cache, name, path);
}

static const char *ending_of(enum jit_file_kind kind)
{
	return kind == JIT_DUMP ? UWC_SAVED_DUMP : UWC_SAVED_MAP;
}

/* False if there is no copy yet, or the file has been written anew, as a JVM does. */
static bool append_if_grown(struct saver_cache *cache, int source, const char *path)
{
	int copy = open(path, O_RDWR | O_CLOEXEC);

	if (copy < 0)
		return false;

	bool has_grown = uwc_jit_file_continues(source, copy);

	if (has_grown)
		cache_append(cache, source, copy);
	close(copy);
	return has_grown;
}

/* The last copy is a whole one, since a runtime may also have written into the file's middle. */
static void save_file(struct jit_saver *jits, struct jit_process *process, enum jit_file_kind kind,
		      bool is_last)
{
	struct jit_original *file = &process->files[kind];
	struct uwc_file_stamp stamp;
	char path[PATH_MAX];
	bool is_saved = false;

	pthread_mutex_lock(&jits->lock);
	int source = open_original(process, kind);
	pthread_mutex_unlock(&jits->lock);

	if (source < 0)
		return;
	if (uwc_file_stamp_of(source, &stamp) && (stamp.size || !file->is_saved) &&
	    (is_last || !uwc_same_stamp(&stamp, &file->saved)) &&
	    path_of_copy(jits->cache, process, ending_of(kind), path)) {
		is_saved = (!is_last && append_if_grown(jits->cache, source, path)) ||
			   (!process->is_settled && cache_copy(jits->cache, source, NULL, path));
		file->saved = stamp;
	}
	close(source);
	pthread_mutex_lock(&jits->lock);
	file->is_saved |= is_saved;
	pthread_mutex_unlock(&jits->lock);
}

/* Keeps a later replay from taking the map of a later process with this pid. */
static void mark_end(struct saver_cache *cache, const struct jit_process *process)
{
	char path[PATH_MAX];

	if (path_of_copy(cache, process, UWC_SAVED_END, path))
		mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

/* Returns whether the process has gone. */
static bool save_process(struct jit_saver *jits, struct jit_process *process, bool is_last)
{
	pthread_mutex_lock(&jits->lock);
	bool has_gone = getpgid(process->pid) < 0 || find_process(jits, process->pid) != process;
	bool settles = !process->is_settled && (process->has_exited || has_gone);
	bool marks_end = settles && process->mapping_count && process->knows_inner_pid;
	pthread_mutex_unlock(&jits->lock);

	for (size_t kind = 0; kind < JIT_FILE_KINDS; kind++)
		save_file(jits, process, kind, settles || (is_last && !process->is_settled));
	if (marks_end && !process->files[JIT_PERF_MAP].is_saved)
		mark_end(jits->cache, process);
	pthread_mutex_lock(&jits->lock);
	process->is_settled |= settles;
	pthread_mutex_unlock(&jits->lock);
	return has_gone;
}

/* The live replay may still ask for its files. Where the cache has failed, they stay open. */
static void retire(struct jit_saver *jits, struct jit_process *process)
{
	bool has_files = false;

	for (size_t kind = 0; kind < JIT_FILE_KINDS; kind++) {
		struct jit_original *file = &process->files[kind];

		has_files |= file->is_saved || file->fd >= 0;
		if (file->is_saved && !jits->cache->error)
			close_original(file);
	}
	root_unref(process->root);
	process->root = NULL;
	process->is_retired = true;
	if (!has_files || find_process(jits, process->pid) != process)
		supersede(jits, process);
}

void jits_save(struct jit_saver *jits, bool is_last)
{
	pthread_mutex_lock(&jits->lock);
	for (size_t i = jits->watched.count; i-- > 0;) {
		struct jit_process *process = jits->watched.items[i];

		pthread_mutex_unlock(&jits->lock);
		bool has_gone = save_process(jits, process, is_last);
		pthread_mutex_lock(&jits->lock);

		if (has_gone || is_last) {
			jits->watched.items[i] = jits->watched.items[--jits->watched.count];
			retire(jits, process);
		}
	}
	pthread_mutex_unlock(&jits->lock);
}

int jits_open(struct jit_saver *jits, int32_t pid, bool is_dump)
{
	enum jit_file_kind kind = is_dump ? JIT_DUMP : JIT_PERF_MAP;
	char path[PATH_MAX];
	int fd = -1;

	pthread_mutex_lock(&jits->lock);

	struct jit_process *process = find_process(jits, pid);

	if (process && process->is_settled && process->files[kind].is_saved &&
	    !jits->cache->error && path_of_copy(jits->cache, process, ending_of(kind), path))
		fd = uwc_open_regular(path);
	if (process && fd < 0)
		fd = open_original(process, kind);
	pthread_mutex_unlock(&jits->lock);
	return fd;
}

void jits_free(struct jit_saver *jits)
{
	uwc_map_clear(&jits->by_pid, free_process);
	pthread_mutex_destroy(&jits->lock);
	free(jits->watched.items);
	free(jits);
}
