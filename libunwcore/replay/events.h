/* SPDX-License-Identifier: MIT */
/* The events of one or more recordings, joined by name. */
#pragma once

#include "replay/interner.h"
#include "unwcore.h"

/* It never moves, so other threads can use it while the reader goes on. */
struct uwc_replay_event {
	const char *name;
	uint32_t index; /* among the joined events */
	uint32_t precise_ip;
	uint32_t dump_size;
	bool counts_time;
	struct unwcore_skid skid; /* as last measured; belongs to the read stage */
};

/* Starts zeroed. */
struct uwc_replay_events {
	UWC_ARRAY(struct uwc_replay_event *) all;
	struct uwc_interner names;
	struct uwc_arena arena;
};

/* One reader's events, by its own indexes. Starts zeroed. A copy stays valid as the map grows. */
struct uwc_event_map {
	struct uwc_replay_event **events;
	size_t count;
	size_t capacity;
};

/* Adds the events that the reader has met since the last call, to `events` and to `map`. */
int uwc_replay_events_update(struct uwc_replay_events *events, const unwcore_reader *reader,
			     struct uwc_event_map *map);
void uwc_replay_events_free(struct uwc_replay_events *events);
