/* SPDX-License-Identifier: MIT */
/* Hands each record to the part that it concerns, and runs the two threads that copy. */
#include "cli/record/saver/saver.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/strings.h"
#include "cli/open.h"
#include "cli/record/saver/binaries.h"
#include "cli/record/saver/jit.h"
#include "cli/record/saver/kernel.h"
#include "store/store.h"

/* After a kill, the copies of JIT files lack at most what was written in this time. */
#define TICK_MS 250
#define MAX_TRIED_ROOTS 16

struct saver {
	const struct options *options;
	struct saver_cache cache;
	struct root_table roots;
	struct binary_saver *binaries;
	struct jit_saver *jits;
	bool has_kernel_frames;
	/* JIT files have their own thread, so that they never wait behind a large binary. */
	pthread_t binary_thread, jit_thread;
	int exits; /* an eventfd, which wakes jit_thread */
	atomic_bool is_ending;
};

/* The store's callbacks share one context, which is the log's. */
static struct saver *the_saver;

static void *save_binaries(void *context)
{
	struct saver *saver = context;

	binaries_run(saver->binaries);
	return NULL;
}

static void *save_jit_files(void *context)
{
	struct saver *saver = context;
	struct pollfd exits = { .fd = saver->exits, .events = POLLIN };
	int64_t next_expiry = 0;
	eventfd_t count;

	if (saver->has_kernel_frames)
		save_kernel_symbols(&saver->cache);
	while (!saver->is_ending) {
		if (poll(&exits, 1, TICK_MS) > 0)
			eventfd_read(saver->exits, &count);
		jits_save(saver->jits, false);
		if (uwc_now_ms() >= next_expiry) {
			roots_expire(&saver->roots);
			next_expiry = uwc_now_ms() + TICK_MS;
		}
	}
	jits_save(saver->jits, true);
	return NULL;
}

/* With its signals blocked, a write beyond `ulimit -f` merely fails. */
static void start_thread(pthread_t *thread, void *(*run)(void *), struct saver *saver)
{
	sigset_t all, former;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &former);

	int error = pthread_create(thread, NULL, run, saver);

	pthread_sigmask(SIG_SETMASK, &former, NULL);
	if (error)
		fail("cannot start a thread: %s", strerror(error));
}

struct saver *saver_start(const struct options *options, bool has_kernel_frames)
{
	struct saver *saver = allocate(1, sizeof(*saver));
	struct uwc_text dir = { 0 };

	cache_init(&saver->cache, buildid_dir_of(options, &dir));
	uwc_text_free(&dir);
	pthread_mutex_init(&saver->roots.lock, NULL);
	saver->options = options;
	saver->has_kernel_frames = has_kernel_frames;
	saver->binaries = binaries_new(&saver->cache);
	saver->jits = jits_new(&saver->cache);
	saver->exits = eventfd(0, EFD_CLOEXEC);
	if (saver->exits < 0)
		fail("cannot record: %s", strerror(errno));
	start_thread(&saver->binary_thread, save_binaries, saver);
	start_thread(&saver->jit_thread, save_jit_files, saver);
	return the_saver = saver;
}

int64_t saver_start_date(const struct saver *saver)
{
	return saver->cache.start_date;
}

/*
 * The records of different CPUs come in any order. So a process may have gone before its fork
 * tells which root it had. The build-id or the inode shows whether a file is the right one.
 */
static bool try_other_roots(struct saver *saver, struct mapped_file *mapping)
{
	struct process_root *roots[MAX_TRIED_ROOTS];
	size_t count = roots_list(&saver->roots, roots, UWC_COUNT(roots));
	bool is_found = false;

	for (size_t i = 0; i < count; i++) {
		is_found = is_found || binaries_note_file(saver->binaries, roots[i], mapping);
		root_unref(roots[i]);
	}
	return is_found;
}

void saver_note_mapping(struct saver *saver, struct mapped_file *mapping)
{
	const char *path = mapping->path;
	bool is_anonymous = uwc_starts_with(path, "//") || uwc_starts_with(path, "[anon") ||
			    uwc_starts_with(path, "[heap");

	if (uwc_starts_with(path, "[vdso"))
		binaries_note_vdso(saver->binaries, mapping);
	if (*path != '/' && !is_anonymous)
		return;

	struct process_root *root = roots_get(&saver->roots, mapping->pid, mapping->tid);
	bool is_binary = !is_anonymous && (binaries_note_file(saver->binaries, root, mapping) ||
					   (!root && try_other_roots(saver, mapping)));

	if (!is_binary && !mapping->build_id_size)
		jits_note_code(saver->jits, root, mapping);
	root_unref(root);
}

void saver_note_fork(struct saver *saver, int32_t pid, int32_t parent)
{
	struct process_root *root = roots_note_fork(&saver->roots, pid, parent);

	jits_note_fork(saver->jits, root, pid, parent);
	root_unref(root);
}

void saver_note_exit(struct saver *saver, int32_t pid)
{
	if (jits_note_exit(saver->jits, pid))
		eventfd_write(saver->exits, 1);
}

static int find_binary(void *context, const struct unwcore_module_id *id, uint32_t role,
		       struct unwcore_file *file)
{
	(void)context;
	return the_saver ? binaries_find(the_saver->binaries, id, role, file) : UNWCORE_E_NOT_FOUND;
}

void saver_configure_store(struct saver *saver, struct unwcore_store_options *wanted)
{
	(void)saver;
	wanted->find = find_binary;
}

static int open_jit_file(int32_t pid, bool is_dump)
{
	return the_saver ? jits_open(the_saver->jits, pid, is_dump) : -1;
}

void saver_serve_store(struct saver *saver, unwcore_store *store)
{
	(void)saver;
	store->finder.open_live_jit_file = open_jit_file;
}

static void warn_of_failure(const struct saver_cache *cache)
{
	const char *risk = "a later replay will need the original files";

	if (!*cache->dir)
		complain("no files were saved, since HOME is not set, so %s; give --buildid-dir",
			 risk);
	else
		complain("cannot save files in %s: %s, so %s; give another --buildid-dir",
			 cache->dir, strerror(cache->error), risk);
}

void saver_finish(struct saver *saver)
{
	saver->is_ending = true;
	eventfd_write(saver->exits, 1);
	binaries_end(saver->binaries);
	pthread_join(saver->jit_thread, NULL);
	pthread_join(saver->binary_thread, NULL);
	the_saver = NULL;
	if (saver->cache.error && !saver->options->quiet)
		warn_of_failure(&saver->cache);
	binaries_free(saver->binaries);
	jits_free(saver->jits);
	roots_clear(&saver->roots);
	cache_close(&saver->cache);
	close(saver->exits);
	free(saver);
}
