/* SPDX-License-Identifier: MIT */
/* The tasks that a recording starts from, and their events. New tasks inherit those. */
#pragma once

#include "cli/record/rings.h"
#include "cli/record/threads.h"

/* One that takes dumps is followed by its stand-in, which has short ones. */
struct task_event {
	int fd;
	enum event_role role;
	bool is_stand_in;
};

struct recorded_tasks {
	thread_list threads;
	UWC_ARRAY(struct task_event) events;
	size_t ended_events; /* so many of the first have no task left */
};

/* For a child that has yet to exec. Its events start when it does. */
void tasks_follow_program(struct recorded_tasks *tasks, pid_t pid,
			  const struct chosen_events *events, const struct rings *rings);
/* For all threads of these running processes and of their descendants. Exits on a refusal. */
void tasks_attach(struct recorded_tasks *tasks, const int_list *pids,
		  const struct chosen_events *events, const struct rings *rings);
/* No stand-in is enabled by this. */
void tasks_enable(const struct recorded_tasks *tasks, bool enables);
/* Enables this role's stand-ins in place of its events, or the other way round. */
void tasks_choose_dumps(const struct recorded_tasks *tasks, enum event_role role, bool are_short);
/* Whether all the tasks, and all that they have started, have exited. */
bool tasks_have_ended(struct recorded_tasks *tasks);
/* The records that this role's rings have had no room for. It is 0 before Linux 6.0. */
uint64_t tasks_count_lost(const struct recorded_tasks *tasks, enum event_role role);
void tasks_free(struct recorded_tasks *tasks);
