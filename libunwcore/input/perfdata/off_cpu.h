/* SPDX-License-Identifier: MIT */
/*
 * perf record --off-cpu: each sample is the time that a thread spent waiting under one user chain.
 * A long wait is sampled when it ends. The others are added up and written last, with a false time.
 */
#pragma once

#include "input/perfdata/event.h"

/* The false times start here. */
#define UWC_OFF_CPU_TIME UINT64_C(0xffffffff00000000)

/* What new perf has in a sample's raw bytes. The sample's own fields are 0, or another thread's. */
struct uwc_off_cpu_wait {
	struct uwc_task_id task;
	uint64_t nanoseconds;
	const uint8_t *chain;
	size_t chain_count;
};

/* It goes by the event's name, so this is for the reader's thread. */
bool uwc_perf_event_is_off_cpu(const struct uwc_perf_event *event);
/* False if the bytes are too few. */
bool uwc_off_cpu_parse(struct uwc_cursor raw, struct uwc_off_cpu_wait *wait);
