/* SPDX-License-Identifier: MIT */
/* The recorder's view of the kernel: perf_event_open, its settings, and the CPUs. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "cli/errors.h"

typedef UWC_ARRAY(int) int_list;

/* Returns a descriptor, or -1 with errno set. A `task` of 0 is the calling thread. */
int open_perf_event(const struct perf_event_attr *attr, pid_t task, int cpu);
/* The value of the sysctl kernel.NAME, or `absent`. */
long kernel_setting(const char *name, long absent);
/* The first line of a file in /proc or /sys, without its newline. False if there is none. */
PRINTF_LIKE(3) bool read_first_line(char *line, size_t size, const char *path_format, ...);
int_list online_cpus(void);
/* For when perf_event_open refuses even the plainest event: names the cause, and exits. */
_Noreturn void fail_for_want_of_perf_events(int error);
