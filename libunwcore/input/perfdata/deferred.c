/* SPDX-License-Identifier: MIT */
/* Keeps track of the deferred chains in the queue, and of the threads that have left the kernel. */
#include "input/perfdata/deferred.h"

#include <stdlib.h>

#include "base/array.h"

/* Beyond this, a chain is dropped as it leaves the queue. */
#define MAX_KEPT_BYTES ((size_t)256 << 20)

/*
 * Times at which a thread left the kernel. Once all records up to such a time are read, its older
 * samples have nothing to wait for. A busy thread's latest time is always too recent for that, so
 * an earlier one is kept until the floor passes it.
 */
struct kernel_exits {
	uint64_t passed;
	uint64_t upcoming;
	uint64_t latest;
	uint64_t cookie; /* of its latest chain that has left the queue, or 0 */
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

/* Takes what follows the cookie. A chain that does not fit is empty. False if out of memory. */
static bool add_chain(struct uwc_deferred *deferred, uint64_t cookie, struct uwc_cursor body)
{
	uint64_t count = uwc_take_u64(&body);
	size_t size = count <= body.left / UWC_WORD ? count * UWC_WORD : 0;
	struct uwc_deferred_chain *chain = malloc(sizeof(*chain) + size);

	if (!chain || !uwc_map_add(&deferred->chains, cookie, chain)) {
		free(chain);
		return false;
	}
	chain->count = size / UWC_WORD;
	memcpy(chain->entries, body.at, size);
	deferred->bytes += size;
	return true;
}

static void drop_chain(struct uwc_deferred *deferred, uint64_t cookie)
{
	struct uwc_deferred_chain *chain = uwc_map_find(&deferred->chains, cookie, NULL, NULL);

	if (chain) {
		deferred->bytes -= chain->count * UWC_WORD;
		uwc_map_remove(&deferred->chains, cookie, chain);
		free(chain);
	}
}

bool uwc_deferred_add(struct uwc_deferred *deferred, struct uwc_timed_record *entry, uint64_t floor)
{
	struct uwc_cursor body = uwc_record_body(&entry->record, entry->event->big_endian);
	bool is_chain = entry->record.type == UWC_RECORD_CALLCHAIN_DEFERRED;

	entry->tid = is_chain ? trailing_tid(entry) : uwc_exited_tid(body);
	entry->cookie = is_chain ? uwc_take_u64(&body) : 0;
	if (entry->cookie && !uwc_deferred_find(deferred, entry->cookie) &&
	    !add_chain(deferred, entry->cookie, body))
		return false;
	return note_exit(deferred, entry, floor);
}

void uwc_deferred_remove(struct uwc_deferred *deferred, const struct uwc_timed_record *entry)
{
	struct kernel_exits *exits = exits_of(deferred, entry->tid);

	if (exits && exits->cookie != entry->cookie) {
		drop_chain(deferred, exits->cookie);
		exits->cookie = entry->cookie;
	}
	if (!exits || deferred->bytes > MAX_KEPT_BYTES)
		drop_chain(deferred, entry->cookie);
	if (exits && entry->record.type == UWC_RECORD_EXIT && exits->latest <= entry->time) {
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

const struct uwc_deferred_chain *uwc_deferred_find(const struct uwc_deferred *deferred,
						   uint64_t cookie)
{
	return uwc_map_find(&deferred->chains, cookie, NULL, NULL);
}

void uwc_deferred_clear(struct uwc_deferred *deferred)
{
	uwc_map_clear(&deferred->chains, free);
	uwc_map_clear(&deferred->threads, free);
}
