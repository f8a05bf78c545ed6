/* SPDX-License-Identifier: MIT */
/* The closing summary on standard error. */
#include "cli/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/run.h"
#include "cli/warnings.h"

#define MAX_REASONS 4
#define MAX_MODULES 50
#define DUMP_STEP 1024

static const char *const advice[ENUM_SLOTS] = {
	[UNWCORE_END_TRUNCATED] = "the stack goes on beyond the dump",
	[UNWCORE_END_NO_MAPPING] =
		"no mmap record holds the code: exec, exit, --switch-output or --overwrite",
	[UNWCORE_END_NO_BINARY] = "give the files with --sysroot, --buildid-dir or DEBUGINFOD_URLS",
	[UNWCORE_END_NO_RULE] = "no caller checks out; build with -fasynchronous-unwind-tables",
	[UNWCORE_END_BAD_FRAME] = "the stack and the unwind table disagree; see 'unwcore stats'",
	[UNWCORE_END_NO_REGISTER] = "a register was not sampled; record without --user-regs",
	[UNWCORE_END_NO_STACK] = "no user stack: kernel threads, or no --call-graph dwarf",
	[UNWCORE_END_UNKNOWN_ARCH] = "only x86_64, arm and aarch64 code is unwound",
	[UNWCORE_END_SKEW] = "no repair checks out; record a plain event, such as -e cycles",
	[UNWCORE_END_TOO_DEEP] = "the chain is past the limit on frames",
	[UNWCORE_END_OTHER_STACK] = "the callers are on another stack, which perf does not copy",
	[UNWCORE_END_RECORDED] = "the kernel's chain stops; record with --call-graph dwarf",
	[UNWCORE_END_STRICT] = "--strict leaves out frames that are only likely",
};

/* The bytes from sp to the root of a stack that the dump did not hold, or 0 if not known. */
static uint64_t stack_size(const struct uwc_replay_sample *sample)
{
	uint64_t top = sample->record.stack_top;

	if (sample->end == UNWCORE_END_COMPLETE) {
		size_t i = sample->frame_count;

		while (i > 1 && !sample->frames[i - 1].cfa)
			i--;
		top = sample->frames[i - 1].cfa;
	}
	return sample->sp && top > sample->sp ? top - sample->sp : 0;
}

static void add_short_dump(struct summary *summary, const struct uwc_replay_sample *sample)
{
	uint64_t size = stack_size(sample);

	if (sample->is_dump_cut)
		summary->cut_dumps += sample->end == UNWCORE_END_TRUNCATED;
	else if (size <= sample->event->dump_size)
		summary->unmeasured++;
	else if (size > MAX_DUMP_BYTES)
		summary->beyond_any_dump++;
	else if (size > summary->needed_dump)
		summary->needed_dump = size;
}

void summary_add(struct summary *summary, const struct uwc_replay_sample *sample)
{
	summary->seen++;
	if (!sample->is_selected)
		return;

	size_t count = sample->frame_count;
	bool is_stitched = count && sample->frames[count - 1].method == UNWCORE_METHOD_STITCHED;

	summary->samples++;
	summary->ends[slot_of(sample->end)]++;
	summary->skews[slot_of(sample->skew)]++;
	summary->repairs[slot_of(sample->repair)]++;
	summary->stitched += is_stitched;
	EXTEND(summary->events, (size_t)sample->event->index + 1);

	struct event_totals *event = &summary->events.items[sample->event->index];

	event->samples++;
	event->period = uwc_saturating_add(event->period, sample->record.period);
	if (count) {
		size_t module = sample->locations[count - 1]->module_info->index;

		EXTEND(summary->modules, module + 1);
		summary->modules.items[module].ends[slot_of(sample->end)]++;
	}
	if (is_stitched || sample->end == UNWCORE_END_TRUNCATED)
		add_short_dump(summary, sample);
}

void summary_add_recording(struct summary *summary, const unwcore_reader *reader)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };

	must(unwcore_reader_get_info(reader, &info));
	summary->lost_records = uwc_saturating_add(summary->lost_records, info.lost_records);
	summary->lost_samples = uwc_saturating_add(summary->lost_samples, info.lost_samples);
	summary->late_records += info.late_records;
	summary->unknown_records += info.unknown_records;
}

static int compare_modules(const void *left, const void *right)
{
	const struct uwc_module_info *a = ((const struct module_totals *)left)->module;
	const struct uwc_module_info *b = ((const struct module_totals *)right)->module;
	int order = strcmp(a->path, b->path);

	if (!order)
		order = strcmp(a->build_id, b->build_id);
	return order ? order : strcmp(a->problem ? a->problem : "", b->problem ? b->problem : "");
}

void summary_finish(struct command_run *run)
{
	struct summary *summary = &run->summary;
	size_t count = run->locations.modules.all.count;

	EXTEND(summary->events, run->events.all.count);
	EXTEND(summary->modules, count);
	for (size_t i = 0; i < count; i++)
		summary->modules.items[i].module = run->locations.modules.all.items[i];
	if (count)
		qsort(summary->modules.items, count, sizeof(struct module_totals), compare_modules);
}

void summary_free(struct summary *summary)
{
	free(summary->events.items);
	free(summary->modules.items);
}

uint64_t summary_enough_dump(const struct summary *summary)
{
	uint64_t size = (summary->needed_dump + DUMP_STEP - 1) / DUMP_STEP * DUMP_STEP;

	return size > MAX_DUMP_BYTES || summary->beyond_any_dump ? MAX_DUMP_BYTES : size;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void say_totals(const struct summary *summary, struct uwc_text *text)
{
	uint64_t repaired = summary->samples - summary->repairs[UNWCORE_REPAIR_NONE];

	if (!summary->samples) {
		uwc_text_string(text, summary->seen ? "unwcore: no sample passes the filters\n"
						    : "unwcore: the recording has no samples\n");
		return;
	}
	uwc_text_printf(text, "unwcore: %" PRIu64 " sample%s", summary->samples,
			plural(summary->samples));
	if (summary->seen > summary->samples)
		uwc_text_printf(text, " of %" PRIu64, summary->seen);
	uwc_text_printf(text, ", %.1f%% complete",
			percent(summary->ends[UNWCORE_END_COMPLETE], summary->samples));
	if (repaired)
		uwc_text_printf(text, ", %" PRIu64 " repaired for skew", repaired);
	if (summary->stitched)
		uwc_text_printf(text, ", %" PRIu64 " stitched from other samples",
				summary->stitched);
	uwc_text_char(text, '\n');
}

static void say_reasons(const struct summary *summary, struct uwc_text *text)
{
	uint64_t ends[ENUM_SLOTS];

	memcpy(ends, summary->ends, sizeof(ends));
	ends[UNWCORE_END_COMPLETE] = 0;
	for (int said = 0; said < MAX_REASONS; said++) {
		uint32_t most = 0;

		for (uint32_t end = 0; end < ENUM_SLOTS; end++)
			if (ends[end] > ends[most])
				most = end;
		if (!ends[most])
			break;
		uwc_text_printf(text, "  %" PRIu64 " (%.1f%%) %s: %s\n", ends[most],
				percent(ends[most], summary->samples), unwcore_end_name(most),
				advice[most] ? advice[most] : "see 'unwcore explain'");
		ends[most] = 0;
	}
}

static void say_dump_size(const struct summary *summary, struct uwc_text *text)
{
	uint64_t enough = summary_enough_dump(summary);

	if (summary->beyond_any_dump)
		uwc_text_printf(
			text,
			"  --call-graph dwarf,%d, perf's largest dump, would hold all but %" PRIu64
			" stack%s\n",
			MAX_DUMP_BYTES, summary->beyond_any_dump, plural(summary->beyond_any_dump));
	else if (enough)
		uwc_text_printf(text, "  --call-graph dwarf,%" PRIu64 " would have been enough%s\n",
				enough,
				summary->unmeasured ? " for every stack of known size" : "");
	else if (summary->unmeasured)
		uwc_text_printf(text, "  record a larger dump, up to --call-graph dwarf,%d\n",
				MAX_DUMP_BYTES);
	if (summary->cut_dumps)
		uwc_text_printf(text,
				"  %" PRIu64
				" dump%s ended early, at a stack page that was not in memory\n",
				summary->cut_dumps, plural(summary->cut_dumps));
}

static void say_problem(const struct uwc_module_info *module, struct uwc_text *text)
{
	uwc_text_string(text, "  ");
	if (!strstr(module->problem, module->path)) {
		uwc_text_escaped(text, module->path);
		uwc_text_string(text, ": ");
	}
	uwc_text_escaped(text, module->problem);
	uwc_text_char(text, '\n');
}

/* Recording build-ids does not help the vdso, or a file that has none. */
static bool could_be_verified(const struct uwc_module_info *module)
{
	return module->is_unverified && !module->problem && *module->build_id &&
	       module->path[0] != '[';
}

static void say_modules(const struct summary *summary, struct uwc_text *text)
{
	size_t missing = 0, unverified = 0;
	const char *previous = "";

	for (size_t i = 0; i < summary->modules.count; i++) {
		const struct uwc_module_info *module = summary->modules.items[i].module;

		unverified += could_be_verified(module);
		if (!is_missing(module))
			continue;
		warnings_forget(module->path, module->problem);
		if (!strcmp(module->path, previous))
			continue;
		previous = module->path;
		if (missing++ < MAX_MODULES)
			say_problem(module, text);
	}
	if (missing > MAX_MODULES)
		uwc_text_printf(text, "  and %zu more such files, which 'unwcore stats' lists\n",
				missing - MAX_MODULES);
	if (unverified)
		uwc_text_printf(
			text,
			"  %zu file%s unverified, for want of a build-id; record with --buildid-mmap\n",
			unverified, plural(unverified));
}

static void say_losses(const struct summary *summary, struct uwc_text *text)
{
	if (summary->lost_records || summary->lost_samples)
		uwc_text_printf(text,
				"  perf lost %" PRIu64 " record%s and %" PRIu64
				" sample%s; record with a lower -F or a larger -m\n",
				summary->lost_records, plural(summary->lost_records),
				summary->lost_samples, plural(summary->lost_samples));
	if (summary->late_records)
		uwc_text_printf(text,
				"  %" PRIu64 " record%s came too late to be put in time order\n",
				summary->late_records, plural(summary->late_records));
}

static void say_events(const struct command_run *run, struct uwc_text *text)
{
	bool *has_samples = allocate(run->summary.events.count + 1, sizeof(bool));
	size_t sampled = 0;

	/* A hybrid CPU's events add up as one. */
	for (size_t i = 0; i < run->summary.events.count; i++) {
		uint32_t sum = run->events.all.items[i]->sum->index;

		if (run->summary.events.items[i].samples && !has_samples[sum]) {
			has_samples[sum] = true;
			sampled++;
		}
	}
	free(has_samples);
	if (sampled > 1 && run->format->profile)
		uwc_text_printf(text, "  %zu events are kept apart; choose one with --event\n",
				sampled);
}

void summary_print(const struct command_run *run)
{
	struct uwc_text text = { 0 };

	say_totals(&run->summary, &text);
	say_reasons(&run->summary, &text);
	say_dump_size(&run->summary, &text);
	say_modules(&run->summary, &text);
	warnings_take(&text);
	say_losses(&run->summary, &text);
	say_events(run, &text);
	fputs(must_string(&text), stderr);
	uwc_text_free(&text);
}
