/* SPDX-License-Identifier: MIT */
/* unwcore stats: how the chains of a recording came out, as text or JSON. */
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/run.h"
#include "cli/stats/threads.h"
#include "cli/stats/writer.h"

/* Longer skids are counted with this one. */
#define MAX_SKID 255

struct stats {
	struct report report;
	struct thread_list threads;
	uint64_t methods[ENUM_SLOTS];
	uint64_t inferred; /* chains with such a frame */
	uint64_t skids[MAX_SKID + 1];
};

static void collect(struct command_run *run, const struct uwc_replay_sample *sample)
{
	struct stats *stats = run->state;
	uint64_t inferred = stats->methods[UNWCORE_METHOD_INFERRED];

	thread_list_add(&stats->threads, sample);
	for (size_t i = 0; i < sample->frame_count; i++)
		stats->methods[slot_of(sample->frames[i].method)]++;
	stats->inferred += stats->methods[UNWCORE_METHOD_INFERRED] != inferred;
	if (sample->skid != UNWCORE_SKID_UNKNOWN)
		stats->skids[UWC_MIN(sample->skid, MAX_SKID)]++;
}

static uint64_t sum(const uint64_t *counts, size_t count)
{
	uint64_t total = 0;

	while (count--)
		total += counts[count];
	return total;
}

/* Adds a count for each value of an enumeration, with its share. */
static void add_counts(struct report *report, const char *key, const char *heading,
		       const uint64_t *counts, const char *(*name_of)(uint32_t))
{
	report_open(report, key, heading, REPORT_MAP);
	for (uint32_t i = 0; i < ENUM_SLOTS; i++)
		if (counts[i])
			report_share(report, name_of(i), name_of(i), counts[i],
				     sum(counts, ENUM_SLOTS));
	report_close(report);
}

static void add_totals(struct stats *stats, const struct summary *summary)
{
	struct report *report = &stats->report;
	uint64_t samples = summary->samples;
	const struct short_dump_totals *dumps = &summary->causes.dumps.totals;
	uint64_t too_deep = short_dumps_too_deep(dumps);
	uint64_t enough = too_deep ? MAX_DUMP_BYTES : short_dumps_enough(dumps);

	report_number(report, "samples", "samples", samples);
	report_share(report, "complete", "complete", summary->ends[UNWCORE_END_COMPLETE], samples);
	report_share(report, "unwound", "  by unwinding", summary_unwound(summary), samples);
	report_share(report, "guessed", "  by a guess", summary->guessed, samples);
	report_share(report, "gaps", "with a gap", summary->gaps, samples);
	report_share(report, "repaired", "repaired for skew",
		     samples - summary->repairs[UNWCORE_REPAIR_NONE], samples);
	report_share(report, "inferred", "with an inferred frame", stats->inferred, samples);
	report_share(report, "stitched", "with stitched frames", summary->stitched, samples);
	report_number(report, "frames", "frames", sum(stats->methods, ENUM_SLOTS));
	report_number(report, "enough_dump_size",
		      enough && !too_deep ? "dump size that is enough" : NULL, enough);
	report_number(report, "beyond_any_dump", "stacks beyond any dump", too_deep);
	report_number(report, "cut_dumps", "dumps cut by the kernel",
		      dumps->truncated[SHORT_DUMP_CUT].chains);
	report_number(report, "lost_records", "lost records", summary->lost_records);
	report_number(report, "lost_samples", "lost samples", summary->lost_samples);
	report_number(report, "filtered_samples", "dropped by a BPF filter",
		      summary->filtered_samples);
	report_number(report, "late_records", "late records", summary->late_records);
	report_number(report, "unknown_records", "unknown records", summary->unknown_records);
	report_time(report, "start_time", "start, in seconds", summary->start_time);
	report_time(report, "duration", "duration", summary->duration);
}

static void add_measured_skid(struct report *report, const struct unwcore_skid *skid)
{
	report_open(report, "measured_skid", "measured skid", REPORT_MAP);
	report_number(report, "one_late_percent", "% one instruction late", skid->one_late_percent);
	report_number(report, "max_skid", skid->one_late_percent < 100 ? "the rest up to" : NULL,
		      skid->max_skid);
	report_number(report, "probes", "samples that show it", skid->probes);
	report_close(report);
}

static void add_events(struct report *report, const struct command_run *run)
{
	report_open(report, "events", "Events", REPORT_LIST);
	for (size_t i = 0; i < run->events.all.count; i++) {
		const struct uwc_replay_event *event = run->events.all.items[i];
		const struct event_totals *totals = &run->summary.events.items[i];

		report_open_item(report, "name", event->name);
		report_number(report, "samples", "samples", totals->samples);
		report_number(report, "period", "sum of periods", totals->period);
		report_number(report, "precise_ip", "precise_ip", event->precise_ip);
		report_number(report, "dump_size", "dump size", event->dump_size);
		if (event->skid.probes)
			add_measured_skid(report, &event->skid);
		report_close(report);
	}
	report_close(report);
}

static void add_skids(struct stats *stats)
{
	uint64_t total = sum(stats->skids, UWC_COUNT(stats->skids));

	report_open(&stats->report, "skid",
		    "Skid in instructions, where the interrupt's ip is known", REPORT_MAP);
	for (size_t i = 0; i < UWC_COUNT(stats->skids); i++) {
		char length[8];

		snprintf(length, sizeof(length), "%zu", i);
		if (stats->skids[i])
			report_share(&stats->report, length, length, stats->skids[i], total);
	}
	report_close(&stats->report);
}

static bool is_same_file(const struct uwc_module_info *a, const struct uwc_module_info *b)
{
	return !strcmp(a->path, b->path) && !strcmp(a->build_id, b->build_id);
}

/*
 * Modules with the same path and build-id, such as one file seen by several scopes, make one item.
 */
static void add_modules(struct report *report, const struct summary *summary)
{
	const struct module_totals *totals = summary->modules.items;
	size_t count = summary->modules.count;

	report_open(report, "modules", "Ends, by the module of the last frame", REPORT_LIST);
	for (size_t i = 0; i < count;) {
		const struct uwc_module_info *module = totals[i].module;
		const char *problem = NULL;
		uint64_t ends[ENUM_SLOTS] = { 0 };

		for (; i < count && is_same_file(module, totals[i].module); i++) {
			for (size_t end = 0; end < ENUM_SLOTS; end++)
				ends[end] += totals[i].ends[end];
			if (is_missing(totals[i].module))
				problem = totals[i].module->problem;
		}
		if (!problem && !sum(ends, ENUM_SLOTS))
			continue;
		report_open_item(report, "path", module->path);
		if (*module->build_id)
			report_string(report, "build_id", NULL, module->build_id);
		if (problem)
			report_string(report, "problem", "problem", problem);
		add_counts(report, "ends", NULL, ends, unwcore_end_name);
		report_close(report);
	}
	report_close(report);
}

static void add_causes(struct report *report, const struct command_run *run)
{
	const struct causes *causes = &run->summary.causes;

	if (!report->is_json) {
		uwc_text_string(report->text, causes->all.count ? "\nCauses\n" : "");
		summary_say_causes(run, SIZE_MAX, report->text);
		return;
	}
	report_open(report, "causes", NULL, REPORT_LIST);
	for (size_t i = 0; i < causes->all.count; i++) {
		const struct cause *cause = &causes->all.items[i];

		report_open_item(report, "reason", cause->reason);
		report_number(report, "chains", NULL, cause->tally.chains);
		report_string(report, "advice", NULL, cause->advice);
		report_number(report, "sample", NULL, cause->tally.sample);
		report_close(report);
	}
	report_close(report);
}

static void end(struct command_run *run)
{
	struct stats *stats = run->state;
	struct report *report = &stats->report;

	report_open(report, NULL, NULL, REPORT_MAP);
	add_totals(stats, &run->summary);
	add_events(report, run);
	thread_list_finish(&stats->threads, report, run->summary.samples);
	add_counts(report, "skew", "Skew cases", run->summary.skews, unwcore_skew_name);
	add_counts(report, "repairs", "Repairs, by kind of instruction", run->summary.repairs,
		   unwcore_repair_name);
	add_skids(stats);
	add_counts(report, "methods", "Frames, by method", stats->methods, unwcore_method_name);
	add_counts(report, "ends", "Ends", run->summary.ends, unwcore_end_name);
	add_modules(report, &run->summary);
	add_causes(report, run);
	report_close(report);
}

static enum status run_stats(const struct options *options)
{
	const char *format = options->format ? options->format : "text";
	struct stats stats = { .report.is_json = options->json || !strcmp(format, "json") };
	struct format counter = { stats.report.is_json ? "json" : "text", .collect = collect,
				  .end = end };
	struct command_run run = { options, &counter, &stats, .is_silent = true,
				   .summary.wants_details = true };

	if (strcmp(format, "text") != 0 && strcmp(format, "json") != 0)
		fail_usage("--format takes text or json, not '%s'", format);
	stats.report.text = &run.output.buffer;
	return run_recordings(&run);
}

const struct command stats_command = {
	.name = "stats",
	.summary = "count events, skew, repairs and why chains end",
	.operands = "[FILE|DIR|-]",
	.about = "Shows a recording's time span and threads, and counts its events, skew cases,\n"
		 "repairs, skid, methods and end reasons.\n",
	.examples = "  unwcore stats perf.data\n"
		    "  unwcore stats --json --comm sqlite3 perf.data\n",
	.groups = OPTIONS_STATS | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW | OPTIONS_CHAINS |
		  OPTIONS_FILTER | OPTIONS_RUN | OPTIONS_CORE,
	.run = run_stats,
};
