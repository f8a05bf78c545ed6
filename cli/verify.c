/* SPDX-License-Identifier: MIT */
/* unwcore verify: unwinds each sample again with libunwind, and says where the chains differ. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/meters.h"
#include "cli/setup.h"
#include "cli/text.h"
#include "cli/verify_libunwind.h"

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
struct pair {
	const struct unwcore_frame *ours; /* without the kernel's frames */
	size_t our_count;
	struct unwcore_result result;
	struct libunwind_chain theirs;
	bool repaired; /* skew has shaped unwcore's chain */
	size_t shared; /* frames from the leaf on */
};

struct verify {
	struct options options;
	uint64_t example_limit;
	unwcore_reader *reader;
	unwcore_worker *worker;
	struct meters meters;
	struct libunwind *libunwind;
	uint64_t samples, compared, no_dump, foreign;
	uint32_t foreign_arch;
	uint64_t counts[OUTCOME_COUNT];
	struct text examples[OUTCOME_COUNT];
	struct unwcore_frame frames[FRAMES_MAX];
	struct unwcore_frame unrepaired[FRAMES_MAX];
	uint64_t ips[FRAMES_MAX];
};

static enum outcome classify(const struct pair *pair)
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
		return pair->result.end == UNWCORE_END_COMPLETE ? OUTCOME_PAST_ROOT
								: OUTCOME_OURS_SHORT;
	return OUTCOME_CONFLICT;
}

static void add_module(struct text *text, unwcore_module *module)
{
	struct unwcore_module_info info = { .size = sizeof(info) };

	if (module)
		must(unwcore_module_get_info(module, &info));
	text_string(text, " (");
	text_escaped(text, module ? info.path : "no mapping");
	text_char(text, ')');
}

static void add_our_frame(struct text *text, const struct unwcore_frame *frame)
{
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;

	must(unwcore_symbolize(frame, 1, sizeof(*frame), NULL, &names));
	text_printf(text, "%#" PRIx64, frame->ip);
	if (unwcore_names_get(names, 0, 0, &name) >= 0 && name.symbol) {
		text_char(text, ' ');
		text_escaped(text, name.symbol);
	}
	unwcore_names_free(names);
	add_module(text, frame->module);
	text_printf(text, " by %s", unwcore_method_name(frame->method));
}

static void add_their_frame(struct text *text, const unwcore_space *space, uint64_t ip)
{
	struct unwcore_mapping mapping;
	bool mapped = unwcore_space_find(space, ip, &mapping, sizeof(mapping)) >= 0;

	text_printf(text, "%#" PRIx64, ip);
	add_module(text, mapped ? mapping.module : NULL);
}

static void add_example(struct text *text, uint64_t number, const unwcore_space *space,
			const struct pair *pair)
{
	static const char *const their_ends[] = {
		[LIBUNWIND_ROOT] = "no caller",
		[LIBUNWIND_OUTSIDE_DUMP] = "unreadable memory",
		[LIBUNWIND_FAILED] = "error",
		[LIBUNWIND_FULL] = "too deep",
	};

	text_printf(text, "  sample %" PRIu64 ", frame %zu", number, pair->shared);
	if (pair->shared) {
		text_string(text, "\n    caller of  ");
		add_our_frame(text, &pair->ours[pair->shared - 1]);
	}
	text_string(text, "\n    unwcore    ");
	if (pair->shared < pair->our_count)
		add_our_frame(text, &pair->ours[pair->shared]);
	else
		text_printf(text, "ends: %s", unwcore_end_name(pair->result.end));
	if (pair->result.repair != UNWCORE_REPAIR_NONE)
		text_printf(text, ", repair: %s", unwcore_repair_name(pair->result.repair));
	text_string(text, "\n    libunwind  ");
	if (pair->shared < pair->theirs.count)
		add_their_frame(text, space, pair->theirs.ips[pair->shared]);
	else
		text_printf(text, "ends: %s", their_ends[pair->theirs.end]);
	text_char(text, '\n');
}

static bool skew_matters(struct verify *verify, const unwcore_space *space,
			 struct unwcore_sample sample, size_t frame_count)
{
	struct unwcore_result result = { .size = sizeof(result) };

	if (sample.skew == UNWCORE_SKEW_NONE)
		return false;
	sample.skew = UNWCORE_SKEW_NONE;
	must(unwcore_unwind(verify->worker, space, &sample, verify->unrepaired, FRAMES_MAX,
			    sizeof(*verify->unrepaired), &result));
	if (result.frame_count != frame_count)
		return true;
	for (size_t i = 0; i < frame_count; i++)
		if (verify->unrepaired[i].ip != verify->frames[i].ip)
			return true;
	return false;
}

static void compare(struct verify *verify, unwcore_space *space,
		    const struct unwcore_sample *sample)
{
	struct pair pair = {
		.ours = verify->frames,
		.result = { .size = sizeof(pair.result) },
		.theirs = { .ips = verify->ips, .capacity = FRAMES_MAX },
	};

	must(unwcore_unwind(verify->worker, space, sample, verify->frames, FRAMES_MAX,
			    sizeof(*verify->frames), &pair.result));
	must(libunwind_unwind(verify->libunwind, space, sample, &pair.theirs));
	pair.repaired = pair.result.repair != UNWCORE_REPAIR_NONE ||
			skew_matters(verify, space, *sample, pair.result.frame_count);
	pair.our_count = pair.result.frame_count;
	for (; pair.our_count && pair.ours->method == UNWCORE_METHOD_KERNEL; pair.our_count--)
		pair.ours++;
	while (pair.shared < pair.our_count && pair.shared < pair.theirs.count &&
	       pair.ours[pair.shared].ip == pair.theirs.ips[pair.shared])
		pair.shared++;

	enum outcome outcome = classify(&pair);

	verify->compared++;
	if (verify->counts[outcome]++ < verify->example_limit && outcome != OUTCOME_SAME)
		add_example(&verify->examples[outcome], verify->samples, space, &pair);
}

static bool is_wanted(const struct verify *verify, const struct unwcore_record *record)
{
	struct unwcore_event event = { .size = sizeof(event) };

	must(unwcore_reader_get_event(verify->reader, record->event, &event));
	return filter_takes_record(&verify->options.filter, record) &&
	       filter_takes_event(&verify->options.filter, event.name);
}

static void verify_batch(struct verify *verify, unwcore_batch *batch)
{
	for (size_t i = 0; i < unwcore_batch_count(batch); i++, verify->samples++) {
		struct unwcore_record record = { .size = sizeof(record) };
		struct unwcore_sample sample = { .size = sizeof(sample) };

		must(unwcore_batch_get(batch, i, &record, &sample));
		if (sample.skew && !verify->options.force_skew) {
			struct unwcore_skid skid = meters_add(&verify->meters, &record, &sample);

			sample.one_late_percent = skid.one_late_percent;
			sample.max_skid = skid.max_skid;
		}
		if (!is_wanted(verify, &record))
			continue;
		if (libunwind_accepts(&sample)) {
			compare(verify, record.space, &sample);
		} else if (sample.stack_size && sample.arch != libunwind_arch()) {
			verify->foreign++;
			verify->foreign_arch = sample.arch;
		} else {
			verify->no_dump++;
		}
	}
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
			       text_terminated(&verify->examples[i]));
}

static enum status report(struct verify *verify, const char *recording, enum status status)
{
	if (verify->compared) {
		print_report(verify);
		return status;
	}
	if (verify->foreign)
		complain("%s: libunwind unwinds only %s here, and the samples' architecture is %s",
			 recording_name(recording), unwcore_arch_name(libunwind_arch()),
			 unwcore_arch_name(verify->foreign_arch));
	else
		complain(
			"%s: no sample to compare has a stack dump; record with --call-graph dwarf",
			recording_name(recording));
	return STATUS_FAILED;
}

static enum status verify_recording(struct verify *verify, const char *recording)
{
	unwcore_store *store = open_store(&verify->options, recording);
	unwcore_batch *batch;
	int result;

	verify->reader = open_reader(&verify->options, store, recording, 0);
	must(unwcore_worker_new(store, NULL, &verify->worker));
	verify->meters.store = store;
	verify->libunwind = libunwind_new();
	must(verify->libunwind ? 0 : UNWCORE_E_NO_MEMORY);
	while ((result = unwcore_reader_next(verify->reader, &batch)) > 0) {
		verify_batch(verify, batch);
		unwcore_batch_free(batch);
	}

	enum status status = reader_status(verify->reader, recording, result);

	libunwind_free(verify->libunwind);
	meters_free(&verify->meters);
	unwcore_worker_free(verify->worker);
	unwcore_reader_close(verify->reader);
	unwcore_store_free(store);
	return report(verify, recording, status);
}

int verify_main(int argc, char **argv)
{
	const char *examples = NULL;
	const struct own_option own[] = {
		{ "examples", "N", "show N samples of each kind of difference (default 2)",
		  &examples },
	};
	const struct command command = {
		.name = "verify",
		.operands = "[FILE|DIR|-]",
		.about =
			"Unwinds each sample with both unwcore and libunwind, and reports where the two\n"
			"differ and why. Each sample stands alone, so nothing is stitched. A difference\n"
			"is no failure: 'unwcore explain --sample N' shows the evidence for an example.\n",
		.examples = "  unwcore verify perf.data\n"
			    "  unwcore verify --skew none --examples 10 perf.data\n",
		.groups = OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW | OPTIONS_FILTER,
		.own = own,
		.own_count = COUNT_OF(own),
	};
	struct verify *verify = allocate(1, sizeof(*verify));

	options_parse(&command, argc, argv, &verify->options);
	verify->example_limit = examples ? option_number("--examples", examples, 0, EXAMPLES_MAX)
					 : DEFAULT_EXAMPLES;

	const char *problem = libunwind_load();

	if (problem)
		fail("verify needs libunwind for x86_64: %s", problem);

	enum status status = verify_recording(verify, options_recording(&verify->options));

	for (size_t i = 0; i < OUTCOME_COUNT; i++)
		text_free(&verify->examples[i]);
	options_free(&verify->options);
	free(verify);
	return status;
}
