/* SPDX-License-Identifier: MIT */
/* Exit statuses and messages. The command ends on any error, a failed allocation included. */
#pragma once

#include "base/text.h"

#define PRINTF_LIKE(index) __attribute__((format(printf, (index), (index) + 1)))

enum status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_DAMAGED = 3,
	STATUS_SLOWER = 4 /* diff --fail-above */
};

/* Prints one line on standard error, after "unwcore: ". Untrusted names in it are escaped. */
PRINTF_LIKE(1) void complain(const char *format, ...);
/* Complains, removes an unfinished output file and exits with STATUS_FAILED. Any thread. */
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);
/* Complains and exits with STATUS_USAGE, before any thread has started or file been written. */
PRINTF_LIKE(1) _Noreturn void fail_usage(const char *format, ...);
/* Exits from any thread, without cleaning up. */
_Noreturn void exit_early(enum status status);
/* Has fail() and exit_early() call this first, or nothing if it is NULL. It returns the status. */
void before_early_exit(int (*last_step)(int status));

/* Each of these fails on an error, and otherwise passes on its result. */
int must(int result);
void must_allocate(bool succeeded);
/* Returns zeroed memory. */
void *allocate(size_t count, size_t size);
/* Returns the text as a C string, which lasts until its next change. */
char *must_string(struct uwc_text *text);

/* Lengthens a UWC_ARRAY with zeroed items until it has `wanted`. */
#define EXTEND(array, wanted)                                                                      \
	while ((array).count < (wanted)) {                                                         \
		must_allocate(UWC_ARRAY_RESERVE(NULL, array, 1));                                  \
		memset(&(array).items[(array).count++], 0, sizeof((array).items[0]));              \
	}
