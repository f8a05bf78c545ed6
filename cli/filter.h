/* SPDX-License-Identifier: MIT */
/* Selects samples by process, thread, name, event, CPU and time. */
#pragma once

#include "cli/errors.h"
#include "unwcore.h"

struct number_range {
	uint64_t first;
	uint64_t last;
};

typedef UWC_ARRAY(struct number_range) range_list;
typedef UWC_ARRAY(const char *) string_list;

/* An empty list lets everything through. A string may hold several names, parted by commas. */
struct filter {
	range_list pids;
	range_list tids;
	range_list cpus;
	range_list times;
	string_list comms;
	string_list events;
};

enum filter_kind {
	FILTER_PID,
	FILTER_TID,
	FILTER_COMM,
	FILTER_EVENT,
	FILTER_CPU,
	FILTER_TIME,
	FILTER_KINDS
};

/* These add an option's argument to a list, or return false if it is malformed. */
bool filter_add_numbers(range_list *list, const char *argument);
bool filter_add_times(range_list *list, const char *argument);

bool filter_is_empty(const struct filter *filter);
bool filter_takes_thread(const struct filter *filter, const struct unwcore_record *record);
bool filter_takes_event(const struct filter *filter, const char *name);
/* Whether the event was asked for by its own kind of core, and not just as "cycles". */
bool filter_names_core(const struct filter *filter, const char *name);
/* A bit for each enum filter_kind that refuses the sample. */
unsigned filter_refusals(const struct filter *filter, const struct unwcore_record *record,
			 const char *event);
/* Applies the whole filter. */
bool filter_takes_sample(const struct filter *filter, const struct unwcore_record *record,
			 const char *event);
