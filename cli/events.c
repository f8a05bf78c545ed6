/* SPDX-License-Identifier: MIT */
/* Copies the reader's events, so that other threads can use them while it reads on. */
#include "cli/events.h"
#include "cli/text.h"
#include <stdlib.h>

static struct event *join(struct events *events, const struct filter *filter,
			  const struct unwcore_event *recorded)
{
	size_t known = events->names.count;
	uint32_t index = intern(&events->names, recorded->name, strlen(recorded->name));

	if (index == known) {
		RESERVE(events->all, events->capacity, known + 1);
		events->all[index] = arena_allocate(&events->arena, sizeof(struct event));
		*events->all[index] = (struct event){
			.name = events->names.items[index].bytes,
			.index = index,
			.precise_ip = recorded->precise_ip,
			.dump_size = recorded->dump_size,
			.counts_time = recorded->counts_time,
			.is_chosen = filter_takes_event(filter, recorded->name),
		};
	}
	return events->all[index];
}

void events_update(struct events *events, const struct filter *filter, const unwcore_reader *reader,
		   uint32_t event_count, struct event_map *map)
{
	if (event_count <= map->count)
		return;
	/*
	 * Arrays have room up to the next power of two, so that a trickle of events stays linear.
	 */
	size_t room = 1;

	while (room < map->count)
		room *= 2;
	if (event_count > room || !map->count) {
		while (room < event_count)
			room *= 2;
		struct event **larger =
			arena_allocate(&events->arena, room * sizeof(struct event *));

		if (map->count)
			memcpy(larger, map->events, map->count * sizeof(struct event *));
		map->events = larger;
	}
	for (; map->count < event_count; map->count++) {
		struct unwcore_event recorded = { .size = sizeof(recorded) };

		must(unwcore_reader_get_event(reader, (uint32_t)map->count, &recorded));
		map->events[map->count] = join(events, filter, &recorded);
	}
}

void events_check_filter(const struct events *events, const struct filter *filter)
{
	struct text names = { 0 };

	if (!filter->events.count || !events->names.count)
		return;
	for (size_t i = 0; i < events->names.count; i++)
		if (events->all[i]->is_chosen)
			return;
	for (size_t i = 0; i < events->names.count; i++)
		text_printf(&names, "%s%s", i ? ", " : "", events->all[i]->name);
	fail("no event matches '%s'; the recorded ones are %s", filter->events.names[0],
	     text_terminated(&names));
}

void events_free(struct events *events)
{
	interner_free(&events->names);
	arena_free(&events->arena);
	free(events->all);
}
