/* SPDX-License-Identifier: MIT */
#include "cli/record/threads.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/strings.h"

bool has_pid(const int_list *pids, pid_t pid)
{
	for (size_t i = 0; i < pids->count; i++)
		if (pids->items[i] == pid)
			return true;
	return false;
}

static void add_children(int_list *pids, struct recorded_thread thread)
{
	char path[64], *word = NULL;
	size_t size = 0;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", thread.pid, thread.tid);

	FILE *children = fopen(path, "re");

	while (children && getdelim(&word, &size, ' ', children) > 0) {
		pid_t child = (pid_t)strtol(word, NULL, 10);

		/* The recorder may itself descend from the process, as from a shell. */
		if (child != getpid() && !has_pid(pids, child))
			must_allocate(UWC_ARRAY_ADD(NULL, *pids, child));
	}
	if (children)
		fclose(children);
	free(word);
}

static void add_threads(thread_list *threads, int_list *pids, pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	DIR *folder = opendir(path);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		struct recorded_thread thread = { pid, (pid_t)strtol(entry->d_name, NULL, 10) };

		if (!thread.tid)
			continue;
		must_allocate(UWC_ARRAY_ADD(NULL, *threads, thread));
		add_children(pids, thread);
	}
	if (folder)
		closedir(folder);
}

pid_t process_of_thread(pid_t tid)
{
	char path[64], line[256];
	pid_t pid = tid;

	snprintf(path, sizeof(path), "/proc/%d/status", tid);

	FILE *status = fopen(path, "re");

	while (status && fgets(line, sizeof(line), status))
		if (uwc_starts_with(line, "Tgid:"))
			pid = (pid_t)strtol(line + strlen("Tgid:"), NULL, 10);
	if (status)
		fclose(status);
	return pid;
}

thread_list list_threads(const int_list *roots)
{
	thread_list threads = { 0 };
	int_list pids = { 0 };

	for (size_t i = 0; i < roots->count; i++)
		if (!has_pid(&pids, roots->items[i]))
			must_allocate(UWC_ARRAY_ADD(NULL, pids, roots->items[i]));
	for (size_t i = 0; i < pids.count; i++)
		add_threads(&threads, &pids, pids.items[i]);
	free(pids.items);
	return threads;
}
