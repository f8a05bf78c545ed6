/* SPDX-License-Identifier: MIT */
/* Copies a reader's events, and joins those of the same name. */
#include "replay/events.h"

#include <stdlib.h>

/* Returns NULL if out of memory. */
static struct uwc_replay_event *join(struct uwc_replay_events *events,
				     const struct unwcore_event *recorded)
{
	uint32_t index = uwc_intern(&events->names, recorded->name, strlen(recorded->name));

	if (index < events->all.count)
		return events->all.items[index];

	struct uwc_replay_event *event = uwc_arena_alloc(&events->arena, sizeof(*event));

	if (index == UWC_NOT_INTERNED || !event || !UWC_ARRAY_ADD(NULL, events->all, event))
		return NULL;
	*event = (struct uwc_replay_event){
		.name = events->names.strings.items[index]->bytes,
		.index = index,
		.precise_ip = recorded->precise_ip,
		.dump_size = recorded->dump_size,
		.counts_time = recorded->counts_time,
	};
	return event;
}

int uwc_replay_events_update(struct uwc_replay_events *events, const unwcore_reader *reader,
			     struct uwc_event_map *map)
{
	struct unwcore_reader_info info = { .size = sizeof(info) };
	int error = unwcore_reader_get_info(reader, &info);

	if (error < 0)
		return error;
	/* The old array stays in the arena, since batches on other threads still point to it. */
	if (info.event_count > map->capacity) {
		const size_t entry_size = sizeof(struct uwc_replay_event *);
		size_t capacity = 2 * (size_t)info.event_count;
		void *larger = uwc_arena_alloc(&events->arena, capacity * entry_size);

		if (!larger)
			return UNWCORE_E_NO_MEMORY;
		if (map->count)
			memcpy(larger, map->events, map->count * entry_size);
		*map = (struct uwc_event_map){ larger, map->count, capacity };
	}
	for (; map->count < info.event_count; map->count++) {
		struct unwcore_event recorded = { .size = sizeof(recorded) };

		error = unwcore_reader_get_event(reader, (uint32_t)map->count, &recorded);
		if (error < 0)
			return error;
		map->events[map->count] = join(events, &recorded);
		if (!map->events[map->count])
			return UNWCORE_E_NO_MEMORY;
	}
	return 0;
}

void uwc_replay_events_free(struct uwc_replay_events *events)
{
	free(events->all.items);
	uwc_interner_free(&events->names);
	uwc_arena_clear(&events->arena);
}
