/* SPDX-License-Identifier: MIT */
/* unwcore explain: each step of one sample. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/clock.h"
#include "cli/commands/commands.h"
#include "cli/run.h"

struct explanation {
	/* The chain as it was unwound, before the history stage. */
	struct unwcore_frame *frames;
	uint32_t frame_count;
	struct uwc_text *notes; /* the lines below each frame; there is one even with no frames */
	size_t note_count;
	size_t noted_frame;
};

/* Notes stay in order. Those beyond the last frame, such as on a refused caller, follow it. */
static void take_note(void *context, uint32_t frame, const char *topic, const char *words)
{
	struct explanation *explanation = context;

	if (frame > explanation->noted_frame)
		explanation->noted_frame = UWC_MIN(frame, explanation->note_count - 1);

	struct uwc_text *text = &explanation->notes[explanation->noted_frame];

	uwc_text_printf(text, "       %-12s ", topic);
	uwc_text_escaped(text, words);
	uwc_text_char(text, '\n');
}

/* Says what limits the dump, if the chain needed more of it. */
static void write_dump(struct uwc_text *text, const struct uwc_replay_sample *sample)
{
	uint64_t top = sample->record.stack_top;

	if (!sample->sp || sample->event->is_core_dump ||
	    (sample->end != UNWCORE_END_TRUNCATED && sample->end != UNWCORE_END_NO_STACK))
		return;
	if (sample->is_dump_cut)
		uwc_text_printf(text,
				"%" PRIu32 " bytes were asked for, but the memory at %#" PRIx64
				" was not paged in\n",
				sample->event->dump_size, sample->sp + sample->dump_bytes);
	if (top > sample->sp)
		uwc_text_printf(text, "the stack's mapping ends %" PRIu64 " bytes above sp\n",
				top - sample->sp);
}

static void write_header(struct uwc_text *text, const struct uwc_replay_sample *sample,
			 const struct unwcore_sample *raw)
{
	const struct unwcore_record *record = &sample->record;

	uwc_text_printf(text, "sample %" PRIu64 ": ", sample->number);
	uwc_text_escaped(text, record->comm);
	uwc_text_printf(
		text, ", pid %" PRId32 ", tid %" PRId32 ", time %" PRIu64 ".%09" PRIu64 ", ",
		record->pid, record->tid, record->time / NANOSECONDS, record->time % NANOSECONDS);
	uwc_text_escaped(text, sample->event->name);
	uwc_text_printf(text, "\n%s, %s mode, skew %s, repair %s", unwcore_arch_name(raw->arch),
			raw->flags & UNWCORE_SAMPLE_KERNEL ? "kernel" : "user",
			unwcore_skew_name(sample->skew), unwcore_repair_name(sample->repair));
	if (sample->skid != UNWCORE_SKID_UNKNOWN)
		uwc_text_printf(text, ", skid %" PRIu32, sample->skid);
	if (sample->sp)
		uwc_text_printf(text, ", sp %#" PRIx64, sample->sp);
	if (!sample->event->is_core_dump)
		uwc_text_printf(text, ", %" PRIu64 " bytes of stack", sample->dump_bytes);
	else if (record->field_text)
		uwc_text_printf(text, ", %s", record->field_text);
	uwc_text_char(text, '\n');
	write_dump(text, sample);
	if (sample->is_stored)
		uwc_text_string(
			text,
			"the recording has the chain but not the dump, so the steps cannot be shown; "
			"'unwcore record --keep-dumps' keeps it\n");
	uwc_text_char(text, '\n');
}

static void inspect(void *context, unwcore_worker *worker, const struct uwc_replay_sample *sample,
		    const struct unwcore_sample *raw)
{
	struct command_run *run = context;
	struct explanation *explanation = run->state;

	explanation->frame_count = sample->frame_count;
	explanation->frames = allocate(sample->frame_count, sizeof(*sample->frames));
	memcpy(explanation->frames, sample->frames, sample->frame_count * sizeof(*sample->frames));
	explanation->note_count = UWC_MAX(sample->frame_count, 1);
	explanation->notes = allocate(explanation->note_count, sizeof(*explanation->notes));
	write_header(&run->output.buffer, sample, raw);
	must(unwcore_explain(worker, sample->record.space, raw, take_note, explanation));
}

static void write_name(struct uwc_text *text, const struct unwcore_name *name)
{
	uwc_text_escaped(text, name->symbol ? name->symbol : "[unknown]");
	if (name->file) {
		uwc_text_string(text, " at ");
		uwc_text_escaped(text, name->file);
		uwc_text_printf(text, ":%" PRIu32, name->line);
	}
}

/* The frame's own function, and then those that were inlined into it, outermost first. */
static void describe(void *context, const struct uwc_frame_location *location,
		     const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	(void)context;
	write_name(text, &names[--count]);
	uwc_text_string(text, " (");
	uwc_text_escaped(text, location->module_info->path);
	uwc_text_printf(text, "+%#" PRIx64 ")\n", location->vaddr);
	while (count--) {
		uwc_text_printf(text, "       %-12s ", "inlined");
		write_name(text, &names[count]);
		uwc_text_char(text, '\n');
	}
}

static void write_frame(struct uwc_text *text, const struct uwc_replay_sample *sample, size_t index)
{
	const struct unwcore_frame *frame = &sample->frames[index];

	if (frame->flags & UNWCORE_FRAME_AFTER_GAP)
		uwc_text_string(text, "     (a gap: frames may be missing here)\n");
	uwc_text_printf(text, "#%-3zu %-8s %#" PRIx64 " ", index,
			unwcore_method_name(frame->method), frame->ip);
	uwc_text_add(text, sample->locations[index]->text, sample->locations[index]->text_size);
}

static void write_history(struct uwc_text *text, const struct uwc_replay_sample *unwound,
			  const struct uwc_replay_sample *sample)
{
	size_t same = 0;

	while (same < sample->frame_count && same < unwound->frame_count &&
	       sample->frames[same].ip == unwound->frames[same].ip)
		same++;
	if (same < sample->frame_count)
		uwc_text_printf(text, "\nOther samples %s:\n",
				same < unwound->frame_count ? "make another chain likelier"
							    : "continue the chain");
	for (; same < sample->frame_count; same++)
		write_frame(text, sample, same);
}

static void write_missing_file(struct uwc_text *text, const struct uwc_replay_sample *sample)
{
	if (!sample->frame_count || sample->end == UNWCORE_END_COMPLETE)
		return;

	const struct uwc_module_info *module =
		sample->locations[sample->frame_count - 1]->module_info;

	if (!is_missing(module))
		return;
	uwc_text_string(text, "\nThe last frame's file cannot be used: ");
	uwc_text_escaped(text, module->problem);
	uwc_text_char(text, '\n');
}

static void collect(struct command_run *run, const struct uwc_replay_sample *sample)
{
	struct explanation *explanation = run->state;
	struct uwc_text *text = &run->output.buffer;
	struct uwc_location_finder finder = { .locations = &run->locations };
	struct uwc_replay_sample unwound = *sample;
	uwc_location_list locations = { 0 };

	unwound.frames = explanation->frames;
	unwound.frame_count = explanation->frame_count;
	must(uwc_locations_find(&finder, (struct uwc_replay_sample *[]){ &unwound }, 1,
				&locations));
	for (size_t i = 0; i < explanation->note_count; i++) {
		if (i < unwound.frame_count)
			write_frame(text, &unwound, i);
		uwc_text_append(text, &explanation->notes[i]);
		uwc_text_free(&explanation->notes[i]);
	}
	write_history(text, &unwound, sample);
	write_missing_file(text, sample);
	uwc_text_printf(text, "\nend: %s\n", unwcore_end_name(sample->end));
	uwc_location_finder_free(&finder);
	free(locations.items);
}

static void end(struct command_run *run)
{
	struct explanation *explanation = run->state;

	if (!explanation->frames)
		fail("there is no sample %" PRIu64 ": the recording has %" PRIu64
		     ", numbered from 0",
		     *run->only_sample, run->summary.seen);
	free(explanation->frames);
	free(explanation->notes);
}

static enum status run_explain(const struct options *options)
{
	static const struct format explainer = {
		.has_lines = true,
		.inspect = inspect,
		.describe = describe,
		.collect = collect,
		.end = end,
	};

	if (!options->sample)
		fail_usage("--sample N is needed; see 'unwcore explain --help'");

	uint64_t number = option_number("--sample", options->sample, 0, INT64_MAX);
	struct explanation explanation = { 0 };
	struct command_run run = { options, &explainer, &explanation, .is_silent = true,
				   .only_sample = &number };

	return run_recordings(&run);
}

const struct command explain_command = {
	.name = "explain",
	.summary = "show each step of one sample",
	.operands = "--sample N [FILE|DIR|-]",
	.about = "Shows each step of one sample: its instruction, rule, repair and stack slots.\n"
		 "Sample N is line N+1 of 'unwcore replay --format jsonl' without filters.\n",
	.examples = "  unwcore explain --sample 12 perf.data\n",
	.groups = OPTIONS_EXPLAIN | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW | OPTIONS_CHAINS |
		  OPTIONS_NAMES | OPTIONS_CORE,
	.run = run_explain,
};
