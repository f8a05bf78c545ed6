/* SPDX-License-Identifier: MIT */
/* The closing summary on standard error. */
#include "cli/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/advice/explain_command.h"
#include "cli/run.h"
#include "cli/warnings.h"

#define MAX_CAUSES 4
#define MAX_MODULES 50

static struct chain_marks marks_of(const struct uwc_replay_sample *sample)
{
	const struct unwcore_frame *frames = sample->frames;
	size_t count = sample->frame_count, sure = sample->sure_frame_count;
	struct chain_marks marks = { sure, sure };

	/* Stitched frames come last, and have no gaps. */
	if (sure == count || (frames[sure].method == UNWCORE_METHOD_STITCHED &&
			      !(frames[sure].flags & UNWCORE_FRAME_AFTER_GAP)))
		return (struct chain_marks){ sure, count };
	while (marks.guess < count && !uwc_frame_is_guess(&frames[marks.guess]))
		marks.guess++;
	while (marks.gap < count && !(frames[marks.gap].flags & UNWCORE_FRAME_AFTER_GAP))
		marks.gap++;
	return marks;
}

/* Advice is about the recorded sample. */
static void add_causes_of_timed(struct summary *summary, const struct uwc_replay_sample *sample)
{
	struct uwc_replay_sample recorded = *sample;

	recorded.event = sample->stack_event;
	if (uwc_has_state_frame(sample)) {
		recorded.frames++;
		recorded.locations++;
		recorded.frame_count--;
		recorded.sure_frame_count--;
	}
	causes_add(&summary->causes, &recorded, marks_of(&recorded));
}

static void add_thread_of_core(struct summary *summary, const struct unwcore_record *record)
{
	summary->core_threads++;
	if (record->field_text && !summary->signals++)
		uwc_text_printf(&summary->first_signal, "  thread %" PRId32 " got %s\n",
				record->tid, record->field_text);
}

void summary_add(struct summary *summary, const struct uwc_replay_sample *sample)
{
	summary->seen++;
	summary->start_time = sample->start_time;
	summary->duration = UWC_MAX(summary->duration, time_from_start(sample));
	if (uwc_is_timed(sample))
		time_totals_add(&summary->times, sample);
	if (sample->event->is_core_dump)
		add_thread_of_core(summary, &sample->record);
	if (!sample->is_selected)
		return;
	if (sample->whole)
		sample = sample->whole;

	size_t count = sample->frame_count;
	struct chain_marks marks = marks_of(sample);

	summary->samples++;
	summary->without_stack += !!(sample->timed_flags & UWC_TIMED_NO_STACK);
	summary->ends[slot_of(sample->end)]++;
	summary->guessed += sample->end == UNWCORE_END_COMPLETE && marks.guess < count;
	if (!summary->wants_details)
		return;
	summary->skews[slot_of(sample->skew)]++;
	summary->repairs[slot_of(sample->repair)]++;
	summary->stitched += count && sample->frames[count - 1].method == UNWCORE_METHOD_STITCHED;
	summary->gaps += marks.gap < count;
	EXTEND(summary->events, (size_t)sample->event->index + 1);

	struct event_totals *event = &summary->events.items[sample->event->index];

	event->samples++;
	event->period = uwc_saturating_add(event->period, sample->record.period);
	if (count) {
		size_t module = sample->locations[count - 1]->module_info->index;

		EXTEND(summary->modules, module + 1);
		summary->modules.items[module].ends[slot_of(sample->end)]++;
	}
	if (sample->stack_event)
		add_causes_of_timed(summary, sample);
	else if (!uwc_is_timed(sample))
		causes_add(&summary->causes, sample, marks);
}

void summary_end_samples(struct command_run *run)
{
	struct summary *summary = &run->summary;

	if (summary->wants_details)
		jit_notes_add_recording(&summary->jit_notes, &run->locations, &summary->causes);
}

/* Advice on a whole run is given only if it holds for each recording that it is about. */
static void agree(const char **advice, const char *more)
{
	*advice = !*advice || !strcmp(*advice, more) ? more : "";
}

void summary_add_recording(struct summary *summary, const unwcore_reader *reader)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };
	struct recorder recorder = recorder_of(reader);

	must(unwcore_reader_get_info(reader, &info));
	if (!summary->command.size)
		uwc_text_string(&summary->command, info.command);
	causes_end_recording(&summary->causes, reader, &recorder);
	agree(&summary->build_id_advice, advice_on_build_ids(&recorder));
	if (info.lost_records || info.lost_samples) {
		agree(&summary->loss_advice, advice_on_losses(&recorder));
		summary->is_own_loss = recorder.is_unwcore;
	}
	summary->filtered_samples =
		uwc_saturating_add(summary->filtered_samples, info.filtered_samples);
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

	causes_finish(&summary->causes, run->options);
	EXTEND(summary->events, run->events.all.count);
	EXTEND(summary->modules, count);
	for (size_t i = 0; i < count; i++)
		summary->modules.items[i].module = run->locations.modules.all.items[i];
	if (count)
		qsort(summary->modules.items, count, sizeof(struct module_totals), compare_modules);
}

void summary_free(struct summary *summary)
{
	causes_free(&summary->causes);
	jit_notes_free(&summary->jit_notes);
	uwc_text_free(&summary->command);
	uwc_text_free(&summary->first_signal);
	free(summary->events.items);
	free(summary->modules.items);
}

void summary_say_shares(const struct summary *summary, struct uwc_text *text)
{
	uint64_t chains = summary->samples - summary->without_stack;

	if (summary->without_stack)
		uwc_text_printf(text, "%" PRIu64 " with a stack%s", chains, chains ? ", " : "");
	if (chains || !summary->without_stack)
		uwc_text_printf(text, "%.1f%% complete", percent(summary_unwound(summary), chains));
	if (summary->guessed)
		uwc_text_printf(text, " by unwinding, %.1f%% by a guess",
				percent(summary->guessed, chains));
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
	uwc_text_printf(text, "unwcore: %" PRIu64 " %s%s", summary->samples,
			summary->core_threads == summary->seen ? "thread" : "sample",
			plural(summary->samples));
	if (summary->seen > summary->samples)
		uwc_text_printf(text, " of %" PRIu64, summary->seen);
	uwc_text_string(text, ", ");
	summary_say_shares(summary, text);
	if (summary->causes.start_up_chains)
		uwc_text_printf(text, ", %.1f%% reach the start-up code",
				percent(summary->causes.start_up_chains, summary->samples));
	if (summary->gaps)
		uwc_text_printf(text, ", %" PRIu64 " with a gap", summary->gaps);
	if (repaired)
		uwc_text_printf(text, ", %" PRIu64 " repaired for skew", repaired);
	if (summary->stitched)
		uwc_text_printf(text, ", %" PRIu64 " stitched from other samples",
				summary->stitched);
	uwc_text_char(text, '\n');
}

void summary_say_causes(const struct command_run *run, size_t most, struct uwc_text *text)
{
	const struct summary *summary = &run->summary;

	for (size_t i = 0; i < UWC_MIN(summary->causes.all.count, most); i++) {
		const struct cause *cause = &summary->causes.all.items[i];

		uwc_text_printf(text, "  %" PRIu64 " (%.1f%%) %s: %s\n      ", cause->tally.chains,
				percent(cause->tally.chains, summary->samples), cause->reason,
				cause->advice);
		write_explain_command(run->options, cause->tally, text);
		uwc_text_char(text, '\n');
	}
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
		uwc_text_printf(text, "  %zu file%s unverified, for want of a build-id%s\n",
				unverified, plural(unverified), summary->build_id_advice);
}

static void say_losses(const struct summary *summary, struct uwc_text *text)
{
	uint64_t records = summary->lost_records, samples = summary->lost_samples;

	/* The kernel does not say what kind of record it had no room for. */
	if (summary->is_own_loss && records && !samples)
		uwc_text_printf(text,
				"  the recorder lost %" PRIu64
				" record%s, most likely of samples%s\n",
				records, plural(records), summary->loss_advice);
	else if (summary->is_own_loss && samples && !records)
		uwc_text_printf(text, "  the recorder lost %" PRIu64 " sample%s%s\n", samples,
				plural(samples), summary->loss_advice);
	else if (records || samples)
		uwc_text_printf(text, "  %s lost %" PRIu64 " record%s and %" PRIu64 " sample%s%s\n",
				summary->is_own_loss ? "the recorder" : "perf", records,
				plural(records), samples, plural(samples), summary->loss_advice);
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
		uwc_text_printf(text, "  %zu events are kept apart%s\n", sampled,
				run->options->filter.events.count ? ""
								  : "; choose one with --event");
}

void summary_print(const struct command_run *run)
{
	struct uwc_text text = { 0 };

	say_totals(&run->summary, &text);
	if (run->summary.signals == 1)
		uwc_text_append(&text, &run->summary.first_signal);
	time_totals_say(&run->summary.times, run->summary.causes.is_by_unwcore, &text);
	summary_say_causes(run, MAX_CAUSES, &text);
	say_modules(&run->summary, &text);
	jit_notes_say(&run->summary.jit_notes, run->options->is_live, &text);
	warnings_take(&text);
	say_losses(&run->summary, &text);
	say_events(run, &text);
	if (run->summary.counts_switches)
		uwc_text_string(
			&text,
			"  context switches are counted, however long the waits; --weight off-cpu weighs them by time\n");
	fputs(must_string(&text), stderr);
	uwc_text_free(&text);
}
