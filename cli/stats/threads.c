/* SPDX-License-Identifier: MIT */
/* Counts each thread's samples, and writes them as a table or as JSON. */
#include "cli/stats/threads.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/summary.h"
#include "replay/escape.h"

/* A recording can go through any number of threads, and memory must not grow with it. */
#define MAX_THREADS 65536
#define MAX_THREADS_AS_TEXT 20

struct thread_totals {
	int32_t pid;
	int32_t tid;
	char *comm; /* the latest */
	uint64_t samples;
	uint64_t first_time; /* these two count from the start of the recording */
	uint64_t last_time;
};

/* NULL if the sample's thread is new and the list is full. */
static struct thread_totals *thread_of(struct thread_list *threads,
				       const struct uwc_replay_sample *sample)
{
	const struct unwcore_record *record = &sample->record;
	uint64_t id = (uint64_t)(uint32_t)record->pid << 32 | (uint32_t)record->tid;
	struct thread_totals *thread = uwc_map_find(&threads->by_id, id, NULL, NULL);

	if (thread || threads->all.count == MAX_THREADS)
		return thread;

	struct thread_totals first = { record->pid, record->tid,
				       .first_time = time_from_start(sample) };

	thread = uwc_arena_copy(&threads->arena, &first, sizeof(first));
	must_allocate(thread && uwc_map_add(&threads->by_id, id, thread) &&
		      UWC_ARRAY_ADD(NULL, threads->all, thread));
	return thread;
}

void thread_list_add(struct thread_list *threads, const struct uwc_replay_sample *sample)
{
	const struct unwcore_record *record = &sample->record;
	struct thread_totals *thread = thread_of(threads, sample);

	if (!thread) {
		threads->unlisted_samples++;
		return;
	}
	if (!thread->comm || strcmp(thread->comm, record->comm) != 0) {
		free(thread->comm);
		thread->comm = strdup(record->comm);
		must_allocate(thread->comm);
	}
	thread->samples++;
	thread->last_time = UWC_MAX(thread->last_time, time_from_start(sample));
}

static int compare_busiest_first(const void *left, const void *right)
{
	const struct thread_totals *a = *(struct thread_totals *const *)left;
	const struct thread_totals *b = *(struct thread_totals *const *)right;

	if (a->samples != b->samples)
		return a->samples > b->samples ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

static void add_json(const struct thread_list *threads, struct report *report)
{
	report_open(report, "threads", NULL, REPORT_LIST);
	for (size_t i = 0; i < threads->all.count; i++) {
		const struct thread_totals *thread = threads->all.items[i];

		report_open_item(report, "comm", thread->comm);
		report_signed(report, "pid", thread->pid);
		report_signed(report, "tid", thread->tid);
		report_number(report, "samples", NULL, thread->samples);
		report_number(report, "first", NULL, thread->first_time);
		report_number(report, "last", NULL, thread->last_time);
		report_close(report);
	}
	report_close(report);
	report_number(report, "unlisted_samples", NULL, threads->unlisted_samples);
}

static void add_table(const struct thread_list *threads, struct uwc_text *text, uint64_t samples)
{
	size_t count = threads->all.count, shown = UWC_MIN(count, MAX_THREADS_AS_TEXT);

	if (count)
		uwc_text_printf(text, "\nThreads\n  %8s %8s %10s %7s %10s %10s  name\n", "pid",
				"tid", "samples", "", "first", "last");
	for (size_t i = 0; i < shown; i++) {
		const struct thread_totals *thread = threads->all.items[i];

		uwc_text_printf(
			text, "  %8" PRId32 " %8" PRId32 " %10" PRIu64 " %6.1f%% %+10.3f %+10.3f  ",
			thread->pid, thread->tid, thread->samples,
			percent(thread->samples, samples), (double)thread->first_time / 1e9,
			(double)thread->last_time / 1e9);
		uwc_text_escaped(text, thread->comm);
		uwc_text_char(text, '\n');
	}
	if (count > shown)
		uwc_text_printf(text, "  and %zu more, which --json lists\n", count - shown);
	if (threads->unlisted_samples)
		uwc_text_printf(text, "  and %" PRIu64 " samples of threads after the first %d\n",
				threads->unlisted_samples, MAX_THREADS);
}

void thread_list_finish(struct thread_list *threads, struct report *report, uint64_t samples)
{
	if (threads->all.count)
		qsort(threads->all.items, threads->all.count, sizeof(struct thread_totals *),
		      compare_busiest_first);
	if (report->is_json)
		add_json(threads, report);
	else
		add_table(threads, report->text, samples);
	for (size_t i = 0; i < threads->all.count; i++)
		free(threads->all.items[i]->comm);
	free(threads->all.items);
	uwc_map_clear(&threads->by_id, NULL);
	uwc_arena_clear(&threads->arena);
}
