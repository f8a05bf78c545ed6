/* SPDX-License-Identifier: MIT */
/*
 * Takes apart the names of the CPU's events. A hybrid CPU has a PMU for each kind of core, and perf
 * opens an event once on each, under names that differ only in the PMU:
 *
 *     recorded                           without the PMU
 *     cpu_core/cycles/P                  cycles:P
 *     cpu_atom/cycles:u/                 cycles:u                  as perf 6.1 spells it
 *     armv8_cortex_a55/cycles,freq=9/u   cycles/freq=9/u
 */
#pragma once

#include <stdbool.h>

/* A name with a longer part is not taken apart. */
#define UWC_EVENT_PART_BYTES 128

struct uwc_core_event_name {
	char pmu[UWC_EVENT_PART_BYTES];
	char event[UWC_EVENT_PART_BYTES]; /* such as "cycles" */
	char without_pmu[4 * UWC_EVENT_PART_BYTES];
	/* It is given by its code, which may mean another event on another kind of core. */
	bool is_raw;
};

/* Returns false unless the name starts with the PMU of a kind of core. */
bool uwc_parse_core_event_name(const char *name, struct uwc_core_event_name *parsed);
