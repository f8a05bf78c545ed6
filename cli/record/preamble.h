/* SPDX-License-Identifier: MIT */
/* What a recording in perf's pipe mode has before its first record of a task. */
#pragma once

#include "cli/record/records.h"

/*
 * Adds the header, the events, and the features that describe this machine and this command.
 * `date` is the start, in nanoseconds since 1970.
 */
void add_preamble(struct uwc_text *out, const struct chosen_events *events,
		  const struct options *options, int64_t date);
