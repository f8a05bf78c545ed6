/* SPDX-License-Identifier: MIT */
/* Part of the read stage, which sees the samples in order. */
#include "cli/meters.h"
#include <stdlib.h>

static bool has_precise_event(const struct event_map *map)
{
	for (size_t i = 0; i < map->count; i++)
		if (map->events[i]->precise_ip)
			return true;
	return false;
}

static unwcore_skid_meter *meter_of(struct meters *meters, uint32_t event)
{
	RESERVE(meters->by_event, meters->capacity, (size_t)event + 1);
	while (meters->count <= event)
		meters->by_event[meters->count++] = NULL;
	if (!meters->worker)
		must(unwcore_worker_new(meters->store, NULL, &meters->worker));
	if (!meters->by_event[event])
		must(unwcore_skid_meter_new(&meters->by_event[event]));
	return meters->by_event[event];
}

struct unwcore_skid meters_add(struct meters *meters, const struct unwcore_record *record,
			       const struct unwcore_sample *sample)
{
	unwcore_skid_meter *meter = meter_of(meters, record->event);
	struct unwcore_skid skid = { .size = sizeof(skid) };

	must(unwcore_skid_meter_add(meter, meters->worker, record->space, sample));
	must(unwcore_skid_meter_get(meter, &skid));
	return skid;
}

void meters_measure(struct meters *meters, struct job *job)
{
	job->has_skids = has_precise_event(&job->events);
	if (!job->has_skids)
		return;
	RESERVE(job->skids, job->skid_capacity, job->count);
	for (size_t i = 0; i < job->count; i++) {
		struct unwcore_record record = { .size = sizeof(record) };
		struct unwcore_sample sample = { .size = sizeof(sample) };

		must(unwcore_batch_get(job->batch, i, &record, &sample));
		job->skids[i] = (struct measured_skid){ 0 };
		if (!sample.skew || record.event >= job->events.count)
			continue;

		struct unwcore_skid *skid = &job->events.events[record.event]->skid;

		*skid = meters_add(meters, &record, &sample);
		job->skids[i] = (struct measured_skid){ skid->one_late_percent, skid->max_skid };
	}
}

void meters_free(struct meters *meters)
{
	for (size_t i = 0; i < meters->count; i++)
		unwcore_skid_meter_free(meters->by_event[i]);
	free(meters->by_event);
	unwcore_worker_free(meters->worker);
}
