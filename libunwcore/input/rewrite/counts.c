/* SPDX-License-Identifier: MIT */
/* Takes the periods of the samples that are left out off the running counts of a group. */
#include <stdlib.h>

#include "input/rewrite/writer.h"

struct omitted {
	uint64_t id;
	int32_t tid; /* where threads count apart; otherwise 0 */
	uint64_t amount;
};

/* Where the counts of a record are. */
struct counts {
	size_t count;
	size_t first_at;
	size_t stride;
	size_t id_after; /* from a value to its id */
	int32_t tid;
};

/* The record is one that has been parsed, but the bytes of a mapped file can change. */
static struct counts counts_of(const struct uwc_perf_event *event, const uint8_t *bytes,
			       size_t size)
{
	uint64_t format = event->read_format;
	size_t times =
		UWC_WORD * uwc_bit_count(format & (UWC_READ_TIME_ENABLED | UWC_READ_TIME_RUNNING));
	struct counts counts = { .count = 1, .first_at = event->head_size, .id_after = UWC_WORD };

	counts.stride = UWC_WORD * (format & UWC_READ_LOST ? 3 : 2);
	if (uwc_perf_event_flag(event, UWC_FLAG_INHERIT))
		counts.tid = uwc_sample_task(event, bytes).tid;
	if (format & UWC_READ_GROUP) {
		counts.first_at += UWC_WORD + times;
		counts.count = UWC_MIN(uwc_load64(bytes + event->head_size, event->big_endian),
				       (size - counts.first_at) / counts.stride);
	} else {
		counts.id_after += times;
	}
	return counts;
}

static uint64_t id_of(const struct uwc_perf_event *event, const uint8_t *bytes,
		      const struct counts *counts, size_t index)
{
	return uwc_load64(bytes + counts->first_at + index * counts->stride + counts->id_after,
			  event->big_endian);
}

static bool is_same_counter(const void *value, const void *wanted)
{
	const struct omitted *one = value, *other = wanted;

	return one->id == other->id && one->tid == other->tid;
}

static uint64_t key_of(const struct omitted *counter)
{
	return counter->id ^ (uint64_t)(uint32_t)counter->tid << 32;
}

static bool has_id(const struct uwc_perf_event *event, uint64_t id)
{
	for (size_t i = 0; i < event->id_count; i++)
		if (uwc_load64(event->ids + i * UWC_WORD, event->big_endian) == id)
			return true;
	return false;
}

static bool add_amount(struct uwc_map *omitted, struct omitted more)
{
	struct omitted *sum = uwc_map_find(omitted, key_of(&more), is_same_counter, &more);

	if (sum) {
		sum->amount += more.amount;
		return true;
	}
	sum = malloc(sizeof(*sum));
	if (!sum || !uwc_map_add(omitted, key_of(&more), sum)) {
		free(sum);
		return false;
	}
	*sum = more;
	return true;
}

bool uwc_omit_count(struct uwc_map *omitted, const struct uwc_metadata *metadata,
		    const struct uwc_batch_sample *raw)
{
	const struct uwc_perf_event *member = metadata->events;
	struct counts counts = counts_of(raw->event, raw->bytes, raw->size);

	while (member->index != raw->meaning.event_index)
		member = member->next;
	for (size_t i = 0; i < counts.count; i++) {
		uint64_t id = id_of(raw->event, raw->bytes, &counts, i);

		if (has_id(member, id))
			return add_amount(omitted,
					  (struct omitted){ id, counts.tid, raw->meaning.period });
	}
	return true;
}

void uwc_lower_counts(struct uwc_map *omitted, struct uwc_pending_record *record)
{
	const struct uwc_perf_event *event = record->event;
	struct counts counts = counts_of(event, record->bytes, record->size);

	for (size_t i = 0; i < counts.count; i++) {
		struct omitted counter = { id_of(event, record->bytes, &counts, i), counts.tid, 0 };
		struct omitted *sum =
			uwc_map_find(omitted, key_of(&counter), is_same_counter, &counter);
		uint8_t *at = record->bytes + counts.first_at + i * counts.stride;
		uint64_t value = uwc_load64(at, event->big_endian);

		/* The count has started again, in a new thread with the same number. */
		if (sum && sum->amount > value)
			sum->amount = 0;
		if (sum)
			uwc_store_number(at, value - sum->amount, UWC_WORD, event->big_endian);
	}
}
