/* SPDX-License-Identifier: MIT */
/* Decodes switch records, sched:sched_switch, and the starts and ends of threads. */
#include "input/perfdata/switches.h"

#include "base/io.h"
#include "base/strings.h"
#include "input/perfdata/off_cpu.h"
#include "input/perfdata/reader.h"

#define SCHED_SWITCH "sched:sched_switch"
/* In prev_state. A higher bit, whose place depends on the kernel, only marks a preemption. */
#define STATES_NOT_RUNNABLE 0xff
#define STATES_DEAD 0x30

static bool counts_cycles(const struct uwc_perf_event *event)
{
	return event->type != UWC_TYPE_SOFTWARE && strstr(event->name, "cycles") &&
	       !strstr(event->name, "stall");
}

static enum uwc_event_role role_of(const struct uwc_perf_event *event)
{
	if (event->type == UWC_TYPE_TRACEPOINT)
		return uwc_starts_with(event->name, SCHED_SWITCH) ? UWC_ROLE_SCHED_SWITCH
								  : UWC_ROLE_NONE;
	if (event->type == UWC_TYPE_SOFTWARE && event->config == UWC_SOFTWARE_CONTEXT_SWITCHES)
		return UWC_ROLE_CONTEXT_SWITCH;
	if (uwc_perf_event_is_off_cpu(event))
		return UWC_ROLE_OFF_CPU;
	return uwc_perf_event_counts_time(event) || counts_cycles(event) ? UWC_ROLE_CPU
									 : UWC_ROLE_NONE;
}

enum uwc_event_role uwc_reader_event_role(const unwcore_reader *reader, size_t index)
{
	return role_of(reader->recording.header.events[index]);
}

bool uwc_reader_asked_for_switches(const unwcore_reader *reader)
{
	const struct uwc_perf_event *event = reader->recording.header.metadata.events;

	while (event && !uwc_perf_event_flag(event, UWC_FLAG_CONTEXT_SWITCH))
		event = event->next;
	return event;
}

static int add(unwcore_reader *reader, unwcore_batch *batch, struct uwc_thread_change change)
{
	change.samples_before = reader->samples - uwc_change_has_sample(&change);
	if (!UWC_ARRAY_ADD(NULL, batch->changes, change))
		return uwc_fail_memory(&reader->recording.problem);
	batch->is_full_of_changes = ++reader->change_count % UWC_BATCH_CHANGES == 0;
	return 0;
}

/*
 * Adds the change of a live thread. The idle task has none. Nor has a thread after its EXIT record,
 * though a recording of whole CPUs shows it until its last switch.
 */
static int add_for_thread(unwcore_reader *reader, unwcore_batch *batch, struct uwc_task_id task,
			  struct uwc_thread_change change)
{
	struct uwc_thread *thread;

	if (task.tid <= 0 || !change.time)
		return 0;

	int error = uwc_tasks_named_thread(&reader->tasks, task, &thread);

	if (error)
		return uwc_reader_check(reader, error, "a record of a task");
	if (thread->has_exited && change.kind != UWC_CHANGE_EXEC)
		return 0;
	if (thread->has_exited)
		change.kind = UWC_CHANGE_EXEC_AS_LEADER;
	thread->has_exited = change.kind == UWC_CHANGE_EXIT;
	change.pid = task.pid;
	change.tid = task.tid;
	change.thread = thread->key;
	change.comm = thread->comm;
	return add(reader, batch, change);
}

/* The field that lies `offset` bytes before the end of a record. It fails if there is none. */
static struct uwc_cursor from_end(struct uwc_cursor body, size_t offset)
{
	uwc_take(&body, offset && offset <= body.left ? body.left - offset : UINT64_MAX);
	return body;
}

static uint8_t state_after_switch(const unwcore_reader *reader, uint16_t misc)
{
	const char *release = reader->recording.header.metadata.host.release;

	if (misc & UWC_MISC_SWITCH_PREEMPTED)
		return UNWCORE_THREAD_PREEMPTED;
	/* Older kernels never set that bit. */
	return *release && strverscmp(release, "4.17") < 0 ? UNWCORE_THREAD_WAITING
							   : UNWCORE_THREAD_BLOCKED;
}

int uwc_note_record(unwcore_reader *reader, unwcore_batch *batch,
		    const struct uwc_timed_record *timed)
{
	const struct uwc_record *record = &timed->record;
	struct uwc_cursor body = uwc_record_body(record, timed->event->big_endian);
	struct uwc_cursor cpu_field = from_end(body, timed->event->cpu_from_end);
	uint32_t cpu = uwc_take_u32(&cpu_field);
	struct uwc_thread_change change = { .time = timed->event->time_from_end ? timed->time : 0,
					    .cpu = cpu_field.failed ? UNWCORE_CPU_UNKNOWN : cpu };
	bool has_parent = record->type == UWC_RECORD_FORK || record->type == UWC_RECORD_EXIT;
	struct uwc_task_id task;

	switch (record->type) {
	case UWC_RECORD_LOST:
		change.kind = UWC_CHANGE_LOSS;
		return add(reader, batch, change);
	case UWC_RECORD_SWITCH:
	case UWC_RECORD_SWITCH_CPU_WIDE:
		/* The body of the second names the other thread, which has a record of its own. */
		body = from_end(body, timed->event->tid_from_end);
		change.kind = record->misc & UWC_MISC_SWITCH_OUT ? UWC_CHANGE_SWITCH_OUT
								 : UWC_CHANGE_SWITCH_IN;
		change.state = state_after_switch(reader, record->misc);
		break;
	case UWC_RECORD_FORK:
		if (record->misc & UWC_MISC_FORK_SYNTHESIZED)
			return 0;
		change.kind = UWC_CHANGE_FORK;
		break;
	case UWC_RECORD_EXIT:
		change.kind = UWC_CHANGE_EXIT;
		break;
	case UWC_RECORD_COMM:
		if (!(record->misc & UWC_MISC_COMM_EXEC))
			return 0;
		change.kind = UWC_CHANGE_EXEC;
		break;
	default:
		return 0;
	}
	task.pid = (int32_t)uwc_take_u32(&body);
	uwc_take(&body, has_parent ? sizeof(int32_t) : 0);
	task.tid = (int32_t)uwc_take_u32(&body);
	return body.failed ? 0 : add_for_thread(reader, batch, task, change);
}

/* Without a format for the fields, the change stays as it is. False if out of memory. */
static bool read_sched_switch(unwcore_reader *reader, const struct uwc_timed_record *timed,
			      struct uwc_thread_change *change)
{
	const struct uwc_perf_event *event = timed->event;
	const struct uwc_trace_format *format;
	struct uwc_sample_parts parts;
	struct unwcore_field value;

	if (!uwc_tracepoints_format(&reader->tracepoints, &reader->recording.header.metadata,
				    event->config, &format))
		return false;
	if (!format || !uwc_sample_parse(event, timed->record.bytes, timed->record.size, &parts))
		return true;

	struct uwc_cursor raw = uwc_sample_raw(event, timed->record.bytes, &parts);

	for (size_t i = format->common_count; i < format->field_count; i++) {
		const struct uwc_trace_field *field = &format->fields[i];
		bool is_state = !strcmp(field->name, "prev_state");

		if ((!is_state && strcmp(field->name, "next_pid") != 0) ||
		    !uwc_trace_field_read(field, raw, &value))
			continue;
		if (!is_state)
			change->next_tid = (int32_t)value.number;
		else if (value.number & STATES_DEAD)
			change->state = UNWCORE_THREAD_RUNNING;
		else
			change->state = value.number & STATES_NOT_RUNNABLE
						? UNWCORE_THREAD_BLOCKED
						: UNWCORE_THREAD_PREEMPTED;
	}
	return true;
}

static uint64_t nanoseconds_of(const struct uwc_perf_event *event, uint64_t period)
{
	uint64_t frequency = uwc_load64(event->attr + UWC_ATTR_PERIOD, event->big_endian);

	if (uwc_perf_event_counts_time(event) && period > 1)
		return period;
	return uwc_perf_event_flag(event, UWC_FLAG_FREQ) && frequency ? UWC_SECOND / frequency : 0;
}

/* A thread that is not followed, such as the idle task, still hands its CPU to one that is. */
static int add_switch_sample(unwcore_reader *reader, unwcore_batch *batch, struct uwc_task_id task,
			     struct uwc_thread_change change)
{
	uint64_t count = reader->change_count;
	bool is_dead = change.state == UNWCORE_THREAD_RUNNING;
	int error = is_dead ? 0 : add_for_thread(reader, batch, task, change);

	return error || reader->change_count > count || change.next_tid <= 0
		       ? error
		       : add(reader, batch, change);
}

int uwc_note_sample(unwcore_reader *reader, unwcore_batch *batch,
		    const struct uwc_timed_record *timed)
{
	const struct uwc_batch_sample *sample = &batch->samples[batch->count - 1];
	const struct uwc_perf_event *event = timed->event;
	const uint8_t *bytes = timed->record.bytes;
	struct uwc_thread_change change = {
		.time = sample->time,
		.cpu = event->cpu_at ? uwc_load32(bytes + event->cpu_at, event->big_endian)
				     : UNWCORE_CPU_UNKNOWN,
		.kind = UWC_CHANGE_SWITCH_SAMPLE,
		.state = UNWCORE_THREAD_WAITING,
	};

	/* The other members of a group are only read when its leader takes a sample. */
	if (sample->meaning.event_index != event->index)
		return 0;
	if (uwc_header_apply_names(&reader->recording.header))
		return UNWCORE_E_NO_MEMORY;
	switch (role_of(event)) {
	case UWC_ROLE_CPU:
		change.kind = UWC_CHANGE_CPU_SAMPLE;
		change.nanoseconds = nanoseconds_of(event, sample->meaning.period);
		change.is_user_clock = change.nanoseconds && uwc_perf_event_counts_time(event) &&
				       uwc_perf_event_flag(event, UWC_FLAG_EXCLUDE_KERNEL);
		return add_for_thread(reader, batch, sample->meaning.task, change);
	case UWC_ROLE_SCHED_SWITCH:
		if (!read_sched_switch(reader, timed, &change))
			return uwc_fail_memory(&reader->recording.problem);
		return add_switch_sample(reader, batch, sample->meaning.task, change);
	case UWC_ROLE_CONTEXT_SWITCH:
		return add_switch_sample(reader, batch, sample->meaning.task, change);
	case UWC_ROLE_OFF_CPU:
		change.kind =
			uwc_sample_word(event, bytes, event->time_at, UINT64_MAX) < UWC_OFF_CPU_TIME
				? UWC_CHANGE_ENDED_WAIT
				: UWC_CHANGE_SUMMED_WAITS;
		return add(reader, batch, change);
	default:
		return 0;
	}
}
