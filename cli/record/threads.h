/* SPDX-License-Identifier: MIT */
/* Lists the threads of running processes, from /proc. */
#pragma once

#include <sys/types.h>

#include "cli/record/system.h"

struct recorded_thread {
	pid_t pid, tid;
};

typedef UWC_ARRAY(struct recorded_thread) thread_list;

bool has_pid(const int_list *pids, pid_t pid);
/* Returns `tid` itself if there is no such thread. */
pid_t process_of_thread(pid_t tid);
/* Those of these running processes and of their descendants. A process's threads are together. */
thread_list list_threads(const int_list *roots);
