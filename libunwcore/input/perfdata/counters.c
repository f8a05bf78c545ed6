/* SPDX-License-Identifier: MIT */
/* Turns the running counts in samples into rises. */
#include "input/perfdata/counters.h"

#include <stdlib.h>

/* The value under `key`, which starts as zeros. NULL if out of memory. */
static void *find_or_add(struct uwc_map *map, uint64_t key, size_t size)
{
	void *value = uwc_map_find(map, key, NULL, NULL);

	if (!value && (value = calloc(1, size)) && !uwc_map_add(map, key, value)) {
		free(value);
		return NULL;
	}
	return value;
}

static void skip_times(struct uwc_count_walk *walk)
{
	uwc_take(&walk->rest, UWC_WORD * uwc_bit_count(walk->format & (UWC_READ_TIME_ENABLED |
								       UWC_READ_TIME_RUNNING)));
}

/* A group has its times before its counts, and a lone counter has them before its id. */
static uint64_t take_count(struct uwc_count_walk *walk, uint64_t *id)
{
	uint64_t value = uwc_take_u64(&walk->rest);

	if (!(walk->format & UWC_READ_GROUP))
		skip_times(walk);
	*id = uwc_take_u64(&walk->rest);
	if (walk->format & UWC_READ_LOST)
		uwc_take_u64(&walk->rest);
	walk->left = walk->rest.failed ? 0 : walk->left - 1;
	return value;
}

int uwc_counters_start(struct uwc_counters *counters, const struct uwc_header *header,
		       const struct uwc_perf_event *event, const struct uwc_record *record,
		       struct uwc_count_walk *walk)
{
	struct uwc_count_walk start = {
		.rest = uwc_cursor_over(record->bytes, record->size, event->big_endian),
		.left = 1,
		.format = event->read_format,
		.latest = &counters->shared,
	};
	uint64_t id;

	/* Without ids, the counters of one event on different CPUs cannot be told apart. */
	if (!(start.format & UWC_READ_ID))
		return 0;
	uwc_take(&start.rest, event->head_size);
	if (start.format & UWC_READ_GROUP) {
		start.left = uwc_take_u64(&start.rest);
		skip_times(&start);
	}

	struct uwc_count_walk first = start;

	take_count(&first, &id);
	if (!start.left || !uwc_header_event_by_id(header, id))
		return 0;
	if (uwc_perf_event_flag(event, UWC_FLAG_INHERIT) && event->tid_at)
		start.latest = find_or_add(&counters->by_thread,
					   (uint32_t)uwc_sample_task(event, record->bytes).tid,
					   sizeof(struct uwc_map));
	if (!start.latest)
		return UNWCORE_E_NO_MEMORY;
	*walk = start;
	return 1;
}

int uwc_count_walk_next(struct uwc_count_walk *walk, const struct uwc_header *header,
			struct uwc_count_rise *rise)
{
	while (walk->left > 0) {
		uint64_t id;
		uint64_t value = take_count(walk, &id);

		rise->event = uwc_header_event_by_id(header, id);
		if (!rise->event)
			continue;

		uint64_t *latest = find_or_add(walk->latest, id, sizeof(*latest));

		if (!latest)
			return UNWCORE_E_NO_MEMORY;
		/* A count falls only if it has started again, as in a thread whose exit was lost.
		 */
		rise->amount = value >= *latest ? value - *latest : value;
		*latest = value;
		if (rise->amount)
			return 1;
	}
	return 0;
}

static void free_thread(void *latest)
{
	uwc_map_clear(latest, free);
	free(latest);
}

void uwc_counters_end_thread(struct uwc_counters *counters, int32_t tid)
{
	struct uwc_map *latest = uwc_map_find(&counters->by_thread, (uint32_t)tid, NULL, NULL);

	if (latest) {
		uwc_map_remove(&counters->by_thread, (uint32_t)tid, latest);
		free_thread(latest);
	}
}

void uwc_counters_clear(struct uwc_counters *counters)
{
	uwc_map_clear(&counters->shared, free);
	uwc_map_clear(&counters->by_thread, free_thread);
}
