/* SPDX-License-Identifier: MIT */
/* Keeps track of the deferred chains in the queue, and of the threads that have left the kernel. */
#include "input/perfdata/deferred.h"

#include <stdlib.h>

#include "base/array.h"

/*
 * Times at which a thread left the kernel. Once all records up to such a time are read, its older
 * samples have nothing to wait for. A busy thread's latest time is always too recent for that, so
 * an earlier one is kept until the floor passes it.
 */
struct kernel_exits {
	uint64_t passed;
	uint64_t upcoming;
	uint64_t latest;
};

static struct kernel_exits *exits_of(const struct uwc_deferred *deferred, int32_t tid)
{
	return uwc_map_find(&deferred->threads, (uint32_t)tid, NULL, NULL);
}

static uint64_t latest_passed(const struct kernel_exits *exits, uint64_t floor)
{
	if (exits->latest <= floor)
		return exits->latest;
	return exits->upcoming <= floor ? exits->upcoming : exits->passed;
}

static bool note_exit(struct uwc_deferred *deferred, const struct uwc_timed_record *entry,
		      uint64_t floor)
{
	struct kernel_exits *exits = exits_of(deferred, entry->tid);

	if (!exits) {
		exits = calloc(1, sizeof(*exits));
		if (!exits || !uwc_map_add(&deferred->threads, (uint32_t)entry->tid, exits)) {
			free(exits);
			return false;
		}
	}
	exits->passed = latest_passed(exits, floor);
	if (exits->upcoming <= floor)
		exits->upcoming = entry->time;
	exits->latest = UWC_MAX(exits->latest, entry->time);
	return true;
}

/* Any record but a sample has its thread among the fields at its end. */
static int32_t trailing_tid(const struct uwc_timed_record *entry)
{
	const struct uwc_record *record = &entry->record;
	size_t from_end = entry->event->tid_from_end;

	if (!from_end || from_end > record->size)
		return -1;
	return (int32_t)uwc_load32(record->bytes + record->size - from_end + sizeof(int32_t),
				   entry->event->big_endian);
}

bool uwc_deferred_add(struct uwc_deferred *deferred, struct uwc_timed_record *entry, uint64_t floor)
{
	struct uwc_cursor body = uwc_record_body(&entry->record, entry->event->big_endian);
	bool is_chain = entry->record.type == UWC_RECORD_CALLCHAIN_DEFERRED;

	entry->tid = is_chain ? trailing_tid(entry) : uwc_exited_tid(body);
	entry->cookie = is_chain ? uwc_take_u64(&body) : 0;
	if (entry->cookie && !uwc_deferred_find(deferred, entry->cookie) &&
	    !uwc_map_add(&deferred->chains, entry->cookie, &entry->record))
		return false;
	return note_exit(deferred, entry, floor);
}

void uwc_deferred_remove(struct uwc_deferred *deferred, const struct uwc_timed_record *entry)
{
	struct kernel_exits *exits = exits_of(deferred, entry->tid);

	if (entry->cookie)
		uwc_map_remove(&deferred->chains, entry->cookie, &entry->record);
	if (exits && exits->latest <= entry->time) {
		uwc_map_remove(&deferred->threads, (uint32_t)entry->tid, exits);
		free(exits);
	}
}

bool uwc_deferred_is_awaited(const struct uwc_deferred *deferred,
			     const struct uwc_timed_record *sample, uint64_t floor)
{
	const struct kernel_exits *exits = exits_of(deferred, sample->tid);

	return floor != UINT64_MAX && !uwc_deferred_find(deferred, sample->cookie) &&
	       (!exits || latest_passed(exits, floor) <= sample->time);
}

const struct uwc_record *uwc_deferred_find(const struct uwc_deferred *deferred, uint64_t cookie)
{
	return uwc_map_find(&deferred->chains, cookie, NULL, NULL);
}

void uwc_deferred_clear(struct uwc_deferred *deferred)
{
	uwc_map_clear(&deferred->chains, NULL);
	uwc_map_clear(&deferred->threads, free);
}
