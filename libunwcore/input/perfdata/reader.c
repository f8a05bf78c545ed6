/* SPDX-License-Identifier: MIT */
/* Follows a recording's records in time order, and gathers its samples into batches. */
#include "input/perfdata/reader.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/interrupt.h"
#include "base/io.h"
#include "base/sized.h"
#include "base/strings.h"
#include "input/core/core.h"
#include "input/perfdata/add_sample.h"
#include "input/perfdata/features.h"
#include "input/perfdata/off_cpu.h"
#include "input/perfdata/sideband.h"
#include "store/store.h"

#define OFFERED_KEPT_BYTES (64 << 10)
#define RECORDS_PER_CHECK 64
#define KNOWN_FLAGS                                                                                \
	(UNWCORE_READER_KEEP_RECORDS | UNWCORE_READER_FORCE_SKEW | UNWCORE_READER_MAY_MAP |        \
	 UNWCORE_READER_FIELDS)

int uwc_reader_check(unwcore_reader *reader, int error, const char *what)
{
	struct uwc_problem *problem = &reader->recording.problem;

	if (error == UNWCORE_E_DAMAGED)
		uwc_fail(problem, error, "%s is corrupt, and was left out", what);
	else if (error == UNWCORE_E_LIMIT && reader->tasks.threads.count >= UWC_MAX_THREADS)
		uwc_fail(problem, error, "more threads than the limit of %" PRIu32,
			 UWC_MAX_THREADS);
	else if (error == UNWCORE_E_LIMIT)
		uwc_fail(problem, error, "more mappings in a process than the limit of %" PRIu32,
			 UWC_MAX_MAPPINGS);
	else if (error)
		uwc_fail(problem, error, "%s", unwcore_strerror(error));
	return error == UNWCORE_E_DAMAGED ? 0 : error;
}

/* A pack's questions tell them by these numbers. */
enum host_trait {
	HOST_MACHINE,
	HOST_NAME,
	HOST_RELEASE
};

static bool differs(const unwcore_reader *reader, enum host_trait trait, const char *recorded,
		    const char *ours)
{
	struct uwc_host_question question = { .topic = UWC_TOPIC_OTHER_HOST,
					      .numbers = { trait },
					      .path = recorded };

	return recorded[0] &&
	       uwc_recall_or(&reader->store->finder, question, strcmp(recorded, ours) != 0);
}

/* Tells the task model what the features say of the recorded machine. */
static void note_machine(unwcore_reader *reader)
{
	const struct uwc_host *host = &reader->recording.header.metadata.host;
	struct uwc_provenance *provenance = &reader->tasks.context.dsos.provenance;
	const struct uwc_perf_event *event = reader->recording.header.metadata.events;
	const struct uwc_recorder *recorder = &reader->recording.header.metadata.recorder;
	struct utsname ours = { 0 };

	uname(&ours);

	bool other_machine = differs(reader, HOST_MACHINE, host->machine, ours.machine);

	provenance->machine = host->machine;
	provenance->release = host->release;
	provenance->recording_end = reader->recording.modified;
	provenance->wall_clock_offset =
		reader->recording.header.metadata.recorder.wall_clock_offset;
	provenance->clock_date = recorder->clock_date;
	provenance->other_host =
		other_machine || differs(reader, HOST_NAME, host->name, ours.nodename);
	provenance->other_kernel =
		other_machine || differs(reader, HOST_RELEASE, host->release, ours.release);
	provenance->same_kernel = host->name[0] && host->release[0] && !provenance->other_host &&
				  !provenance->other_kernel;
	provenance->kernel_is_64_bit |= !!strstr(host->machine, "64");
	provenance->measures_kernel = uwc_starts_with(recorder->name, "perf ") &&
				      !recorder->is_simpleperf &&
				      strverscmp(recorder->name, "perf 5.2") >= 0;
	reader->tasks.context.is_pipe = !reader->recording.total_bytes;
	reader->tasks.context.has_other_clock = event && !uwc_perf_event_is_monotonic(event);
}

/* Tells the task model what a feature says of the recorded files. */
static int describe_files(unwcore_reader *reader, const struct uwc_feature *feature)
{
	bool big_endian = reader->recording.header.metadata.big_endian;
	struct uwc_cursor table = uwc_cursor_over(feature->bytes, feature->size, big_endian);

	switch (feature->id) {
	case UWC_FEATURE_BUILD_ID:
		return uwc_reader_check(reader, uwc_sideband_build_ids(&reader->tasks, table),
					"a part of the table of build-ids");
	case UWC_FEATURE_SIMPLEPERF_OLD_FILES:
	case UWC_FEATURE_SIMPLEPERF_FILES:
		return uwc_reader_check(reader,
					uwc_simpleperf_symbols_read(&reader->symbols,
								    &reader->tasks.context.dsos,
								    feature, big_endian),
					"a part of simpleperf's symbols");
	default:
		return 0;
	}
}

static int start(unwcore_reader *reader, unwcore_store *store,
		 const struct unwcore_reader_options *options)
{
	const struct uwc_metadata *metadata = &reader->recording.header.metadata;
	int error = uwc_recording_open(&reader->recording, options);

	reader->job = options->job;
	reader->flags = options->flags;
	reader->skew = options->skew;
	reader->store = reader->tracepoints.store = store;
	reader->tracepoints.has_only_formats = !(options->flags & UNWCORE_READER_FIELDS);
	uwc_tasks_init(&reader->tasks, store);
	if (error)
		return error;
	if (reader->recording.is_core)
		return uwc_core_open(reader, options);
	if (options->exe)
		uwc_log(uwc_store_options(store), UNWCORE_LOG_WARNING,
			"%s: it is not used, since only a core dump needs its program named",
			options->exe);
	note_machine(reader);
	for (const struct uwc_feature *feature = metadata->features; feature && !error;
	     feature = feature->next)
		error = describe_files(reader, feature);
	return error ? error : uwc_order_init(&reader->order, &reader->recording, &reader->tasks);
}

int uwc_reader_open(unwcore_store *store, const struct unwcore_reader_options *options,
		    uint32_t own_flags, unwcore_reader **reader, char *problem)
{
	struct unwcore_reader_options ours;
	unwcore_reader *opened = NULL;
	int error =
		store && reader ? uwc_sized_in(&ours, sizeof(ours), options) : UNWCORE_E_INVALID;

	if (!error && ((ours.flags & ~KNOWN_FLAGS) || ours.skew > UNWCORE_SKEW_LATE))
		error = UNWCORE_E_UNSUPPORTED;
	if (!error) {
		struct uwc_operation operation;

		ours.flags |= own_flags;
		uwc_operation_begin(&operation, ours.job);
		opened = uwc_must_stop() ? NULL : calloc(1, sizeof(*opened));
		error = uwc_operation_end(&operation, opened ? start(opened, store, &ours)
							     : UNWCORE_E_NO_MEMORY);
	}
	if (!error) {
		*reader = opened;
		return 0;
	}
	if (problem)
		snprintf(problem, UNWCORE_MAX_MESSAGE, "%s",
			 opened && !uwc_is_interruption(error) ? opened->recording.problem.text
							       : unwcore_strerror(error));
	unwcore_reader_close(opened);
	return error;
}

int unwcore_reader_open(unwcore_store *store, const struct unwcore_reader_options *options,
			unwcore_reader **reader, char *problem)
{
	return uwc_reader_open(store, options, 0, reader, problem);
}

void unwcore_reader_close(unwcore_reader *reader)
{
	if (!reader)
		return;
	uwc_core_close(reader->core);
	uwc_order_clear(&reader->order);
	uwc_tracepoints_clear(&reader->tracepoints);
	uwc_counters_clear(&reader->counters);
	uwc_tasks_clear(&reader->tasks);
	uwc_simpleperf_symbols_clear(&reader->symbols);
	free(reader->split.bytes.items);
	uwc_recording_close(&reader->recording);
	free(reader->kept.items);
	free(reader);
}

static int keep(unwcore_reader *reader, const struct uwc_record *record)
{
	if (!(reader->flags & UNWCORE_READER_KEEP_RECORDS))
		return 0;
	if (reader->kept.count > OFFERED_KEPT_BYTES && reader->takes_kept &&
	    reader->takes_kept(reader->writer))
		reader->kept.count = 0;
	if (reader->kept.count > UWC_MAX_KEPT_BYTES)
		return uwc_fail(&reader->recording.problem, UNWCORE_E_LIMIT,
				"more than the limit of %zu MiB of records between two samples",
				UWC_MAX_KEPT_BYTES >> 20);
	if (!uwc_buffer_append(&reader->kept, record->bytes, record->size))
		return uwc_fail_memory(&reader->recording.problem);
	return 0;
}

/* A pipe has the formats of its tracepoints after a record, where a file has a feature. */
static int keep_tracing_data(unwcore_reader *reader, struct uwc_stream *stream,
			     const struct uwc_record *record)
{
	struct uwc_header *header = &reader->recording.header;

	if (!uwc_feature_is_needed(UWC_FEATURE_TRACING_DATA, reader->flags))
		return 0;
	if (record->size > UWC_TRACING_DATA_RECORD_SIZE)
		return uwc_simpleperf_add_tracing_data(header,
						       uwc_record_body(record, stream->big_endian));

	struct uwc_feature *feature =
		uwc_header_new_feature(header, UWC_FEATURE_TRACING_DATA, stream->payload);
	int error = feature ? uwc_stream_take_payload(stream, feature->bytes)
			    : reader->recording.problem.error;

	return error ? error : uwc_header_add_feature(header, feature);
}

/* A recording that is cut off has lost the features that tell who made it. */
static bool is_of_simpleperf(const unwcore_reader *reader, const struct uwc_record *record)
{
	return record->type >= UWC_RECORD_FIRST_OF_SIMPLEPERF &&
	       record->type <= UWC_RECORD_LAST_KNOWN_OF_SIMPLEPERF &&
	       (reader->recording.header.metadata.recorder.is_simpleperf ||
		reader->recording.incomplete.error);
}

static int follow_perf_record(unwcore_reader *reader, const struct uwc_timed_record *timed)
{
	const struct uwc_record *record = &timed->record;
	struct uwc_stream *stream = &reader->recording.streams[timed->stream];
	struct uwc_cursor body = uwc_record_body(record, stream->big_endian);
	int error = 0;

	if (is_of_simpleperf(reader, record))
		return uwc_simpleperf_add_record(&reader->recording.header, &reader->split, stream,
						 record);
	switch (record->type) {
	case UWC_RECORD_ATTR:
	case UWC_RECORD_FEATURE:
	case UWC_RECORD_EVENT_UPDATE:
		error = uwc_header_add_record(&reader->recording.header, record->type, body);
		note_machine(reader);
		if (error == UNWCORE_E_DAMAGED)
			return uwc_stream_damage(stream, "an event is corrupt");
		return error || record->type != UWC_RECORD_EVENT_UPDATE ? error
									: keep(reader, record);
	case UWC_RECORD_TRACING_DATA:
		return keep_tracing_data(reader, stream, record);
	case UWC_RECORD_BUILD_ID:
		body = uwc_cursor_over(record->bytes, record->size, body.big_endian);
		error = uwc_reader_check(reader, uwc_sideband_build_ids(&reader->tasks, body),
					 "a build-id");
		return error ? error : keep(reader, record);
	default:
		reader->unknown_records +=
			record->type < UWC_RECORD_ATTR || record->type > UWC_RECORD_LAST_OF_PERF;
		return keep(reader, record);
	}
}

static int follow_kernel_record(unwcore_reader *reader, const struct uwc_timed_record *timed)
{
	const struct uwc_record *record = &timed->record;
	struct uwc_cursor body = uwc_record_body(record, timed->event->big_endian);

	if (record->type == UWC_RECORD_LOST) {
		uwc_take_u64(&body); /* the event's id */
		reader->lost_records += uwc_take_u64(&body);
	} else if (record->type == UWC_RECORD_LOST_SAMPLES &&
		   (record->misc & UWC_MISC_LOST_TO_FILTER)) {
		reader->filtered_samples += uwc_take_u64(&body);
	} else if (record->type == UWC_RECORD_LOST_SAMPLES) {
		reader->lost_samples += uwc_take_u64(&body);
	} else if (record->type == UWC_RECORD_EXIT) {
		uwc_counters_end_thread(&reader->counters, uwc_exited_tid(body));
		/* The sums of --off-cpu come last, and need the mappings of all threads. */
		if (reader->recording.header.metadata.has_bpf_output)
			return keep(reader, record);
	}

	int error = uwc_sideband_apply(&reader->tasks, &reader->symbols, timed);

	if (error == UNWCORE_E_NO_MEMORY && uwc_interruption() == UNWCORE_E_PENDING) {
		reader->postponed = *timed;
		return error;
	}
	return error ? uwc_reader_check(reader, error, "a record of a task or a mapping")
		     : keep(reader, record);
}

static int read_preamble(unwcore_reader *reader)
{
	struct uwc_timed_record timed;
	int result;

	while ((result = uwc_order_read_one(&reader->order, &timed)) == 1) {
		result = follow_perf_record(reader, &timed);
		if (result || timed.record.type == UWC_RECORD_FINISHED_INIT ||
		    timed.record.type == UWC_RECORD_FINISHED_ROUND)
			break;
	}
	return result ? result : uwc_header_apply_names(&reader->recording.header);
}

int uwc_reader_read_preamble(unwcore_reader *reader)
{
	struct uwc_operation operation;

	if (reader->batch_count)
		return UNWCORE_E_INVALID;
	uwc_operation_begin(&operation, reader->job);
	return uwc_operation_end(&operation, read_preamble(reader));
}

static int64_t monotonic_ms(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return uwc_nanoseconds(now) / 1000000;
}

/* False if the pipe is still empty at the deadline. */
static bool await_input(const unwcore_reader *reader, int64_t deadline_ms)
{
	struct pollfd input = { .fd = reader->recording.streams[0].input.fd, .events = POLLIN };
	int64_t left = deadline_ms - monotonic_ms();

	return left > 0 && poll(&input, 1, (int)left) != 0;
}

/* Stops early rather than wait for a pipe with samples in hand. Returns whether more may come. */
static bool fill(unwcore_reader *reader, unwcore_batch *batch)
{
	struct uwc_timed_record timed = reader->postponed;
	int64_t deadline_ms = reader->may_report_pause ? monotonic_ms() + reader->pause_ms : 0;

	reader->postponed.event = NULL;
	if (timed.event && follow_kernel_record(reader, &timed))
		return reader->postponed.event;
	for (unsigned records = 1; !uwc_batch_is_full(batch); records++) {
		/* A long backlog is released without any read, which would look at the job. */
		if (records % RECORDS_PER_CHECK == 0 && uwc_must_stop())
			return false;
		if (reader->group.counts.left) {
			if (uwc_add_group_member(reader, batch))
				return false;
			continue;
		}

		bool is_empty = uwc_batch_is_empty(batch);
		int result = uwc_order_next(&reader->order, is_empty && !deadline_ms, &timed);

		if (result == UWC_WOULD_WAIT && is_empty && await_input(reader, deadline_ms))
			continue;
		if (result != 1)
			return result == UWC_WOULD_WAIT;
		if (!timed.event)
			result = follow_perf_record(reader, &timed);
		else if (timed.record.type == UWC_RECORD_SAMPLE)
			result = uwc_add_sample(reader, batch, &timed);
		else
			result = follow_kernel_record(reader, &timed);
		if (!result && (reader->flags & UWC_READER_SWITCHES) && timed.event)
			result = uwc_note_record(reader, batch, &timed);
		if (result)
			return reader->postponed.event;
	}
	return true;
}

static void end_reading(unwcore_reader *reader)
{
	const struct uwc_problem *incomplete = &reader->recording.incomplete;

	reader->ended = true;
	if (reader->order.deferred.given_up)
		uwc_log(uwc_store_options(reader->store), UNWCORE_LOG_WARNING,
			"system calls that outlast %zu MiB or %zu records lose their deferred user "
			"chains; samples affected: %" PRIu64,
			UWC_MAX_BACKLOG_BYTES >> 20, UWC_MAX_BACKLOG_RECORDS,
			reader->order.deferred.given_up);
	if (incomplete->error)
		uwc_fail(&reader->recording.problem, incomplete->error, "%s", incomplete->text);
	if (reader->recording.header.metadata.event_count == 0)
		uwc_fail(&reader->recording.problem, UNWCORE_E_DAMAGED,
			 "the recording ends before it describes an event");
}

/* A job that has ended stays so, and the reader may have stopped inside a record. */
static int end_with_job(unwcore_reader *reader)
{
	struct uwc_problem *problem = &reader->recording.problem;
	int cause = uwc_interruption();

	reader->ended = true;
	problem->error = 0;
	return uwc_fail(problem, cause, "%s", unwcore_strerror(cause));
}

static int next_batch(unwcore_reader *reader, unwcore_batch **batch)
{
	struct uwc_header *header = &reader->recording.header;
	unwcore_batch *filled = uwc_batch_new(++reader->batch_count);

	if (!filled)
		uwc_fail_memory(&reader->recording.problem);

	bool has_more = filled && (reader->core ? uwc_core_fill : fill)(reader, filled);

	if (uwc_must_stop()) {
		unwcore_batch_free(filled);
		return end_with_job(reader);
	}
	if (uwc_header_apply_names(header) || !has_more)
		end_reading(reader);

	bool is_pause = reader->may_report_pause && !reader->ended && !reader->postponed.event;

	if (!filled || (uwc_batch_is_empty(filled) && !is_pause)) {
		unwcore_batch_free(filled);
		return reader->ended ? reader->recording.problem.error : UNWCORE_E_PENDING;
	}
	reader->may_report_pause = reader->pause_ms && filled->count;
	filled->metadata = header->metadata;
	filled->forces_skew = reader->flags & UNWCORE_READER_FORCE_SKEW;
	filled->skew = reader->skew;
	*batch = filled;
	return 1;
}

int unwcore_reader_next(unwcore_reader *reader, unwcore_batch **batch)
{
	struct uwc_operation operation;

	if (!reader || !batch)
		return UNWCORE_E_INVALID;
	if (reader->ended)
		return reader->recording.problem.error;
	uwc_operation_begin(&operation, reader->job);
	return uwc_operation_end(&operation, uwc_must_stop() ? end_with_job(reader)
							     : next_batch(reader, batch));
}

static uint64_t bytes_read(const unwcore_reader *reader)
{
	const struct uwc_recording *recording = &reader->recording;
	uint64_t bytes = 0;

	if (reader->ended && !reader->recording.problem.error && recording->total_bytes)
		return recording->total_bytes;
	for (size_t i = 0; i < recording->stream_count; i++)
		bytes += recording->streams[i].input.offset - (i ? recording->streams[i].start : 0);
	return bytes;
}

/* simpleperf notes only the second at which it finished, which is taken for the last record's. */
static int64_t wall_clock_offset(const unwcore_reader *reader)
{
	const struct uwc_recorder *recorder = &reader->recording.header.metadata.recorder;

	if (!recorder->end_seconds || !reader->ended)
		return recorder->wall_clock_offset;
	return (int64_t)(recorder->end_seconds * UWC_SECOND - reader->order.released_time);
}

int unwcore_reader_get_info(const unwcore_reader *reader, struct unwcore_reader_info *info)
{
	if (!reader)
		return UNWCORE_E_INVALID;

	const struct uwc_metadata *metadata = &reader->recording.header.metadata;
	struct unwcore_reader_info ours = {
		.event_count = metadata->event_count,
		.machine = metadata->host.machine,
		.kernel_release = metadata->host.release,
		.cpu_id = metadata->host.cpu_id,
		.problem = reader->recording.problem.text,
		.bytes_read = bytes_read(reader),
		.bytes_total = reader->recording.total_bytes,
		.samples = reader->samples,
		.lost_records = reader->lost_records,
		.lost_samples = reader->lost_samples,
		.late_records = reader->order.late_records,
		.unknown_records = reader->unknown_records + reader->order.unknown_records,
		.filtered_samples = reader->filtered_samples,
		.wall_clock_offset = wall_clock_offset(reader),
		.recorder = metadata->recorder.name,
		.command = metadata->recorder.command,
	};

	return uwc_sized_out(info, &ours, sizeof(ours));
}

static uint64_t event_flags(const struct uwc_metadata *metadata, const struct uwc_perf_event *event)
{
	uint64_t flags = 0;

	if (event->fields & UWC_FIELD_REGS_USER)
		flags |= UNWCORE_EVENT_USER_REGS;
	if (((event->fields & UWC_FIELD_CALLCHAIN) &&
	     !uwc_perf_event_flag(event, UWC_FLAG_EXCLUDE_CALLCHAIN_USER)) ||
	    uwc_perf_event_has_lbr_stack(event) || uwc_perf_event_is_off_cpu(event))
		flags |= UNWCORE_EVENT_CALLCHAIN;
	/* One event records the mappings for all. */
	if (metadata->has_mmap_build_ids)
		flags |= UNWCORE_EVENT_BUILDID_MMAP;
	if (event->type == UWC_TYPE_TRACEPOINT)
		flags |= UNWCORE_EVENT_TRACEPOINT;
	if (uwc_perf_event_flag(event, UWC_FLAG_WRITE_BACKWARD))
		flags |= UNWCORE_EVENT_OVERWRITE;
	return flags;
}

int unwcore_reader_get_event(const unwcore_reader *reader, uint32_t index,
			     struct unwcore_event *event)
{
	if (!reader || index >= reader->recording.header.metadata.event_count)
		return UNWCORE_E_INVALID;

	const struct uwc_perf_event *found = reader->recording.header.events[index];
	struct unwcore_event ours = {
		.precise_ip = found->precise_ip,
		.name = found->name,
		.dump_size = found->dump_size,
		.max_stack = uwc_load16(found->attr + UWC_ATTR_MAX_STACK, found->big_endian),
		.counts_time =
			uwc_perf_event_counts_time(found) || uwc_perf_event_is_off_cpu(found),
		.flags = reader->core ? UNWCORE_EVENT_CORE_DUMP | UNWCORE_EVENT_USER_REGS
				      : event_flags(&reader->recording.header.metadata, found)
	};

	return uwc_sized_out(event, &ours, sizeof(ours));
}
