/* SPDX-License-Identifier: MIT */
/* unwcore verify: unwinds each sample again with libunwind, and says where the chains differ. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/advice/recorder.h"
#include "cli/commands/commands.h"
#include "cli/filter_hints.h"
#include "cli/open.h"
#include "cli/verify/libunwind.h"
#include "replay/escape.h"
#include "replay/read_stage.h"
#include "replay/unwind_stage.h"

/* More than the largest dump can hold. */
#define FRAMES_MAX 16384
#define DEFAULT_EXAMPLES 2
#define EXAMPLES_MAX 1000000

enum outcome {
	OUTCOME_SAME,
	OUTCOME_REPAIRED,
	OUTCOME_NO_TABLE,
	OUTCOME_OUTSIDE_DUMP,
	OUTCOME_THEIRS_SHORT,
	OUTCOME_PAST_ROOT,
	OUTCOME_OURS_SHORT,
	OUTCOME_CONFLICT,
	OUTCOME_COUNT,
};

static const struct {
	const char *name, *meaning;
} outcomes[OUTCOME_COUNT] = {
	[OUTCOME_SAME] = { "same", "the chains are equal" },
	[OUTCOME_REPAIRED] = { "repaired", "unwcore allowed for skew, which libunwind does not" },
	[OUTCOME_NO_TABLE] = { "no-table", "libunwind found no rule, so it guessed or stopped" },
	[OUTCOME_OUTSIDE_DUMP] = { "outside-dump", "libunwind needed memory outside the dump" },
	[OUTCOME_THEIRS_SHORT] = { "libunwind-short", "libunwind stops earlier" },
	[OUTCOME_PAST_ROOT] = { "past-root", "libunwind goes on beyond unwcore's root" },
	[OUTCOME_OURS_SHORT] = { "unwcore-short", "unwcore stops earlier" },
	[OUTCOME_CONFLICT] = { "conflict", "they name different callers" },
};

/* The two chains of one sample. */
struct chain_pair {
	const struct unwcore_frame *ours; /* without the kernel's frames */
	size_t our_count;
	const struct uwc_replay_sample *sample;
	struct libunwind_chain theirs;
	bool repaired; /* skew has shaped unwcore's chain */
	size_t shared; /* frames from the leaf on */
};

struct verify {
	const struct options *options;
	struct filter_hints hints;
	uint64_t example_limit;
	struct libunwind *libunwind;
	uint64_t compared, no_dump, foreign;
	uint32_t foreign_arch;
	uint64_t counts[OUTCOME_COUNT];
	struct uwc_text examples[OUTCOME_COUNT];
	struct unwcore_frame unrepaired[FRAMES_MAX];
	uint64_t ips[FRAMES_MAX];
};

static enum outcome classify(const struct chain_pair *pair)
{
	bool ours_end = pair->shared == pair->our_count;
	bool theirs_end = pair->shared == pair->theirs.count;

	if (ours_end && theirs_end)
		return OUTCOME_SAME;
	if (pair->repaired)
		return OUTCOME_REPAIRED;
	if (pair->theirs.first_guess <= pair->shared)
		return OUTCOME_NO_TABLE;
	if (theirs_end)
		return pair->theirs.end == LIBUNWIND_OUTSIDE_DUMP ? OUTCOME_OUTSIDE_DUMP
								  : OUTCOME_THEIRS_SHORT;
	if (ours_end)
		return pair->sample->end == UNWCORE_END_COMPLETE ? OUTCOME_PAST_ROOT
								 : OUTCOME_OURS_SHORT;
	return OUTCOME_CONFLICT;
}

static void add_module(struct uwc_text *text, unwcore_module *module)
{
	struct unwcore_module_info info = { .size = sizeof(info) };

	if (module)
		must(unwcore_module_get_info(module, &info));
	uwc_text_string(text, " (");
	uwc_text_escaped(text, module ? info.path : "no mapping");
	uwc_text_char(text, ')');
}

static void add_our_frame(struct uwc_text *text, const struct unwcore_frame *frame)
{
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;

	must(unwcore_symbolize(frame, 1, sizeof(*frame), NULL, &names));
	uwc_text_printf(text, "%#" PRIx64, frame->ip);
	if (unwcore_names_get(names, 0, 0, &name) >= 0 && name.symbol) {
		uwc_text_char(text, ' ');
		uwc_text_escaped(text, name.symbol);
	}
	unwcore_names_free(names);
	add_module(text, frame->module);
	uwc_text_printf(text, " by %s", unwcore_method_name(frame->method));
}

static void add_their_frame(struct uwc_text *text, const unwcore_space *space, uint64_t ip)
{
	struct unwcore_mapping mapping;
	bool mapped = unwcore_space_find(space, ip, &mapping, sizeof(mapping)) >= 0;

	uwc_text_printf(text, "%#" PRIx64, ip);
	add_module(text, mapped ? mapping.module : NULL);
}

static void add_example(struct uwc_text *text, const struct chain_pair *pair)
{
	static const char *const their_ends[] = {
		[LIBUNWIND_ROOT] = "no caller",
		[LIBUNWIND_OUTSIDE_DUMP] = "unreadable memory",
		[LIBUNWIND_FAILED] = "error",
		[LIBUNWIND_FULL] = "too deep",
	};

	uwc_text_printf(text, "  sample %" PRIu64 ", frame %zu", pair->sample->number,
			pair->shared);
	if (pair->shared) {
		uwc_text_string(text, "\n    caller of  ");
		add_our_frame(text, &pair->ours[pair->shared - 1]);
	}
	uwc_text_string(text, "\n    unwcore    ");
	if (pair->shared < pair->our_count)
		add_our_frame(text, &pair->ours[pair->shared]);
	else
		uwc_text_printf(text, "ends: %s", unwcore_end_name(pair->sample->end));
	if (pair->sample->repair != UNWCORE_REPAIR_NONE)
		uwc_text_printf(text, ", repair: %s", unwcore_repair_name(pair->sample->repair));
	uwc_text_string(text, "\n    libunwind  ");
	if (pair->shared < pair->theirs.count)
		add_their_frame(text, pair->sample->record.space, pair->theirs.ips[pair->shared]);
	else
		uwc_text_printf(text, "ends: %s", their_ends[pair->theirs.end]);
	uwc_text_char(text, '\n');
}

/* Whether the chain would be another if the sample had no skew. */
static bool skew_matters(struct verify *verify, unwcore_worker *worker,
			 const struct uwc_replay_sample *sample, struct unwcore_sample raw)
{
	struct unwcore_result result = { .size = sizeof(result) };

	if (raw.skew == UNWCORE_SKEW_NONE)
		return false;
	raw.skew = UNWCORE_SKEW_NONE;
	must(unwcore_unwind(worker, sample->record.space, &raw, verify->unrepaired, FRAMES_MAX,
			    sizeof(*verify->unrepaired), &result));
	if (result.frame_count != sample->frame_count)
		return true;
	for (size_t i = 0; i < sample->frame_count; i++)
		if (verify->unrepaired[i].ip != sample->frames[i].ip)
			return true;
	return false;
}

static void compare(void *context, unwcore_worker *worker, const struct uwc_replay_sample *sample,
		    const struct unwcore_sample *raw)
{
	struct verify *verify = context;
	struct chain_pair pair = {
		.ours = sample->frames,
		.our_count = sample->frame_count,
		.sample = sample,
		.theirs = { .ips = verify->ips, .capacity = FRAMES_MAX },
		.repaired = sample->repair != UNWCORE_REPAIR_NONE ||
			    skew_matters(verify, worker, sample, *raw),
	};

	must(libunwind_unwind(verify->libunwind, sample->record.space, raw, &pair.theirs));
	for (; pair.our_count && pair.ours->method == UNWCORE_METHOD_KERNEL; pair.our_count--)
		pair.ours++;
	while (pair.shared < pair.our_count && pair.shared < pair.theirs.count &&
	       pair.ours[pair.shared].ip == pair.theirs.ips[pair.shared])
		pair.shared++;

	enum outcome outcome = classify(&pair);

	verify->compared++;
	if (verify->counts[outcome]++ < verify->example_limit && outcome != OUTCOME_SAME)
		add_example(&verify->examples[outcome], &pair);
}

static enum uwc_selection select_sample(void *context, const struct uwc_replay_sample *sample,
					const struct unwcore_sample *raw)
{
	struct verify *verify = context;

	filter_hints_add(&verify->hints, &verify->options->filter, sample);
	if (!filter_takes_sample(&verify->options->filter, sample))
		return UWC_SKIPPED;
	if (libunwind_accepts(raw))
		return UWC_SELECTED;
	if (raw->stack_size && raw->arch != libunwind_arch()) {
		verify->foreign++;
		verify->foreign_arch = raw->arch;
	} else {
		verify->no_dump++;
	}
	return UWC_SKIPPED;
}

static void print_report(struct verify *verify)
{
	printf("Compared %" PRIu64 " samples with libunwind.\n", verify->compared);
	if (verify->no_dump)
		printf("Left out %" PRIu64 " without a stack dump.\n", verify->no_dump);
	if (verify->foreign)
		printf("Left out %" PRIu64 " of another architecture.\n", verify->foreign);
	putchar('\n');
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		if (verify->counts[i])
			printf("%-16s%9" PRIu64 " %6.2f%%  %s\n", outcomes[i].name,
			       verify->counts[i],
			       100.0 * (double)verify->counts[i] / (double)verify->compared,
			       outcomes[i].meaning);
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		if (verify->examples[i].size)
			printf("\nExamples of %s:\n%s", outcomes[i].name,
			       must_string(&verify->examples[i]));
}

/* Each sample stands alone, so this runs only the first two stages of a replay. */
static enum status verify_recording(struct verify *verify, const char *recording)
{
	struct uwc_replay_settings settings = { .is_skew_forced = verify->options->force_skew,
						.always_measures = true,
						.select = select_sample,
						.inspect = compare,
						.context = verify };
	unwcore_store *root = open_store(verify->options, &recording, 1);
	unwcore_store *store = open_scope(verify->options, root, recording);
	unwcore_reader *reader = open_reader(verify->options, store, recording, 0);
	struct uwc_replay_events events = { 0 };
	struct uwc_read_stage read = { &settings, reader, &events, .store = store };
	struct uwc_batch_queue queue = { 0 };
	struct uwc_unwind_stage *unwind;

	if (recorder_of(reader).is_core_dump)
		fail("%s: verify compares the samples of perf, and this is a core dump",
		     recording_name(recording));
	must(uwc_unwind_stage_new(store, &settings, &unwind));
	verify->libunwind = libunwind_new();
	must_allocate(verify->libunwind);
	for (bool has_samples = true; has_samples;) {
		struct uwc_unwind_batch *batch = uwc_batch_queue_take_spare(&queue);

		must_allocate(batch);
		has_samples = must_decode(uwc_read_stage_next(&read, batch));
		if (has_samples)
			must_decode(uwc_unwind_stage_run(unwind, batch));
		uwc_batch_queue_give_back(&queue, batch);
	}

	enum status status = reader_status(reader, recording, read.reader_result);

	libunwind_free(verify->libunwind);
	uwc_unwind_stage_free(unwind);
	uwc_batch_queue_free(&queue);
	uwc_read_stage_free(&read);
	uwc_replay_events_free(&events);
	unwcore_reader_close(reader);
	unwcore_store_free(store);
	unwcore_store_free(root);
	return status;
}

static enum status run_verify(const struct options *options)
{
	uint64_t example_limit =
		options->examples ? option_number("--examples", options->examples, 0, EXAMPLES_MAX)
				  : DEFAULT_EXAMPLES;
	const char *problem = libunwind_load();

	if (problem)
		fail("verify needs libunwind for x86_64: %s", problem);

	const char *recording = options_recording(options);
	struct verify *verify = allocate(1, sizeof(*verify));

	verify->options = options;
	verify->example_limit = example_limit;

	enum status status = verify_recording(verify, recording);

	if (filter_hints_print(&verify->hints, true))
		exit(STATUS_FAILED);
	filter_hints_free(&verify->hints);
	if (!verify->compared && verify->foreign)
		fail("%s: libunwind unwinds only %s here, and the samples' architecture is %s",
		     recording_name(recording), unwcore_arch_name(libunwind_arch()),
		     unwcore_arch_name(verify->foreign_arch));
	if (!verify->compared)
		fail("%s: no sample to compare has a stack dump; use 'unwcore record "
		     "--keep-dumps' or 'perf record --call-graph dwarf'",
		     recording_name(recording));
	print_report(verify);
	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		uwc_text_free(&verify->examples[i]);
	free(verify);
	return status;
}

const struct command verify_command = {
	.name = "verify",
	.summary = "compare the chains with those of libunwind",
	.operands = "[FILE|DIR|-]",
	.about = "Unwinds each sample with both unwcore and libunwind, and reports where the two\n"
		 "differ and why. Each sample stands alone, so nothing is stitched. A difference\n"
		 "is no failure: 'unwcore explain --sample N' shows the evidence for an example.\n",
	.examples = "  unwcore verify perf.data\n"
		    "  unwcore verify --skew none --examples 10 perf.data\n",
	.groups = OPTIONS_VERIFY | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW | OPTIONS_FILTER,
	.run = run_verify,
};
