/* SPDX-License-Identifier: MIT */
/* Says what could have been asked for, when no sample passes the filters. */
#pragma once

#include "cli/filter.h"
#include "replay/sample.h"

/* Starts zeroed. */
struct filter_hints {
	/* By the set of filters that refused the samples; NULL where there were none. */
	struct refused_samples *refused[1 << FILTER_KINDS];
	bool has_passing_sample;
};

/* Sees each sample, on one thread at a time. It does nothing once a sample has passed. */
void filter_hints_add(struct filter_hints *hints, const struct filter *filter,
		      const struct uwc_replay_sample *sample);
/*
 * If every sample was refused, returns true and prints on standard error an indented line for each
 * smallest change of the filters that lets some pass. The heading says that none does.
 */
bool filter_hints_print(const struct filter_hints *hints, bool with_heading);
void filter_hints_free(struct filter_hints *hints);
