/* SPDX-License-Identifier: MIT */
/* unwcore diff: what has changed between two recordings. */
#include "cli/diff/diff.h"

#include <math.h>
#include <stdlib.h>

#include "cli/commands/commands.h"
#include "cli/endings.h"
#include "cli/open.h"

/* The chance, over all events, that anything is significant if nothing has changed. */
#define FALSE_ALARMS 0.025

struct diff {
	size_t most_rows;  /* as in diff.h */
	double fail_above; /* in percent */
	struct sides sides;
	bool *is_single_build; /* as find_single_builds() gives it */
	double slowdown;       /* the largest of any event, in percent */
};

static void begin(struct command_run *run)
{
	struct diff *diff = run->state;

	sides_attach(&diff->sides, &run->profile);
}

static void end_recording(struct command_run *run)
{
	struct diff *diff = run->state;

	diff->sides.current = AFTER;
}

static bool has_samples(const struct sides *sides, enum side side, size_t event)
{
	return sides->events[side].items[event].samples > 0;
}

/* Appends the events that only this side has samples of. */
static void list_unmatched(const struct command_run *run, enum side side, struct uwc_text *list)
{
	const struct diff *diff = run->state;

	for (size_t i = 0; i < run->profile.event_nodes.count; i++)
		if (has_samples(&diff->sides, side, i) &&
		    !has_samples(&diff->sides, other_side(side), i))
			uwc_text_printf(list, "%s%s", list->size ? ", " : "",
					run->events.all.items[i]->sum_name);
}

/* Returns how many events have samples on both sides, and fails if none has. */
static size_t check_events(const struct command_run *run)
{
	const struct diff *diff = run->state;
	const struct filter *filter = &run->options->filter;
	bool has_filters =
		!filter_is_empty(filter) || filter->focused.count || filter->ignored.count;
	struct uwc_text lists[SIDES] = { 0 };
	const char *names[SIDES];
	size_t common = 0;

	for (size_t i = 0; i < run->profile.event_nodes.count; i++)
		common +=
			has_samples(&diff->sides, BEFORE, i) && has_samples(&diff->sides, AFTER, i);
	for (enum side side = BEFORE; side < SIDES; side++) {
		names[side] = recording_name(run->options->operands[side]);
		list_unmatched(run, side, &lists[side]);
		if (!common && !lists[side].size)
			fail("%s has no samples%s, so there is nothing to compare", names[side],
			     has_filters ? " that pass the filters" : "");
	}
	if (!common)
		fail("the recordings have no event in common: %s has %s, and %s has %s",
		     names[BEFORE], must_string(&lists[BEFORE]), names[AFTER],
		     must_string(&lists[AFTER]));
	for (enum side side = BEFORE; side < SIDES; side++) {
		if (lists[side].size && !run->options->quiet)
			complain("not compared, since only %s has samples of it: %s", names[side],
				 must_string(&lists[side]));
		uwc_text_free(&lists[side]);
	}
	return common;
}

/* A cut chain lacks its outer frames, so that their totals would seem to have changed. */
static bool has_unlike_chains(const struct sides *sides, size_t event)
{
	const double least_difference = 0.02, least_z = 4;
	double fractions[SIDES], variance = 0;

	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct event_sums *sums = &sides->events[side].items[event];

		fractions[side] = (double)sums->complete_chains / (double)sums->samples;
		variance += fractions[side] * (1 - fractions[side]) / (double)sums->samples;
	}
	return fabs(fractions[AFTER] - fractions[BEFORE]) >
	       fmax(least_difference, least_z * sqrt(variance));
}

static struct event_diff compare(const struct command_run *run,
				 const struct uwc_profile_frames *frames, size_t event,
				 double false_alarms)
{
	const struct diff *diff = run->state;
	uint32_t node = run->profile.event_nodes.items[event];
	struct event_diff comparison = {
		&run->profile,
		frames,
		diff->is_single_build,
		uwc_frame_of_node(&run->profile, frames, node)->name->bytes,
		node,
		.counts_time = run_counts_time(run, event),
		.unit = sides_unit(&diff->sides, event),
		.has_unlike_chains = has_unlike_chains(&diff->sides, event),
	};

	list_calls(&comparison, &diff->sides);
	match_functions(&comparison);
	add_up_functions(&comparison);
	if (undo_inlining(&comparison))
		add_up_functions(&comparison);
	set_levels(&comparison, false_alarms);
	find_causes(&comparison);
	rank_findings(&comparison);
	return comparison;
}

static void end(struct command_run *run)
{
	struct diff *diff = run->state;
	struct uwc_profile_frames frames = { 0 };
	comparison_list comparisons = { 0 };

	sides_finish(&diff->sides, &run->profile);

	size_t common = check_events(run);

	must(uwc_profile_list_frames(&run->profile, &run->events, &frames));
	diff->is_single_build = find_single_builds(&run->locations.modules, &frames);
	for (size_t i = 0; i < run->profile.event_nodes.count; i++) {
		if (!has_samples(&diff->sides, BEFORE, i) || !has_samples(&diff->sides, AFTER, i))
			continue;

		struct event_diff comparison =
			compare(run, &frames, i, FALSE_ALARMS / (double)common);

		diff->slowdown = fmax(diff->slowdown, 100 * comparison.slowdown);
		must_allocate(UWC_ARRAY_ADD(NULL, comparisons, comparison));
	}
	if (!strcmp(run->format->name, "flamegraph"))
		write_diff_graph(run, &comparisons);
	else if (!strcmp(run->format->name, "json"))
		write_diff_json(run, &comparisons, diff->most_rows);
	else
		write_diff_tables(run, &comparisons, diff->most_rows);
	for (size_t i = 0; i < comparisons.count; i++)
		comparison_free(&comparisons.items[i]);
	free(comparisons.items);
	free(diff->is_single_build);
	uwc_profile_frames_free(&frames);
	sides_free(&diff->sides);
}

static double read_percent(const char *value)
{
	char *end;
	double number = strtod(value, &end);

	if (end == value || !strchr("0123456789.", *value) || !isfinite(number) ||
	    (*end && strcmp(end, "%") != 0))
		fail_usage("--fail-above takes a percentage such as 2.5, not '%s'", value);
	return number;
}

/* Returns "json", "flamegraph" or "text". */
static const char *choose_format(const struct options *options)
{
	const char *promised = options->json ? "json" : format_of_ending(options->output);

	return promised && (!strcmp(promised, "json") || !strcmp(promised, "flamegraph")) ? promised
											  : "text";
}

static enum status run_diff(const struct options *options)
{
	if (options->operand_count != SIDES)
		fail_usage(
			"diff takes two recordings, BEFORE and AFTER; see 'unwcore diff --help'");
	if (!strcmp(options->operands[BEFORE], "-") && !strcmp(options->operands[AFTER], "-"))
		fail_usage("only one of the recordings can be standard input");

	uint64_t top = options->top ? option_number("--top", options->top, 0, UINT32_MAX) : 0;
	struct diff diff = {
		.most_rows = options->top && !top ? SIZE_MAX : top,
		.fail_above = options->fail_above ? read_percent(options->fail_above) : INFINITY,
	};
	struct unwcore_profile_options profile = { .format = UNWCORE_PROFILE_FOLDED,
						   .flags = UWC_PROFILE_MODULES };
	struct format format = {
		choose_format(options),		.profile = &profile, .begin = begin,
		.end_recording = end_recording, .end = end,
	};
	struct command_run run = { options, &format, .state = &diff };
	enum status status = run_recordings(&run);

	if (diff.slowdown <= diff.fail_above)
		return status;
	complain("significant slowdowns add %.1f%% to the whole, which is above %g%%",
		 diff.slowdown, diff.fail_above);
	return STATUS_SLOWER;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "show what has changed between two recordings",
	.operands = "BEFORE AFTER",
	.about =
		"Matches the functions of two recordings, also across a rebuild, and tells changes\n"
		"from sampling noise. The likeliest cause of a slowdown comes first. A name given\n"
		"to -o that ends with .json gives JSON, and with .svg a differential flame graph.\n",
	.examples = "  unwcore diff before.data after.data\n"
		    "  unwcore diff -o change.svg before.data after.data\n"
		    "  unwcore diff --fail-above 2 main.data branch.data\n",
	.groups = OPTIONS_DIFF | OPTIONS_PROFILE | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW |
		  OPTIONS_CHAINS | OPTIONS_NAMES | OPTIONS_FILTER | OPTIONS_RUN,
	.run = run_diff,
};
