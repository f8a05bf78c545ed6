/* SPDX-License-Identifier: MIT */
/* The events of one or more recordings, joined by name. */
#pragma once

#include "base/interner.h"
#include "unwcore.h"

/* It never moves, so other threads can use it while the reader goes on. */
struct uwc_replay_event {
	const char *name;
	uint32_t index; /* among the joined events */
	uint32_t precise_ip;
	uint32_t dump_size;
	bool counts_time;
	bool is_core_dump;
	struct unwcore_skid skid; /* as last measured; belongs to the read stage */
	/*
	 * The events of a hybrid CPU's kinds of core add up as one, under the first of them. Any
	 * other event is its own `sum`.
	 */
	const struct uwc_replay_event *sum;
	const char *sum_name; /* of a `sum`; it can change until the last recording is read */
};

/* The events that have one name once their kind of core is left out, such as "cycles:P". */
struct uwc_core_events {
	struct uwc_replay_event *first; /* NULL if only a plain event has that name */
	bool has_several;
	bool has_plain_event; /* which is no part of their sum */
};

/* Starts zeroed. */
struct uwc_replay_events {
	UWC_ARRAY(struct uwc_replay_event *) all;
	struct uwc_interner names;
	struct uwc_arena arena;
	/* May be set, to keep the event of one kind of core out of the sum of all kinds. */
	bool (*keeps_apart)(const void *context, const char *name);
	const void *context;
	struct uwc_interner names_without_pmu;
	UWC_ARRAY(struct uwc_core_events) cores; /* by the number of that name */
};

/* One reader's events, by its own indexes. Starts zeroed. A copy stays valid as the map grows. */
struct uwc_event_map {
	struct uwc_replay_event **events;
	size_t count;
	size_t capacity;
};

/* The event with that name, which is added if it is new. NULL if out of memory. */
struct uwc_replay_event *uwc_replay_events_join(struct uwc_replay_events *events,
						const struct unwcore_event *recorded);
/* Adds the events that the reader has met since the last call, to `events` and to `map`. */
int uwc_replay_events_update(struct uwc_replay_events *events, const unwcore_reader *reader,
			     struct uwc_event_map *map);
void uwc_replay_events_free(struct uwc_replay_events *events);
