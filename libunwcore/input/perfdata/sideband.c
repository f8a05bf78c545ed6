/* SPDX-License-Identifier: MIT */
/* Decodes MMAP, COMM, FORK, EXIT, KSYMBOL and BUILD_ID records. */
#include "input/perfdata/sideband.h"

#include "base/array.h"

#define BUILD_ID_FIELD_SIZE 24
#define PROTECTION_MASK 7
#define PROTECTION_EXECUTE 4
#define KSYMBOL_UNREGISTER 1

static struct uwc_task_id take_task(struct uwc_cursor *body)
{
	int32_t pid = (int32_t)uwc_take_u32(body);

	return (struct uwc_task_id){ pid, (int32_t)uwc_take_u32(body) };
}

/* The padded string at the end of a record. */
static size_t name_length(const struct uwc_cursor *body)
{
	return strnlen((const char *)body->at, body->left);
}

static bool is_of_guest(uint16_t misc)
{
	return (misc & UWC_MODE_MASK) == UWC_MODE_GUEST_KERNEL ||
	       (misc & UWC_MODE_MASK) == UWC_MODE_GUEST_USER;
}

/* perf writes zeros where it found no id. */
static struct uwc_recorded_id make_id(const uint8_t *bytes, size_t size)
{
	static const uint8_t zeros[UWC_RECORDED_ID_SIZE];
	struct uwc_recorded_id id = { .size = UWC_MIN(size, sizeof(id.bytes)) };

	memcpy(id.bytes, bytes, id.size);
	if (memcmp(id.bytes, zeros, sizeof(zeros)) == 0)
		id.size = 0;
	return id;
}

/* Returns the protection. */
static uint32_t take_mmap2_fields(struct uwc_cursor *body, uint16_t misc, struct uwc_mmap *map)
{
	if (misc & UWC_MISC_MMAP_BUILD_ID) {
		const uint8_t *field = uwc_take(body, BUILD_ID_FIELD_SIZE);

		if (field)
			map->build_id = make_id(field + 4, field[0]);
	} else {
		uwc_take_u64(body); /* the device */
		map->inode = uwc_take_u64(body);
		map->inode_generation = uwc_take_u64(body);
	}

	/* What perf makes up has no protection, or the mode of a file in its place. */
	uint32_t protection = uwc_take_u32(body);

	uwc_take_u32(body);
	map->inaccessible = protection == 0;
	if (protection > 0 && protection <= PROTECTION_MASK && !(protection & PROTECTION_EXECUTE))
		map->executable = false;
	return protection;
}

static int apply_mmap(struct uwc_tasks *tasks, const struct uwc_simpleperf_symbols *symbols,
		      const struct uwc_record *record, struct uwc_cursor body)
{
	struct uwc_mmap map = { .executable = !(record->misc & UWC_MISC_MMAP_DATA) };

	map.task = take_task(&body);
	map.start = uwc_take_u64(&body);
	map.length = uwc_take_u64(&body);
	map.file_off = uwc_take_u64(&body);

	uint32_t protection =
		record->type == UWC_RECORD_MMAP2 ? take_mmap2_fields(&body, record->misc, &map) : 0;
	bool in_kernel = (record->misc & UWC_MODE_MASK) == UWC_MODE_KERNEL || map.task.pid == -1;

	if (body.failed)
		return UNWCORE_E_DAMAGED;
	map.name = (const char *)body.at;
	map.name_length = name_length(&body);
	if (is_of_guest(record->misc))
		return 0;
	if (!uwc_simpleperf_symbols_map(symbols, &tasks->context.dsos, &map, protection, in_kernel))
		return UNWCORE_E_NO_MEMORY;
	return in_kernel ? uwc_tasks_kernel_mmap(tasks, &map) : uwc_tasks_mmap(tasks, &map);
}

/* BPF programs and trampolines. */
static int apply_ksymbol(struct uwc_tasks *tasks, struct uwc_cursor body)
{
	struct uwc_mmap map = { .start = uwc_take_u64(&body), .is_ksymbol = true };

	map.length = uwc_take_u32(&body);
	uwc_take_u16(&body);
	map.executable = !(uwc_take_u16(&body) & KSYMBOL_UNREGISTER);
	map.name = (const char *)body.at;
	map.name_length = name_length(&body);
	return body.failed ? UNWCORE_E_DAMAGED : uwc_tasks_kernel_mmap(tasks, &map);
}

static int apply_comm(struct uwc_tasks *tasks, uint16_t misc, struct uwc_cursor body)
{
	struct uwc_task_id task = take_task(&body);

	if (body.failed)
		return UNWCORE_E_DAMAGED;
	return uwc_tasks_comm(tasks, task, (const char *)body.at, name_length(&body),
			      misc & UWC_MISC_COMM_EXEC);
}

static int apply_fork_or_exit(struct uwc_tasks *tasks, const struct uwc_timed_record *timed,
			      struct uwc_cursor body)
{
	struct uwc_task_id task, parent;
	struct uwc_thread *thread;

	task.pid = (int32_t)uwc_take_u32(&body);
	parent.pid = (int32_t)uwc_take_u32(&body);
	task.tid = (int32_t)uwc_take_u32(&body);
	parent.tid = (int32_t)uwc_take_u32(&body);
	if (body.failed)
		return UNWCORE_E_DAMAGED;
	if (timed->record.type == UWC_RECORD_EXIT) {
		uwc_tasks_exit(tasks, task.tid);
		return 0;
	}
	/* A task older than the recording has its own mappings. Old perf shows it by the time. */
	if ((timed->record.misc & UWC_MISC_FORK_SYNTHESIZED) ||
	    (timed->time == 0 && timed->event->time_from_end && uwc_tasks_find(tasks, task.tid)))
		return uwc_tasks_thread(tasks, task, &thread);
	return uwc_tasks_fork(tasks, task, parent);
}

int uwc_sideband_apply(struct uwc_tasks *tasks, const struct uwc_simpleperf_symbols *symbols,
		       const struct uwc_timed_record *timed)
{
	const struct uwc_record *record = &timed->record;
	struct uwc_cursor body = uwc_record_body(record, timed->event->big_endian);

	tasks->record_time = timed->time;
	switch (record->type) {
	case UWC_RECORD_MMAP:
	case UWC_RECORD_MMAP2:
		return apply_mmap(tasks, symbols, record, body);
	case UWC_RECORD_KSYMBOL:
		return apply_ksymbol(tasks, body);
	case UWC_RECORD_COMM:
		return apply_comm(tasks, record->misc, body);
	case UWC_RECORD_FORK:
	case UWC_RECORD_EXIT:
		return apply_fork_or_exit(tasks, timed, body);
	default:
		return 0;
	}
}

int uwc_sideband_build_ids(struct uwc_tasks *tasks, struct uwc_cursor records)
{
	while (records.left >= UWC_RECORD_HEADER_SIZE) {
		uint16_t misc = uwc_load16(records.at + 4, records.big_endian);
		uint16_t size = uwc_load16(records.at + 6, records.big_endian);
		struct uwc_cursor body =
			uwc_cursor_over(uwc_take(&records, size), size, records.big_endian);

		uwc_take(&body, UWC_RECORD_HEADER_SIZE + sizeof(int32_t));

		const uint8_t *field = uwc_take(&body, BUILD_ID_FIELD_SIZE);

		if (body.failed)
			return UNWCORE_E_DAMAGED;

		struct uwc_recorded_id id =
			make_id(field, misc & UWC_MISC_BUILD_ID_SIZE ? field[UWC_RECORDED_ID_SIZE]
								     : UWC_RECORDED_ID_SIZE);

		if (id.size && !is_of_guest(misc) &&
		    !uwc_dsos_set_build_id(&tasks->context.dsos, (const char *)body.at,
					   name_length(&body),
					   (misc & UWC_MODE_MASK) == UWC_MODE_KERNEL, &id))
			return UNWCORE_E_NO_MEMORY;
	}
	return 0;
}
