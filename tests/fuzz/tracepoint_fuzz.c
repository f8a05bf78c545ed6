/* SPDX-License-Identifier: MIT */
/* Takes a format file, a NUL and a sample's raw bytes, and decodes and prints the fields. */
#include <stdlib.h>

#include "input/perfdata/tracepoints/tracepoints.h"

#define ID 7
/* A short sample is repeated up to this size, so that most formats fit it. */
#define LEAST_RAW_BYTES 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct uwc_feature *wrap_format(const uint8_t *format, uint64_t size, bool big_endian)
{
	static const char start[] = "\027\010Dtracing0.6";
	static const char label[] = "name: fuzzed\nID: 7\n";
	/* After the byte order and the size of a long: the page size, and two empty headers. */
	size_t formats_at = sizeof(start) + 2 + 4 + 2 * (1 + 8);
	size_t total = formats_at + 4 + 8 + strlen(label) + size;
	struct uwc_feature *feature = calloc(1, sizeof(*feature) + total);
	uint32_t count = big_endian ? htobe32(1) : htole32(1);
	uint64_t length =
		big_endian ? htobe64(strlen(label) + size) : htole64(strlen(label) + size);

	if (!feature)
		abort();
	*feature = (struct uwc_feature){ .id = UWC_FEATURE_TRACING_DATA, .size = total };
	*(uint8_t *)mempcpy(feature->bytes, start, sizeof(start)) = big_endian;

	uint8_t *end = mempcpy(feature->bytes + formats_at, &count, sizeof(count));

	end = mempcpy(end, &length, sizeof(length));
	memcpy(mempcpy(end, label, strlen(label)), format, size);
	return feature;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t raw[UWC_MAX_RECORD_SIZE];
	size_t format_size = strnlen((const char *)data, size);
	size_t given = size - format_size;
	size_t raw_size = UWC_MIN(UWC_MAX(given, LEAST_RAW_BYTES), sizeof(raw));
	bool big_endian = size % 2;
	struct uwc_metadata metadata = { .features = wrap_format(data, format_size, big_endian) };
	struct uwc_perf_event event = { .config = ID, .name = "fuzzed" };
	struct uwc_tracepoint_sample sample = { .event = &event,
						.raw = uwc_cursor_over(raw, raw_size, big_endian) };
	struct uwc_tracepoints tracepoints = { 0 };
	struct uwc_arena arena = { 0 };
	const struct uwc_sample_fields *fields;

	for (size_t i = 0; i < raw_size; i++)
		raw[i] = given ? data[format_size + i % given] : 0;
	raw[big_endian] = ID;
	raw[!big_endian] = 0;
	if (unwcore_store_new(NULL, &tracepoints.store) != 0 ||
	    !uwc_tracepoints_decode(&tracepoints, &metadata, &sample, &arena, &fields) ||
	    (fields && strlen(fields->text) > UWC_MAX_FIELD_TEXT))
		abort();
	uwc_arena_clear(&arena);
	uwc_tracepoints_clear(&tracepoints);
	unwcore_store_free(tracepoints.store);
	free(metadata.features);
	return 0;
}
