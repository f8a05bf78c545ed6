/* SPDX-License-Identifier: MIT */
/* The perf format: the recording again, with plain callchains and no dumps. */
#include <errno.h>

#include "cli/open.h"
#include "cli/run.h"

static void check(const struct command_run *run, int result)
{
	if (result == UNWCORE_E_IO)
		output_fail(&run->output, errno);
	if (result == UNWCORE_E_DAMAGED)
		must_decode(result);
	if (result < 0)
		fail("cannot write %s: %s", run->output.name, unwcore_strerror(result));
}

/* This format takes only one recording, whose writer is the run's state. */
static void begin_recording(struct command_run *run, unwcore_reader *reader)
{
	struct unwcore_writer_options wanted = {
		.size = sizeof(wanted),
		.flags = run->options->mark_guesses ? UNWCORE_WRITER_MARK_GUESSES : 0,
	};
	unwcore_writer *writer = NULL;

	output_restrict(&run->output, options_recording(run->options));
	check(run, unwcore_writer_open(reader, run->output.fd, &wanted, &writer));
	run->state = writer;
}

static void collect(struct command_run *run, const struct uwc_replay_sample *sample)
{
	check(run, unwcore_writer_add(run->state, sample->batch, sample->index_in_batch,
				      sample->is_selected ? sample->frames : NULL,
				      sample->is_selected ? sample->frame_count : 0,
				      sizeof(*sample->frames)));
}

static void end_recording(struct command_run *run)
{
	check(run, unwcore_writer_finish(run->state));
	unwcore_writer_free(run->state);
}

const struct format perf_format = {
	.name = "perf",
	.is_binary = true,
	.keeps_batches = true,
	.begin_recording = begin_recording,
	.collect = collect,
	.end_recording = end_recording,
};
