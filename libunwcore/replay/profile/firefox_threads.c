/* SPDX-License-Identifier: MIT */
/*
 * Writes each track of a Firefox profile as a thread. The viewer ignores weights when it draws: its
 * stack chart shows a sample until the next one, and its activity graph half way to each neighbour.
 * So rows that weigh nothing mark where a stack ends, and a long wait is cut into pieces, which
 * also gives a selected part of the timeline its share of the wait.
 *
 *     time       ------------------------------------------------>
 *     samples    a   b                 [wait...............]   c
 *     rows       a   b   b-           -w      w      w     wc  c      "-" has no stack
 *     weights    1   1   00           02      2      2     00  1
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/strings.h"
#include "replay/escape.h"
#include "replay/profile/event_name.h"
#include "replay/profile/firefox.h"

#define NONE UWC_FIREFOX_NONE
#define SHORTEST_MARKER UWC_MILLISECOND
#define MARKER_INTERVAL "1"

enum column {
	COLUMN_STACK,
	COLUMN_TIME,
	COLUMN_WEIGHT,
	COLUMN_CPU
};

/* Each column is one pass over the track's samples. */
struct thread_writer {
	struct uwc_firefox_writer *writer;
	struct uwc_json *json;
	const struct uwc_firefox_track_summary *track;
	uint64_t interval;
	bool is_clock;
	bool counts_samples;
	bool has_cpu_time; /* which sets the height of the activity graph */

	enum column column;
	size_t rows;
	uint64_t previous_time;
	uint64_t previous_end; /* of the time that the previous row stands for */
};

static const struct uwc_firefox_sample *sample_at(const struct thread_writer *thread, size_t index)
{
	const struct uwc_firefox_writer *writer = thread->writer;

	return &writer->profile->firefox->samples
			.items[writer->order[thread->track->first + index]];
}

static bool weighs_time(const struct thread_writer *thread)
{
	return thread->is_clock && !thread->counts_samples;
}

static void write_row(struct thread_writer *thread, uint32_t stack, uint64_t time, uint64_t end,
		      uint64_t weight)
{
	struct uwc_json *json = thread->json;

	if (thread->column == COLUMN_STACK && stack == NONE)
		uwc_json_literal(json, NULL, "null");
	else if (thread->column == COLUMN_STACK)
		uwc_json_number(json, NULL, stack);
	else if (thread->column == COLUMN_TIME)
		uwc_json_milliseconds(json, NULL, time);
	else if (thread->column == COLUMN_CPU)
		uwc_json_number(json, NULL, thread->previous_end - thread->previous_time);
	else if (weighs_time(thread))
		uwc_json_milliseconds(json, NULL, weight);
	else
		uwc_json_number(json, NULL, weight);
	thread->previous_time = time;
	thread->previous_end = end;
	thread->rows++;
}

/* No row may come after `next`, the time of the following sample. Returns where the wait ends. */
static uint64_t write_wait(struct thread_writer *thread, const struct uwc_firefox_sample *wait,
			   uint64_t next)
{
	uint32_t stack = thread->writer->stacks[wait->tally];
	uint64_t end = UWC_MIN(uwc_firefox_sample_end(wait), next), time = wait->time;
	uint64_t piece = thread->writer->wait_piece, left = wait->period;

	for (; end - time > piece && !thread->counts_samples; time += piece, left -= piece)
		write_row(thread, stack, time, time + piece, piece);
	write_row(thread, stack, time, end, thread->counts_samples ? 1 : left);
	return end;
}

/* Samples come a little unevenly, and that is no pause. */
static bool is_pause(const struct thread_writer *thread, uint64_t start, uint64_t end)
{
	return (end - start) / 2 > thread->interval;
}

static uint64_t write_running(struct thread_writer *thread, const struct uwc_firefox_sample *sample,
			      uint64_t next)
{
	uint64_t span = thread->is_clock ? sample->period : thread->interval;
	uint64_t end = UWC_MIN(uwc_saturating_add(sample->time, span), next);

	/* Only a clock says how long the thread has run. */
	if (!thread->is_clock && !is_pause(thread, end, next))
		end = next;
	write_row(thread, thread->writer->stacks[sample->tally], sample->time, end,
		  thread->counts_samples ? 1 : sample->period);
	return end;
}

/* A row that weighs nothing. It has the stack of the sample, which may be NULL. */
static void write_edge(struct thread_writer *thread, const struct uwc_firefox_sample *sample,
		       uint64_t time)
{
	write_row(thread, sample ? thread->writer->stacks[sample->tally] : NONE, time, time, 0);
}

/* Fills the time from `end`, that of one sample, to the start of the following one. */
static void write_transition(struct thread_writer *thread, const struct uwc_firefox_sample *sample,
			     uint64_t end, const struct uwc_firefox_sample *following)
{
	uint64_t next = following->time;
	/* No sample says what the thread did between two waits. */
	bool is_unknown =
		sample->state && following->state ? end < next : is_pause(thread, end, next);

	if (sample->state || following->state)
		write_edge(thread, sample, sample->state || is_unknown ? end : next);
	if (is_unknown) {
		write_edge(thread, NULL, end);
		/* With CPU times the graph is empty there anyway. */
		if (!thread->has_cpu_time)
			write_edge(thread, NULL, next);
	} else if (sample->state && end < next) {
		write_edge(thread, following, end);
	}
}

static void write_column(struct thread_writer *thread, const char *key, enum column column)
{
	size_t count = thread->track->count;

	thread->column = column;
	thread->rows = thread->previous_time = thread->previous_end = 0;
	uwc_json_open(thread->json, key, '[');
	for (size_t i = 0; i < count && uwc_json_is_ok(thread->json); i++) {
		const struct uwc_firefox_sample *sample = sample_at(thread, i);
		const struct uwc_firefox_sample *following =
			i + 1 < count ? sample_at(thread, i + 1) : NULL;
		uint64_t next = following ? following->time : UINT64_MAX;
		uint64_t end = sample->state ? write_wait(thread, sample, next)
					     : write_running(thread, sample, next);

		if (following) {
			write_transition(thread, sample, end, following);
		} else if (sample->state) {
			/* The viewer would draw the last row for one more interval. */
			write_edge(thread, sample, end);
			write_edge(thread, NULL, end);
		}
	}
	uwc_json_close(thread->json, ']');
}

static void write_samples(struct thread_writer *thread)
{
	uwc_json_open(thread->json, "samples", '{');
	uwc_json_string(thread->json, "weightType", weighs_time(thread) ? "tracing-ms" : "samples");
	write_column(thread, "stack", COLUMN_STACK);
	write_column(thread, "time", COLUMN_TIME);
	write_column(thread, "weight", COLUMN_WEIGHT);
	if (thread->has_cpu_time)
		write_column(thread, "threadCPUDelta", COLUMN_CPU);
	uwc_json_number(thread->json, "length", thread->rows);
	uwc_json_close(thread->json, '}');
}

typedef void marker_writer(const struct thread_writer *thread,
			   const struct uwc_firefox_sample *wait);

static void write_marker_name(const struct thread_writer *thread,
			      const struct uwc_firefox_sample *wait)
{
	uwc_json_number(thread->json, NULL, wait->state - 1U); /* see add_marker_names() */
}

static void write_marker_start(const struct thread_writer *thread,
			       const struct uwc_firefox_sample *wait)
{
	uwc_json_milliseconds(thread->json, NULL, wait->time);
}

static void write_marker_end(const struct thread_writer *thread,
			     const struct uwc_firefox_sample *wait)
{
	uwc_json_milliseconds(thread->json, NULL, uwc_firefox_sample_end(wait));
}

static void write_marker_category(const struct thread_writer *thread,
				  const struct uwc_firefox_sample *wait)
{
	(void)wait;
	uwc_json_number(thread->json, NULL, UWC_FIREFOX_WAITING);
}

static void write_marker_data(const struct thread_writer *thread,
			      const struct uwc_firefox_sample *wait)
{
	uwc_json_open(thread->json, NULL, '{');
	uwc_json_string(thread->json, "type", "Wait");
	uwc_json_open(thread->json, "cause", '{');
	uwc_json_number(thread->json, "stack", thread->writer->stacks[wait->tally]);
	uwc_json_close(thread->json, '}');
	uwc_json_close(thread->json, '}');
}

/* Returns the number of markers. */
static size_t write_marker_column(const struct thread_writer *thread, const char *key,
				  marker_writer *write)
{
	size_t count = thread->track->has_waits ? thread->track->count : 0, markers = 0;

	uwc_json_open(thread->json, key, '[');
	for (size_t i = 0; i < count && uwc_json_is_ok(thread->json); i++) {
		const struct uwc_firefox_sample *sample = sample_at(thread, i);

		if (sample->state && sample->period >= SHORTEST_MARKER) {
			write(thread, sample);
			markers++;
		}
	}
	uwc_json_close(thread->json, ']');
	return markers;
}

static void write_markers(const struct thread_writer *thread)
{
	uwc_json_open(thread->json, "markers", '{');

	size_t count = write_marker_column(thread, "name", write_marker_name);

	write_marker_column(thread, "startTime", write_marker_start);
	write_marker_column(thread, "endTime", write_marker_end);
	write_marker_column(thread, "category", write_marker_category);
	write_marker_column(thread, "data", write_marker_data);
	uwc_json_repeat(thread->json, "phase", MARKER_INTERVAL, count);
	uwc_json_number(thread->json, "length", count);
	uwc_json_close(thread->json, '}');
}

/* Whether the event's samples come at a steady rate for as long as a thread runs. */
static bool measures_cpu_time(const struct uwc_replay_event *event)
{
	struct uwc_core_event_name parsed;
	const char *name =
		uwc_parse_core_event_name(event->name, &parsed) ? parsed.event : event->name;

	if (uwc_starts_with(name, "cpu-"))
		name += strlen("cpu-");
	return event->counts_time ||
	       (strcspn(name, ":/") == strlen("cycles") && uwc_starts_with(name, "cycles"));
}

static void write_identity(struct uwc_firefox_writer *writer, uint32_t number)
{
	struct uwc_firefox *firefox = writer->profile->firefox;
	const struct uwc_firefox_track *track = uwc_firefox_track(firefox, number);
	uint32_t main_track = writer->tracks[number].main_track;
	struct uwc_text *name = &firefox->scratch;
	struct uwc_json *json = &writer->json;
	char id[sizeof("-2147483648")];

	uwc_text_string(name, track->name);
	if (writer->event_count > 1) {
		uwc_text_string(name, " (");
		uwc_text_escaped(name, writer->events->all.items[track->event]->sum_name);
		uwc_text_char(name, ')');
	}
	uwc_json_string(json, "name", uwc_text_terminated(name));
	name->size = 0;
	if (main_track != NONE)
		uwc_json_string(json, "processName", uwc_firefox_track(firefox, main_track)->name);
	uwc_json_string(json, "processType", "default");
	snprintf(id, sizeof(id), "%" PRId32, track->pid);
	uwc_json_string(json, "pid", id);
	snprintf(id, sizeof(id), "%" PRId32, track->tid);
	uwc_json_literal(json, "tid", id);
	uwc_json_literal(json, "isMainThread", main_track == number ? "true" : "false");
}

static void write_thread(struct uwc_firefox_writer *writer, uint32_t number)
{
	uint32_t index = uwc_firefox_track(writer->profile->firefox, number)->event;
	const struct uwc_replay_event *event = writer->events->all.items[index];
	const struct uwc_firefox_track_summary *track = &writer->tracks[number];
	bool counts_samples = writer->profile->options.flags & UNWCORE_PROFILE_COUNT_SAMPLES;
	struct uwc_json *json = &writer->json;
	/* By its CPU time, a wait would have no height in the graph. */
	struct thread_writer thread = {
		.writer = writer,
		.json = json,
		.track = track,
		.interval = writer->sampled_events[index].interval,
		.counts_samples = counts_samples,
		.is_clock = event->counts_time,
		.has_cpu_time = measures_cpu_time(event) && !track->has_waits,
	};

	uwc_json_open(json, NULL, '{');
	write_identity(writer, number);
	uwc_json_milliseconds(json, "processStartupTime", track->process_start);
	uwc_json_milliseconds(json, "processShutdownTime",
			      uwc_saturating_add(track->process_end, thread.interval));
	uwc_json_milliseconds(json, "registerTime", track->start);
	uwc_json_milliseconds(json, "unregisterTime",
			      uwc_saturating_add(track->end, thread.interval));
	uwc_json_literal(json, "pausedRanges", "[]");
	if (track->has_waits)
		uwc_json_literal(json, "showMarkersInTimeline", "true");
	write_samples(&thread);
	write_markers(&thread);
	uwc_json_close(json, '}');
}

void uwc_firefox_write_threads(struct uwc_firefox_writer *writer)
{
	size_t count = writer->profile->firefox->tracks.strings.count;

	uwc_json_open(&writer->json, "threads", '[');
	for (uint32_t i = 0; i < count && uwc_json_is_ok(&writer->json); i++)
		write_thread(writer, i);
	uwc_json_close(&writer->json, ']');
}
