/* SPDX-License-Identifier: MIT */
/* Sets up a run, takes each recording through the pipeline, and closes with the summary. */
#include "cli/run.h"
#include "cli/heap.h"
#include "cli/pipeline.h"
#include "cli/progress.h"
#include "cli/setup.h"
#include "cli/warnings.h"
#include <stdlib.h>
#include <unistd.h>

static uint32_t reader_flags(const struct format *format)
{
	return UNWCORE_READER_MAY_MAP | (format->keeps_batches ? UNWCORE_READER_KEEP_RECORDS : 0);
}

static void begin(struct run *run)
{
	const struct format *format = run->format;

	if (format->begin)
		run->state = format->begin(run);
	run->sites = sites_new(run);
	/* A bar would garble lines that scroll by on the same terminal. */
	if (!run->options->quiet && !(format->render && isatty(run->output.fd)))
		progress_enable();
}

static enum status replay(struct run *run, unwcore_store *store, const char *recording)
{
	const struct format *format = run->format;
	unwcore_reader *reader = open_reader(run->options, store, recording, reader_flags(format));

	if (format->begin_recording)
		format->begin_recording(run->state, reader);
	int result = pipeline_run(run, store, reader);

	progress_clear();
	if (format->render)
		output_flush(&run->output);
	enum status status = reader_status(reader, recording, result);

	if (format->end_recording)
		format->end_recording(run->state);
	summary_add_recording(&run->summary, reader);
	unwcore_reader_close(reader);
	return status;
}

static bool share_a_folder(const char *recording, const char *other)
{
	const char *slash = strrchr(recording, '/');
	size_t size = slash ? (size_t)(slash - recording) + 1 : 0;

	return !strncmp(recording, other, size) && !strchr(other + size, '/') &&
	       strcmp(recording, "-") != 0 && strcmp(other, "-") != 0;
}

enum status run_recordings(struct run *run, const char *const *recordings, size_t count)
{
	const struct options *options = run->options;
	unwcore_store **stores = allocate(count, sizeof(unwcore_store *));
	enum status status = STATUS_DONE;
	size_t store_count = 0;
	bool has_summary = !options->quiet && !run->is_silent;

	heap_prepare();
	for (size_t i = 0; i < count; i++)
		output_protect(options->output, recordings[i]);
	output_open(&run->output, options->output);
	if (run->format->is_binary && isatty(run->output.fd))
		fail_usage("%s output is binary, and is not written to a terminal; use -o FILE",
			   run->format->name);
	if (has_summary)
		warnings_defer();
	begin(run);
	for (size_t i = 0; i < count; i++) {
		/* A store searches one recording folder. */
		if (!i || !share_a_folder(recordings[i - 1], recordings[i]))
			stores[store_count++] = open_store(options, recordings[i]);
		if (replay(run, stores[store_count - 1], recordings[i]) != STATUS_DONE)
			status = STATUS_DAMAGED;
	}
	events_check_filter(&run->events, &options->filter);
	if (run->format->end)
		run->format->end(run->state);
	output_close(&run->output);
	if (has_summary)
		summary_print(run);

	sites_free(run->sites);
	binaries_free(&run->binaries);
	events_free(&run->events);
	while (store_count)
		unwcore_store_free(stores[--store_count]);
	free(stores);
	return status;
}
