/* SPDX-License-Identifier: MIT */
/* One run of a subcommand over its recordings. */
#pragma once

#include "cli/filter_hints.h"
#include "cli/formats/format.h"
#include "cli/summary.h"
#include "replay/profile/profile.h"

struct command_run {
	/* Set by the subcommand; the rest starts zeroed. */
	const struct options *options;
	const struct format *format;
	void *state;	/* or set by the format's begin() */
	bool is_silent; /* prints no summary */
	bool is_repeat; /* an earlier run has set up the heap, and reported any damage */
	const struct uwc_observer *observer; /* of the searches for files, or NULL */
	const uint64_t *only_sample;	     /* the number of the one that is wanted, or NULL */

	const char *recording; /* the one that is being read */
	struct output_file output;
	struct uwc_replay_settings settings;
	struct uwc_replay_events events;
	struct uwc_locations locations;
	struct uwc_profile profile;
	struct summary summary;
	struct filter_hints hints;
};

/* Whether the weights of the event with this index are nanoseconds. */
static inline bool run_counts_time(const struct command_run *run, size_t event)
{
	return run->events.all.items[event]->counts_time && run->options->weight != WEIGHT_SAMPLES;
}

/* Takes the recordings that the options name, one after the other, through the format. */
enum status run_recordings(struct command_run *run);
