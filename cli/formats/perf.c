/* SPDX-License-Identifier: MIT */
/* The perf format: the recording again, with plain callchains and no dumps. */
#include <errno.h>
#include <stdlib.h>

#include "cli/run.h"

struct rewrite {
	struct output_file *output;
	unwcore_writer *writer;
};

static void check(const struct rewrite *rewrite, int result)
{
	if (result == UNWCORE_E_IO)
		output_fail(rewrite->output, errno);
	if (result < 0)
		fail("cannot write %s: %s", rewrite->output->name, unwcore_strerror(result));
}

static void begin(struct command_run *run)
{
	struct rewrite *rewrite = allocate(1, sizeof(*rewrite));

	rewrite->output = &run->output;
	run->state = rewrite;
}

static void begin_recording(void *state, unwcore_reader *reader)
{
	struct rewrite *rewrite = state;

	check(rewrite, unwcore_writer_new(reader, rewrite->output->fd, &rewrite->writer));
}

static void collect(void *state, const struct uwc_replay_sample *sample)
{
	struct rewrite *rewrite = state;

	check(rewrite, unwcore_writer_add(rewrite->writer, sample->batch, sample->index_in_batch,
					  sample->is_selected ? sample->frames : NULL,
					  sample->is_selected ? sample->frame_count : 0,
					  sizeof(*sample->frames)));
}

/* This format takes only one recording. */
static void end_recording(void *state)
{
	struct rewrite *rewrite = state;

	check(rewrite, unwcore_writer_finish(rewrite->writer));
	unwcore_writer_free(rewrite->writer);
	free(rewrite);
}

const struct format perf_format = {
	.name = "perf",
	.is_binary = true,
	.is_nameless = true,
	.keeps_batches = true,
	.begin = begin,
	.begin_recording = begin_recording,
	.collect = collect,
	.end_recording = end_recording,
};
