/* SPDX-License-Identifier: MIT */
/* Turns options and the environment into a store and a reader. */
#include "cli/open.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/strings.h"
#include "cli/record/recorder.h"
#include "cli/resources.h"
#include "cli/signals.h"
#include "cli/warnings.h"
#include "cli/watch.h"
#include "find/pack.h"
#include "input/perfdata/switches.h"
#include "store/module.h"

/* Enough for the library to see that its own limit is passed. */
#define MAX_KALLSYMS_COPY (257 << 20)

/* The path of the copy of a piped --kallsyms, or "". */
static char kallsyms_copy[32];

static bool is_stdin(const char *recording)
{
	return !strcmp(recording, "-");
}

const char *recording_name(const char *recording)
{
	return is_stdin(recording) ? "standard input" : recording;
}

int stat_recording(const char *recording, struct stat *status)
{
	return is_stdin(recording) ? fstat(STDIN_FILENO, status) : stat(recording, status);
}

bool is_pack(const char *recording)
{
	return !is_stdin(recording) && uwc_is_pack(recording);
}

const char *recording_path(const char *recording, struct uwc_text *text)
{
	if (!is_pack(recording))
		return recording;
	uwc_text_printf(text, "%s/" UWC_PACK_RECORDING, recording);
	return must_string(text);
}

const char *buildid_dir_of(const struct options *options, struct uwc_text *path)
{
	const char *home = getenv("HOME");

	if (options->buildid_dir || !home || !*home)
		return options->buildid_dir;
	uwc_text_printf(path, "%s/.debug", home);
	return must_string(path);
}

static const char *folder_of(const char *recording, struct uwc_text *path)
{
	if (is_stdin(recording))
		return NULL;
	uwc_text_string(path, recording);
	must_string(path);
	while (path->size > 1 && path->bytes[path->size - 1] == '/')
		path->size--;
	while (path->size && path->bytes[path->size - 1] != '/')
		path->size--;
	if (path->size > 1)
		path->size--;
	return path->size ? must_string(path) : ".";
}

static void copy_kallsyms(const char *path)
{
	int from = open(path, O_RDONLY | O_CLOEXEC), to = memfd_create("kallsyms", MFD_CLOEXEC);
	char buffer[BUFSIZ];
	ssize_t got = from < 0 || to < 0 ? -1 : 1;

	for (size_t total = 0; got > 0 && total <= MAX_KALLSYMS_COPY; total += got) {
		got = read(from, buffer, sizeof(buffer));
		if (got > 0 && !uwc_write_all(to, buffer, got))
			got = -1;
	}
	if (got < 0)
		fail("--kallsyms %s: %s", path, strerror(errno));
	close(from);
	snprintf(kallsyms_copy, sizeof(kallsyms_copy), "/proc/self/fd/%d", to);
}

/* A store may read the file more than once, so a pipe is copied. */
static const char *lasting_kallsyms(const char *path, const char *const *recordings, size_t count)
{
	struct stat status, input;

	if (!path || stat(path, &status) || !S_ISFIFO(status.st_mode))
		return path;
	for (size_t i = 0; i < count; i++)
		if (is_stdin(recordings[i]) && !fstat(STDIN_FILENO, &input) &&
		    input.st_dev == status.st_dev && input.st_ino == status.st_ino)
			fail("--kallsyms %s: the recording comes through that pipe too", path);
	if (!*kallsyms_copy)
		copy_kallsyms(path);
	return kallsyms_copy;
}

static void log_message(void *context, uint32_t level, const char *message)
{
	const struct options *options = context;
	size_t length = strlen(kallsyms_copy);
	struct uwc_text text = { 0 };

	if (length && !strncmp(message, kallsyms_copy, length) && message[length] == ':') {
		uwc_text_printf(&text, "%s%s", options->kallsyms, message + length);
		message = must_string(&text);
	}
	if (options->verbose)
		complain("%s", message);
	else if (level == UNWCORE_LOG_WARNING && !options->quiet)
		warn_of(message);
	uwc_text_free(&text);
}

void check_path(const char *option, const char *path, bool is_directory)
{
	struct stat status;

	if (!path)
		return;
	if (stat(path, &status))
		fail("%s %s: %s", option, path, strerror(errno));
	if (!!S_ISDIR(status.st_mode) != is_directory)
		fail("%s %s: %s", option, path, strerror(is_directory ? ENOTDIR : EISDIR));
}

unwcore_store *open_store(const struct options *options, const char *const *recordings,
			  size_t count)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	struct uwc_text buildid_dir = { 0 }, recording_dir = { 0 };
	struct unwcore_store_options wanted = {
		.size = sizeof(wanted),
		.flags = (memory_plan()->maps_dwarf ? UNWCORE_STORE_MAP_DWARF : 0) |
			 UNWCORE_STORE_TRIM_HEAP | UNWCORE_STORE_RETRACT_MISSES |
			 (servers && *servers ? UNWCORE_STORE_DEBUGINFOD : 0),
		.byte_budget = memory_plan()->store_bytes,
		.max_open_files = plan_descriptors(),
		.debug_dir_count = (uint32_t)options->debug_dirs.count,
		.debug_dirs = options->debug_dirs.items,
		.sysroot = options->sysroot,
		.buildid_dir = buildid_dir_of(options, &buildid_dir),
		.recording_dir = count == 1 ? folder_of(recordings[0], &recording_dir) : NULL,
		.cache_dir = options->cache_dir,
		.cache_dir_bytes = options->cache_dir_bytes,
		.log = log_message,
		.context = (void *)options,
		.vmlinux = options->vmlinux,
		/* The output must not depend on how long a run takes. */
		.miss_expiry_ms = UNWCORE_NEVER_EXPIRE,
	};
	unwcore_store *store;

	/* A mistyped path would otherwise show only as missing binaries or names. */
	check_path("--sysroot", options->sysroot, true);
	check_path("--kallsyms", options->kallsyms, false);
	check_path("--vmlinux", options->vmlinux, false);
	wanted.kallsyms = lasting_kallsyms(options->kallsyms, recordings, count);
	if (options->recorder)
		recorder_configure_store(options->recorder, &wanted);
	must(unwcore_store_new(&wanted, &store));
	uwc_text_free(&buildid_dir);
	uwc_text_free(&recording_dir);
	return store;
}

unwcore_store *open_scope(const struct options *options, unwcore_store *store,
			  const char *recording)
{
	struct uwc_text folder = { 0 };
	struct unwcore_scope_options wanted = { .size = sizeof(wanted),
						.recording_dir = folder_of(recording, &folder) };
	char problem[UNWCORE_MAX_MESSAGE] = "";
	unwcore_store *scope = NULL;

	if (is_pack(recording)) {
		wanted.flags = UNWCORE_SCOPE_PACK;
		wanted.recording_dir = recording;
		wanted.buildid_dir = options->buildid_dir;
	}

	int result = uwc_scope_new(store, &wanted, &scope, problem);

	if (*problem)
		fail("%s: %s", recording, problem);
	must(result);
	uwc_text_free(&folder);
	return scope;
}

static void report_problem(void (*report)(const char *, ...), const char *recording,
			   const char *problem, int error)
{
	const char *name = recording_name(recording);

	if (!problem || !*problem)
		problem = unwcore_strerror(error);
	if (uwc_starts_with(problem, name) && problem[strlen(name)] == ':')
		report("%s", problem);
	else
		report("%s: %s", name, problem);
}

void prepare_stdin(void)
{
	if (isatty(STDIN_FILENO))
		fail("standard input is a terminal; pipe 'perf record -o -' into it");
	signals_wait_for_producer();
}

unwcore_reader *open_reader(const struct options *options, unwcore_store *store,
			    const char *recording, uint32_t flags)
{
	const char *temporary = getenv("TMPDIR");
	struct uwc_text path = { 0 };
	struct unwcore_reader_options wanted = {
		.size = sizeof(wanted),
		.flags = (flags & ~UWC_READER_SWITCHES) |
			 (options->force_skew ? UNWCORE_READER_FORCE_SKEW : 0),
		.path = is_stdin(recording) ? NULL : recording_path(recording, &path),
		.fd = STDIN_FILENO,
		.skew = options->force_skew ? options->skew : 0,
		.spool_dir = temporary && *temporary ? temporary : "/tmp",
		.exe = options->exe,
	};
	char problem[UNWCORE_MAX_MESSAGE] = "";
	unwcore_reader *reader = NULL;

	if (is_stdin(recording))
		prepare_stdin();
	check_path("--exe", options->exe, false);
	watch_begin(recording);

	int result = uwc_reader_open(store, &wanted, flags & UWC_READER_SWITCHES, &reader, problem);

	if (result < 0)
		report_problem(fail, path.size ? path.bytes : recording, problem, result);
	uwc_text_free(&path);
	return reader;
}

int must_decode(int result)
{
	if (result == UNWCORE_E_DAMAGED)
		fail("%s: %s", watch_name(), RECORDING_CHANGED);
	return must(result);
}

enum status reader_status(const unwcore_reader *reader, const char *recording, int result)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };

	/* Damage is then of no interest, since it need not be in either version of the file. */
	if ((result >= 0 || result == UNWCORE_E_DAMAGED) && watch_has_changed()) {
		complain("%s: %s", watch_name(), RECORDING_CHANGED);
		return result < 0 ? STATUS_DAMAGED : STATUS_DONE;
	}
	if (result >= 0)
		return STATUS_DONE;
	must(unwcore_reader_get_info(reader, &info));
	report_problem(result == UNWCORE_E_DAMAGED ? complain : fail, recording, info.problem,
		       result);
	return STATUS_DAMAGED;
}
