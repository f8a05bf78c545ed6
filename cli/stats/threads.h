/* SPDX-License-Identifier: MIT */
/* The threads that `unwcore stats` lists. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "cli/stats/writer.h"
#include "replay/sample.h"

/* Starts zeroed. */
struct thread_list {
	struct uwc_map by_id; /* a pid and a tid */
	struct uwc_arena arena;
	UWC_ARRAY(struct thread_totals *) all;
	uint64_t unlisted_samples; /* of the threads that came when the list was full */
};

void thread_list_add(struct thread_list *threads, const struct uwc_replay_sample *sample);
/* Adds the threads to the report, the busiest first, and frees the list. */
void thread_list_finish(struct thread_list *threads, struct report *report, uint64_t samples);
