/* SPDX-License-Identifier: MIT */
/* Selects samples by process, thread, name, event, CPU, time and frames. */
#pragma once

#include "cli/frames/pattern.h"
#include "replay/sample.h"

struct number_range {
	uint64_t first;
	uint64_t last;
};

/* In nanoseconds. An end that is relative counts from the start of the recording. */
struct time_range {
	uint64_t first;
	uint64_t last;
	bool is_first_relative;
	bool is_last_relative;
};

typedef UWC_ARRAY(struct number_range) range_list;
typedef UWC_ARRAY(struct time_range) time_list;
typedef UWC_ARRAY(const char *) string_list;

/* An empty list lets everything through. A string may hold several names, parted by commas. */
struct filter {
	range_list pids;
	range_list tids;
	range_list cpus;
	time_list times;
	string_list comms;
	string_list events;

	/* These are applied later, by frames/frame_filter.h. */
	pattern_list focused;
	pattern_list ignored;
	pattern_list hidden;
	bool folds_interpreter;
};

enum filter_kind {
	FILTER_PID,
	FILTER_TID,
	FILTER_COMM,
	FILTER_EVENT,
	FILTER_CPU,
	FILTER_TIME,
	FILTER_FOCUS,
	FILTER_IGNORE,
	FILTER_KINDS
};

/* These add an option's argument to a list, or return false if it is malformed. */
bool filter_add_numbers(range_list *list, const char *argument);
bool filter_add_times(time_list *list, const char *argument);
/* The recorded times, both included, that a range stands for in a recording with this start. */
struct number_range filter_times_of(const struct time_range *range, uint64_t start_time);
bool filter_has_relative_time(const struct filter *filter);

/* The patterns for frames are not looked at. */
bool filter_is_empty(const struct filter *filter);
bool filter_takes_thread(const struct filter *filter, const struct unwcore_record *record);
bool filter_takes_event(const struct filter *filter, const char *name);
/* Whether the event was asked for by its own kind of core, and not just as "cycles". */
bool filter_names_core(const struct filter *filter, const char *name);
/* A bit for each enum filter_kind that refuses the sample. */
unsigned filter_refusals(const struct filter *filter, const struct uwc_replay_sample *sample);
/* Applies the whole filter. */
bool filter_takes_sample(const struct filter *filter, const struct uwc_replay_sample *sample);
