/* SPDX-License-Identifier: MIT */
/* The events of a recording: the best that this machine opens for this user. */
#pragma once

#include "cli/options.h"
#include "cli/record/event_spec.h"

#define DEFAULT_FREQUENCY 999

/* Each has a ring on each CPU, so that a flood of one kind of record loses none of the others. */
enum event_role {
	EVENT_SIDE_BAND, /* takes no samples; reports tasks, their names and their code */
	EVENT_MAIN,
	EVENT_SWITCHES, /* a sample whenever a thread leaves its CPU */
	EVENT_ROLES
};

struct chosen_event {
	struct event_spec spec;
	struct perf_event_attr attr; /* disabled, and inherited by new tasks */
	char name[MAX_EVENT_NAME + sizeof(":ukppp")];
	bool has_short_dumps; /* for want of room in the rings */
	uint64_t rate; /* the samples in a second on one CPU that its rings should be made for */
};

struct chosen_events {
	struct chosen_event by_role[EVENT_ROLES];
	size_t count;	       /* EVENT_SWITCHES is absent unless it is wanted and permitted */
	bool is_kernel_denied; /* it was left out without the user's asking */
};

/* What the event's stand-in asks for, so that a ring holds about 16 times as many samples. */
static inline uint32_t short_dump_size(const struct chosen_event *event)
{
	return event->attr.sample_stack_user / 16 / sizeof(uint64_t) * sizeof(uint64_t);
}

/* Exits, with the setting to change, if nothing fitting opens on all of `cpus`. */
void choose_events(const struct options *options, const int_list *cpus,
		   struct chosen_events *events);
