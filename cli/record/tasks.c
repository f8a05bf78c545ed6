/* SPDX-License-Identifier: MIT */
/* Opens an event for each thread and ring. */
#include "cli/record/tasks.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ATTACH_ATTEMPTS 5

static void close_events(struct recorded_tasks *tasks, size_t first)
{
	while (tasks->events.count > first)
		close(tasks->events.items[--tasks->events.count].fd);
}

/* If the result is false, errno has the reason. */
static bool open_event(struct recorded_tasks *tasks, pid_t tid, const struct chosen_event *chosen,
		       const struct ring *ring, bool is_stand_in)
{
	struct perf_event_attr attr = chosen->attr;

	if (is_stand_in) {
		attr.sample_stack_user = short_dump_size(chosen);
		attr.enable_on_exec = 0;
	}

	struct task_event event = { open_perf_event(&attr, tid, ring->cpu), ring->role,
				    is_stand_in };

	if (event.fd < 0)
		return false;
	must_allocate(UWC_ARRAY_ADD(NULL, tasks->events, event));
	return !ioctl(event.fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);
}

/* Returns 0 or an errno. */
static int open_events(struct recorded_tasks *tasks, struct recorded_thread thread,
		       const struct chosen_events *events, const struct rings *rings)
{
	size_t first = tasks->events.count;

	for (size_t i = 0; i < rings->all.count; i++) {
		const struct ring *ring = &rings->all.items[i];
		const struct chosen_event *chosen = &events->by_role[ring->role];

		if (!open_event(tasks, thread.tid, chosen, ring, false) ||
		    (short_dump_size(chosen) &&
		     !open_event(tasks, thread.tid, chosen, ring, true))) {
			int error = errno;

			close_events(tasks, first);
			return error;
		}
	}
	must_allocate(UWC_ARRAY_ADD(NULL, tasks->threads, thread));
	return 0;
}

static _Noreturn void refuse(pid_t pid, int error)
{
	if (error == EMFILE)
		fail("cannot record process %d: each thread takes three descriptors for each CPU, or five with --wall; raise "
		     "'ulimit -Hn'",
		     pid);
	if (error == EACCES || error == EPERM)
		fail("cannot record process %d: it is another user's, or has privileges; that takes "
		     "root, or the capability PERFMON",
		     pid);
	fail("cannot record process %d: %s", pid, strerror(error));
}

void tasks_follow_program(struct recorded_tasks *tasks, pid_t pid,
			  const struct chosen_events *events, const struct rings *rings)
{
	struct chosen_events at_exec = *events;

	for (size_t i = 0; i < at_exec.count; i++)
		at_exec.by_role[i].attr.enable_on_exec = 1;

	int error = open_events(tasks, (struct recorded_thread){ pid, pid }, &at_exec, rings);

	if (error)
		refuse(pid, error);
}

/* Both lists are in the order of /proc, which threads keep. */
static bool has_new_thread(const thread_list *before, const thread_list *now)
{
	size_t matched = 0;

	for (size_t i = 0; i < before->count && matched < now->count; i++)
		matched += before->items[i].tid == now->items[matched].tid;
	return matched < now->count;
}

static bool has_process(const thread_list *threads, pid_t pid)
{
	for (size_t i = 0; i < threads->count; i++)
		if (threads->items[i].pid == pid)
			return true;
	return false;
}

static void attach_to(struct recorded_tasks *tasks, const thread_list *threads,
		      const int_list *pids, const struct chosen_events *events,
		      const struct rings *rings)
{
	for (size_t i = 0; i < threads->count; i++) {
		pid_t pid = threads->items[i].pid;
		int error = open_events(tasks, threads->items[i], events, rings);
		bool is_privileged_child =
			(error == EACCES || error == EPERM) && !has_pid(pids, pid);

		if (error && error != ESRCH && !is_privileged_child)
			refuse(pid, error);
	}
	for (size_t i = 0; i < pids->count; i++)
		if (!has_process(&tasks->threads, pids->items[i]))
			refuse(pids->items[i], ESRCH);
}

/*
 * A thread that starts meanwhile may or may not inherit the events, so opening more for it could
 * count it twice. Instead the whole attempt is made again.
 */
void tasks_attach(struct recorded_tasks *tasks, const int_list *pids,
		  const struct chosen_events *events, const struct rings *rings)
{
	thread_list threads = list_threads(pids);
	bool is_incomplete = true;

	for (int attempt = 0; is_incomplete && attempt < ATTACH_ATTEMPTS; attempt++) {
		close_events(tasks, 0);
		tasks->threads.count = 0;
		attach_to(tasks, &threads, pids, events, rings);

		thread_list now = list_threads(pids);

		is_incomplete = has_new_thread(&threads, &now);
		free(threads.items);
		threads = now;
	}
	free(threads.items);
}

void tasks_enable(const struct recorded_tasks *tasks, bool enables)
{
	for (size_t i = 0; i < tasks->events.count; i++)
		ioctl(tasks->events.items[i].fd,
		      enables && !tasks->events.items[i].is_stand_in ? PERF_EVENT_IOC_ENABLE
								     : PERF_EVENT_IOC_DISABLE,
		      0);
}

/* The active event is disabled first, so nothing is counted twice and one counter is enough. */
void tasks_choose_dumps(const struct recorded_tasks *tasks, enum event_role role, bool are_short)
{
	for (size_t i = 0; i < tasks->events.count; i++) {
		const struct task_event *stand_in = &tasks->events.items[i];

		if (!stand_in->is_stand_in || stand_in->role != role)
			continue;

		const struct task_event *whole = stand_in - 1;

		ioctl((are_short ? whole : stand_in)->fd, PERF_EVENT_IOC_DISABLE, 0);
		ioctl((are_short ? stand_in : whole)->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
}

bool tasks_have_ended(struct recorded_tasks *tasks)
{
	for (; tasks->ended_events < tasks->events.count; tasks->ended_events++) {
		struct pollfd event = { .fd = tasks->events.items[tasks->ended_events].fd };

		if (poll(&event, 1, 0) < 1)
			return false;
	}
	return true;
}

uint64_t tasks_count_lost(const struct recorded_tasks *tasks, enum event_role role)
{
	uint64_t lost = 0;

	for (size_t i = 0; i < tasks->events.count; i++) {
		struct {
			uint64_t value, lost;
		} counts;

		if (tasks->events.items[i].role == role &&
		    read(tasks->events.items[i].fd, &counts, sizeof(counts)) == sizeof(counts))
			lost += counts.lost;
	}
	return lost;
}

void tasks_free(struct recorded_tasks *tasks)
{
	close_events(tasks, 0);
	free(tasks->events.items);
	free(tasks->threads.items);
}
