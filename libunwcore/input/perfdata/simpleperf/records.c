/* SPDX-License-Identifier: MIT */
/*
 * Reads the ids of events and the tracing data. The other records are for debugging simpleperf, or
 * have symbols of which the list of files has those that were hit.
 */
#include "input/perfdata/simpleperf/records.h"

int uwc_simpleperf_add_tracing_data(struct uwc_header *header, struct uwc_cursor body)
{
	uint32_t size = uwc_take_u32(&body);
	struct uwc_feature *feature =
		uwc_header_new_feature(header, UWC_FEATURE_TRACING_DATA, UWC_MIN(size, body.left));

	if (!feature)
		return header->problem->error;
	memcpy(feature->bytes, body.at, feature->size);
	return uwc_header_add_feature(header, feature);
}

/* An event gets more ids when it is opened on a CPU that has come online. */
static int add_event_ids(struct uwc_header *header, struct uwc_cursor body)
{
	int error = 0;

	for (uint64_t left = uwc_take_u64(&body); left > 0 && !body.failed && !error; left--) {
		uint64_t index = uwc_take_u64(&body);
		uint64_t id = uwc_take_u64(&body);

		if (!body.failed && index < header->metadata.event_count)
			error = uwc_header_add_id(header, header->events[index], id);
	}
	return error;
}

/* Adds `bytes`, and the stream's payload, which is the rest of a record with a 32-bit size. */
static int append(struct uwc_header *header, struct uwc_split_record *split,
		  struct uwc_stream *stream, struct uwc_cursor bytes)
{
	uint64_t payload = stream->payload;

	if (split->bytes.count + bytes.left + payload > UWC_MAX_FEATURE_BYTES)
		return uwc_fail(header->problem, UNWCORE_E_LIMIT,
				"the tracing data is larger than the limit of %d MiB",
				(int)(UWC_MAX_FEATURE_BYTES >> 20));
	if (!UWC_ARRAY_RESERVE(NULL, split->bytes, bytes.left + payload + 1))
		return uwc_fail_memory(header->problem);

	uint8_t *end = mempcpy(split->bytes.items + split->bytes.count, bytes.at, bytes.left);
	int error = uwc_stream_take_payload(stream, end);

	if (!error)
		split->bytes.count += bytes.left + payload;
	return error;
}

/* The pieces hold a whole record, from its header on. */
static int finish(struct uwc_header *header, struct uwc_split_record *split)
{
	struct uwc_cursor joined = uwc_cursor_over(split->bytes.items, split->bytes.count,
						   header->metadata.big_endian);

	split->bytes.count = 0;
	split->is_unwanted = false;
	return uwc_take(&joined, UWC_RECORD_HEADER_SIZE)
		       ? uwc_simpleperf_add_tracing_data(header, joined)
		       : 0;
}

int uwc_simpleperf_add_record(struct uwc_header *header, struct uwc_split_record *split,
			      struct uwc_stream *stream, const struct uwc_record *record)
{
	struct uwc_cursor body = uwc_record_body(record, stream->big_endian);
	struct uwc_cursor start = body;
	int error;

	switch (record->type) {
	case UWC_RECORD_SIMPLEPERF_EVENT_IDS:
		return add_event_ids(header, body);
	case UWC_RECORD_SIMPLEPERF_TRACING_DATA:
		split->bytes.count = 0;
		error = append(header, split, stream,
			       uwc_cursor_over(record->bytes, record->size, body.big_endian));
		return error ? error : finish(header, split);
	case UWC_RECORD_SIMPLEPERF_SPLIT:
		split->is_unwanted |= split->bytes.count == 0 &&
				      uwc_take_u32(&start) != UWC_RECORD_SIMPLEPERF_TRACING_DATA;
		return split->is_unwanted ? 0 : append(header, split, stream, body);
	case UWC_RECORD_SIMPLEPERF_SPLIT_END:
		return finish(header, split);
	default:
		return 0;
	}
}
