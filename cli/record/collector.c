/* SPDX-License-Identifier: MIT */
/* Trims dumps, tells the saver of files and processes, and counts what is lost. */
#include "cli/record/collector.h"

#include <unistd.h>

#include "cli/clock.h"

/* The fixed part of a PERF_RECORD_LOST. */
struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

void collector_init(struct collector *collector)
{
	for (enum event_role role = EVENT_MAIN; role < collector->events->count; role++)
		uwc_perf_event_init(&collector->layouts[role],
				    (const uint8_t *)&collector->events->by_role[role].attr,
				    sizeof(struct perf_event_attr), BYTE_ORDER == BIG_ENDIAN);
}

static void set_word(struct uwc_text *out, size_t at, uint64_t word)
{
	memcpy(out->bytes + at, &word, sizeof(word));
}

/*
 * In the ring a dump has the full size that was asked for, and only its start is valid:
 *
 *     ... | size | the stack | unused | valid bytes | the interrupt's registers
 *
 * The copy leaves out the unused part. Without any valid byte, the second count is absent.
 */
static void add_with_short_dump(struct uwc_text *out, const struct perf_event_header *record,
				const struct uwc_sample_parts *parts, size_t valid)
{
	const uint8_t *bytes = (const uint8_t *)record;
	size_t start = begin_record(out, record->type, record->misc);

	uwc_text_add(out, record + 1,
		     (size_t)(parts->stack - bytes) - UWC_WORD - UWC_RECORD_HEADER_SIZE);
	add_u64(out, (valid + UWC_WORD - 1) / UWC_WORD * UWC_WORD);
	if (valid) {
		uwc_text_add(out, parts->stack, valid);
		uwc_text_add(out, &(uint64_t){ 0 }, -valid % UWC_WORD);
		add_u64(out, valid);
	}
	uwc_text_add(out, bytes + parts->weight_at, record->size - parts->weight_at);
	end_record(out, start);
}

/* Whether the sample is of the event's stand-in, and its stack goes on beyond the dump. */
static bool fills_short_dump(const struct chosen_event *event,
			     const struct perf_event_header *record,
			     const struct uwc_sample_parts *parts)
{
	return parts->stack_size && parts->stack_size == short_dump_size(event) &&
	       parts->stack + parts->stack_size + UWC_WORD ==
		       (const uint8_t *)record + parts->weight_at;
}

static void take_sample(struct collector *collector, enum event_role role,
			const struct perf_event_header *record)
{
	struct uwc_text *out = &collector->backlog->newer;
	size_t start = out->size, limit = backlog_dump_limit(collector->backlog);
	const struct uwc_perf_event *layout = &collector->layouts[role];
	struct uwc_sample_parts parts;

	if (!backlog_takes(collector->backlog, true) ||
	    !uwc_sample_parse(layout, (const uint8_t *)record, record->size, &parts)) {
		collector->dropped_samples++;
		return;
	}
	collector->samples++;
	collector->shortened_dumps +=
		parts.stack_size > limit ||
		fills_short_dump(&collector->events->by_role[role], record, &parts);
	if (parts.stack)
		add_with_short_dump(out, record, &parts, UWC_MIN(parts.stack_size, limit));
	else
		uwc_text_add(out, record, record->size);
	must_allocate(!out->out_of_memory);
	if (has_identifiers(collector->events))
		set_word(out, start + layout->id_at, role);
}

static void note_mapping(struct collector *collector, struct mmap2_record *record)
{
	struct mapped_file mapping = mapping_of(record, (const char *)(record + 1));

	saver_note_mapping(collector->saver, &mapping);
	set_build_id(record, &mapping);
}

static void note_task(struct collector *collector, const struct task_record *record)
{
	if (record->pid != record->tid)
		return;
	if (record->header.type == PERF_RECORD_FORK)
		saver_note_fork(collector->saver, (int32_t)record->pid,
				(int32_t)record->parent_pid);
	else
		saver_note_exit(collector->saver, (int32_t)record->pid);
}

static void note_loss(struct collector *collector, enum event_role role, struct lost_record *record)
{
	collector->reported_lost[role] += record->count;
	record->id = UWC_MAX(role, EVENT_MAIN);
}

/* The main event asks for data mappings, and cannot help getting tasks and code as well. */
static bool is_repeat(enum event_role role, const struct perf_event_header *record)
{
	return role != EVENT_SIDE_BAND &&
	       (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT ||
		(record->type == PERF_RECORD_MMAP2 && !(record->misc & UWC_MISC_MMAP_DATA)));
}

static void take_other(struct collector *collector, enum event_role role,
		       const struct perf_event_header *record)
{
	struct uwc_text *out = &collector->backlog->newer;

	if (record->type != PERF_RECORD_LOST && !backlog_takes(collector->backlog, false)) {
		collector->dropped_records++;
		return;
	}
	uwc_text_add(out, record, record->size);
	must_allocate(!out->out_of_memory);

	void *copy = out->bytes + out->size - record->size;

	if (has_identifiers(collector->events))
		set_word(out, out->size - UWC_WORD, UWC_MAX(role, EVENT_MAIN));
	if (record->type == PERF_RECORD_MMAP2 && role == EVENT_SIDE_BAND)
		note_mapping(collector, copy);
	else if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
		note_task(collector, copy);
	else if (record->type == PERF_RECORD_LOST)
		note_loss(collector, role, copy);
}

static void drain(struct collector *collector, struct ring *ring)
{
	ring_begin_reading(ring);
	for (const struct perf_event_header *record;
	     (record = ring_next(ring, collector->scratch));)
		if (record->type == PERF_RECORD_SAMPLE)
			take_sample(collector, ring->role, record);
		else if (!is_repeat(ring->role, record))
			take_other(collector, ring->role, record);
}

void collect_side_band(struct collector *collector)
{
	for (size_t i = 0; collector->rings->all.items[i].role == EVENT_SIDE_BAND; i++)
		drain(collector, &collector->rings->all.items[i]);
}

void collect_all(struct collector *collector)
{
	for (size_t i = 0; i < collector->rings->all.count; i++)
		drain(collector, &collector->rings->all.items[i]);
}

/* Writes a PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES if there is anything to tell. */
static void tell_of_loss(struct collector *collector, uint32_t type, uint64_t *count)
{
	struct uwc_text *out = &collector->backlog->newer;

	if (!*count)
		return;

	size_t start = begin_record(out, type, 0);

	if (type == PERF_RECORD_LOST)
		add_u64(out, EVENT_MAIN);
	add_u64(out, *count);
	end_kernel_record(out, start, collector->events,
			  (struct record_origin){ .time = (uint64_t)monotonic_nanoseconds() });
	*count = 0;
}

void collector_end_round(struct collector *collector)
{
	struct uwc_text *out = &collector->backlog->newer;

	end_record(out, begin_record(out, UWC_RECORD_FINISHED_ROUND, 0));
	tell_of_loss(collector, PERF_RECORD_LOST, &collector->dropped_records);
	tell_of_loss(collector, PERF_RECORD_LOST_SAMPLES, &collector->dropped_samples);
}

/*
 * A wait that has not ended counts until the last switch, which may be long past if all threads are
 * asleep. So the end is marked with a switch of the recorder's own, which itself weighs nothing.
 */
static void mark_end(struct collector *collector)
{
	uint32_t pid = (uint32_t)getpid();

	add_switch(&collector->backlog->newer, collector->events, false,
		   (struct record_origin){ pid, pid, (uint64_t)monotonic_nanoseconds() });
}

static bool may_have_lost(const struct rings *rings, enum event_role role)
{
	for (size_t i = 0; i < rings->all.count; i++)
		if (rings->all.items[i].role == role && rings->all.items[i].may_have_lost)
			return true;
	return false;
}

/*
 * The kernel tells of a full ring only before its next record, which may never have come. Its count
 * also has samples that it dropped for reasons of its own, as happens at very high rates.
 */
void collector_finish(struct collector *collector, const struct recorded_tasks *tasks)
{
	if (has_switches(collector->events))
		mark_end(collector);
	collect_all(collector);
	for (enum event_role role = 0; role < collector->events->count; role++) {
		uint64_t lost = tasks_count_lost(tasks, role);

		lost -= UWC_MIN(lost, collector->reported_lost[role]);
		if (may_have_lost(collector->rings, role))
			collector->dropped_records += lost;
		else
			collector->dropped_samples += lost;
	}
	collector_end_round(collector);
}
