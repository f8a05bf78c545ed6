/* SPDX-License-Identifier: MIT */
/*
 * Leader sampling (-e '{a,b}:S'): only the leader of a group samples, and each of its records has
 * the running count of every member. A member whose count has risen gets a sample of its own, with
 * the rise as its period.
 */
#pragma once

#include "input/perfdata/header.h"

/* The latest value of each counter. Zeroed, it is empty. */
struct uwc_counters {
	struct uwc_map shared;	  /* by id */
	struct uwc_map by_thread; /* a map like that for each tid, where threads inherit counters */
};

/* A walk over the counts of one record. */
struct uwc_count_walk {
	struct uwc_cursor rest;
	uint64_t left;
	uint64_t format; /* enum uwc_read_format */
	struct uwc_map *latest;
};

struct uwc_count_rise {
	const struct uwc_perf_event *event;
	uint64_t amount;
};

/*
 * Starts on a sample that has been parsed. Returns 1, or 0 if it has no count of a known event and
 * so is an ordinary sample, or UNWCORE_E_NO_MEMORY.
 */
int uwc_counters_start(struct uwc_counters *counters, const struct uwc_header *header,
		       const struct uwc_perf_event *event, const struct uwc_record *record,
		       struct uwc_count_walk *walk);
/* Returns 1 with the next count that has risen, 0 at the end, or UNWCORE_E_NO_MEMORY. */
int uwc_count_walk_next(struct uwc_count_walk *walk, const struct uwc_header *header,
			struct uwc_count_rise *rise);
/* A later thread with this number counts from 0. */
void uwc_counters_end_thread(struct uwc_counters *counters, int32_t tid);
void uwc_counters_clear(struct uwc_counters *counters);
