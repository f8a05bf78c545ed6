/* SPDX-License-Identifier: MIT */
/*
 * judge [-v] BUILDID-DIR PLAIN SKEWED [PLAIN SKEWED]...
 *
 * Scores the repair of stepped recordings. PLAIN has the same samples as SKEWED without skew, and
 * its chains count as true. Each line of input is a trial, with weights to change such as
 * "link_direct=110 call_made=120". The words "unrepaired" and "unmeasured" turn off repair and the
 * meter. For each trial and SKEWED this prints a line of the samples, how many are right, silent
 * and inferred as in testdata/score.py, the microseconds of the CPU in all and for the slowest
 * sample, and the work that the search counts. With -v it lists the wrong samples too.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/array.h"
#include "skew/repair.h"
#include "unwcore.h"
#include "walk/worker.h"

#define MAX_FRAMES 4096

#define UWC_WEIGHT(name, value) .name = (value),
static const struct uwc_weights built_in = {
#include "skew/weights.def"
};
#undef UWC_WEIGHT

static bool ignores_skew, ignores_meter;
static struct uwc_weights tried;
const struct uwc_weights *const uwc_weights = &tried;

struct sample {
	unwcore_batch *batch;
	size_t index;
	struct unwcore_chain chain;
};

struct recording {
	const char *path;
	struct sample *samples;
	size_t count, capacity;
};

struct tally {
	size_t right, silent, inferred, work;
	int64_t microseconds, slowest;
};

static int must(int status)
{
	if (status < 0)
		errx(1, "%s", unwcore_strerror(status));
	return status;
}

static int64_t cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* The reader and its batches stay until the process ends. */
static void load(unwcore_store *store, const char *path, struct recording *recording)
{
	struct unwcore_reader_options options = { .size = sizeof(options),
						  .flags = UNWCORE_READER_MAY_MAP,
						  .path = path };
	unwcore_reader *reader;
	unwcore_batch *batch;

	*recording = (struct recording){ .path = path };
	must(unwcore_reader_open(store, &options, &reader, NULL));
	while (must(unwcore_reader_next(reader, &batch))) {
		for (size_t i = 0; i < unwcore_batch_count(batch); i++) {
			if (!UWC_RESERVE(NULL, recording->samples, recording->capacity,
					 recording->count + 1))
				must(UNWCORE_E_NO_MEMORY);
			recording->samples[recording->count++] = (struct sample){ batch, i, { 0 } };
		}
	}
}

static void keep_chain(struct sample *sample, uint64_t thread, const struct unwcore_frame *frames,
		       const struct unwcore_result *result)
{
	size_t bytes = (result->frame_count + result->rival_frame_count) * sizeof(*frames);
	struct unwcore_frame *copy = realloc((void *)sample->chain.frames, bytes + 1);

	if (!copy)
		must(UNWCORE_E_NO_MEMORY);
	sample->chain = (struct unwcore_chain){
		.size = sizeof(sample->chain),
		/* Stitching is not what is judged, so no chain is given as truncated. */
		.end = result->end == UNWCORE_END_TRUNCATED ? UNWCORE_END_TOO_DEEP : result->end,
		.thread = thread,
		.frames = memcpy(copy, frames, bytes),
		.stride = sizeof(*frames),
		.frame_count = result->frame_count,
		.rival_frame_count = result->rival_frame_count,
	};
}

static void unwind_all(unwcore_worker *worker, struct recording *recording, struct tally *tally)
{
	static struct unwcore_frame frames[MAX_FRAMES];
	unwcore_skid_meter *meter;

	must(unwcore_skid_meter_new(&meter));
	for (struct sample *at = recording->samples; at < recording->samples + recording->count;
	     at++) {
		struct unwcore_record record = { .size = sizeof(record) };
		struct unwcore_sample sample = { .size = sizeof(sample) };
		struct unwcore_result result = { .size = sizeof(result) };
		struct unwcore_skid skid = { .size = sizeof(skid) };
		int64_t start = cpu_microseconds();

		must(unwcore_batch_get(at->batch, at->index, &record, &sample));
		if (ignores_skew)
			sample.skew = UNWCORE_SKEW_NONE;
		must(unwcore_skid_meter_add(meter, worker, record.space, &sample));
		must(unwcore_skid_meter_get(meter, &skid));
		sample.one_late_percent = skid.one_late_percent;
		sample.max_skid = ignores_meter ? 0 : skid.max_skid;
		must(unwcore_unwind(worker, record.space, &sample, frames, MAX_FRAMES,
				    sizeof(*frames), &result));

		int64_t spent = cpu_microseconds() - start;

		if (worker->skew_search) {
			tally->work += worker->skew_search->work;
			worker->skew_search->work = 0;
		}
		tally->microseconds += spent;
		tally->slowest = UWC_MAX(tally->slowest, spent);
		keep_chain(at, record.thread, frames, &result);
	}
	unwcore_skid_meter_free(meter);
}

static bool agrees(const struct unwcore_frame *truth, const struct unwcore_frame *found)
{
	return found->ip == truth->ip ||
	       (found->method == UNWCORE_METHOD_INFERRED && found->module == truth->module &&
		found->function && found->function == truth->function);
}

static void judge(const struct unwcore_chain *truth, const struct unwcore_chain *found,
		  struct tally *tally, bool lists, size_t number)
{
	size_t shorter = UWC_MIN(truth->frame_count, found->frame_count);
	bool is_cut = found->end == UNWCORE_END_TOO_DEEP;
	bool is_inferred = false;
	size_t agreeing = 0;

	while (agreeing < shorter && agrees(&truth->frames[agreeing], &found->frames[agreeing]))
		agreeing++;
	for (size_t i = 0; i < found->frame_count; i++)
		is_inferred |= found->frames[i].method == UNWCORE_METHOD_INFERRED;

	/* Dumps from two instants are cut at different frames, so there the last common CFA
	 * decides. */
	bool is_right = agreeing == shorter &&
			(truth->frame_count == found->frame_count && !is_cut
				 ? true
				 : (is_cut || truth->end == UNWCORE_END_TOO_DEEP) && shorter > 1 &&
					   (shorter < 4 || truth->frames[shorter - 2].cfa ==
								   found->frames[shorter - 2].cfa));
	bool is_silent =
		!is_right && !is_inferred && (is_cut || found->end == UNWCORE_END_COMPLETE);

	tally->right += is_right;
	tally->silent += is_silent;
	tally->inferred += is_inferred;
	if (lists && !is_right)
		printf("# sample %zu: %s from frame %zu\n", number,
		       is_silent     ? "silent"
		       : is_inferred ? "inferred"
				     : unwcore_end_name(found->end),
		       agreeing);
}

static void run_trial(unwcore_worker *worker, const struct recording *plain,
		      struct recording *skewed, bool lists)
{
	struct tally tally = { 0 };
	unwcore_history *history;
	size_t popped = 0;

	unwind_all(worker, skewed, &tally);
	must(unwcore_history_new(NULL, &history));
	for (size_t i = 0; i < skewed->count; i++) {
		struct unwcore_chain chain = { .size = sizeof(chain) };

		must(unwcore_history_push(history, &skewed->samples[i].chain));
		for (; must(unwcore_history_pop(history, i + 1 == skewed->count, &chain)); popped++)
			judge(&plain->samples[popped].chain, &chain, &tally, lists, popped);
	}
	unwcore_history_free(history);
	printf("%s %zu %zu %zu %zu %" PRId64 " %" PRId64 " %zu\n", skewed->path, skewed->count,
	       tally.right, tally.silent, tally.inferred, tally.microseconds, tally.slowest,
	       tally.work);
}

static void set_weight(char *assignment)
{
#define UWC_WEIGHT(name, value) { #name, &tried.name },
	static const struct {
		const char *name;
		uwc_score *weight;
	} weights[] = {
#include "skew/weights.def"
	};
	const char *name = strsep(&assignment, "=");

	for (size_t i = 0; assignment && i < UWC_COUNT(weights); i++) {
		if (!strcmp(name, weights[i].name)) {
			*weights[i].weight = (uwc_score)strtol(assignment, NULL, 10);
			return;
		}
	}
	errx(2, "'%s' sets no weight", name);
}

int main(int argc, char **argv)
{
	bool lists = argc > 1 && !strcmp(argv[1], "-v");
	char **paths = argv + 2 + lists;
	int count = argc - 2 - lists;
	struct unwcore_store_options options = { .size = sizeof(options) };
	struct recording *recordings;
	unwcore_worker *worker;
	unwcore_store *store;
	char *line = NULL;
	size_t line_size = 0;

	if (count < 2 || count % 2)
		errx(2, "usage: judge [-v] BUILDID-DIR PLAIN SKEWED [PLAIN SKEWED]...");
	options.buildid_dir = paths[-1];
	recordings = calloc(count, sizeof(*recordings));
	if (!recordings)
		must(UNWCORE_E_NO_MEMORY);
	must(unwcore_store_new(&options, &store));
	must(unwcore_worker_new(store, NULL, &worker));
	tried = built_in;
	for (int i = 0; i < count; i += 2) {
		load(store, paths[i], &recordings[i]);
		load(store, paths[i + 1], &recordings[i + 1]);
		if (recordings[i].count != recordings[i + 1].count)
			errx(1, "%s and %s have other samples", paths[i], paths[i + 1]);
		unwind_all(worker, &recordings[i], &(struct tally){ 0 });
	}
	while (getline(&line, &line_size, stdin) > 0) {
		tried = built_in;
		ignores_skew = ignores_meter = false;
		for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
			if (!strcmp(word, "unrepaired"))
				ignores_skew = true;
			else if (!strcmp(word, "unmeasured"))
				ignores_meter = true;
			else
				set_weight(word);
		}
		for (int i = 0; i < count; i += 2)
			run_trial(worker, &recordings[i], &recordings[i + 1], lists);
		fflush(stdout);
	}
	exit(0);
}
