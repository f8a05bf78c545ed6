/* SPDX-License-Identifier: MIT */
/*
 * Lays out a file. Its features and events go last, since a pipe may add events at any time:
 *
 *     header | records | table | features | events
 *
 * A live file has a first copy of them too, so that it opens wherever its writing stops:
 *
 *     header | mark, bitmap, table, features | events | records | table
 *
 * perf looks for the table of features just after the records, so each commit writes over it and
 * adds it again. Meanwhile the header lists no features. Until the file is finished, the header's
 * disused section of event types holds the mark, and our reader takes the table from there.
 */
#include "input/rewrite/output.h"

/* Where the header's words are. */
enum {
	ATTRS_AT = 3,
	DATA_AT = 5,
	EVENT_TYPES_AT = 7,
	BITMAP_AT = 9,
	BITMAP_WORDS = UWC_FEATURE_COUNT / 64
};

static void set_section(struct uwc_perf_output *output, size_t index, uint64_t start)
{
	output->header[index] = start;
	output->header[index + 1] = output->offset - start;
}

static void put_header(struct uwc_perf_output *output, bool with_features)
{
	uint8_t bytes[UWC_FILE_HEADER_SIZE] = { 0 };

	output->header[0] = UWC_PERF_MAGIC;
	output->header[1] = UWC_FILE_HEADER_SIZE;
	output->header[2] = UWC_ATTR_KNOWN_SIZE + UWC_SECTION_SIZE;
	for (size_t i = 0; i < BITMAP_AT + (with_features ? BITMAP_WORDS : 0); i++)
		uwc_store_number(bytes + i * UWC_WORD, output->header[i], UWC_WORD,
				 output->big_endian);
	uwc_perf_output_put(output, 0, bytes, sizeof(bytes));
}

/* Fills `by_id` and the header's bitmap, and returns the size of the table. */
static size_t list_features(struct uwc_perf_output *output, const struct uwc_metadata *metadata,
			    const struct uwc_feature **by_id)
{
	size_t size = 0;

	uwc_judge_branch_feature(output, metadata);
	for (const struct uwc_feature *feature = metadata->features; feature;
	     feature = feature->next)
		if (uwc_feature_size(output, feature))
			by_id[feature->id] = feature;
	by_id[UWC_FEATURE_COMPRESSED] = output->compression;
	memset(output->header + BITMAP_AT, 0, BITMAP_WORDS * UWC_WORD);
	for (size_t id = 0; id < UWC_FEATURE_COUNT; id++)
		if (by_id[id]) {
			output->header[BITMAP_AT + id / 64] |= UINT64_C(1) << id % 64;
			size += UWC_SECTION_SIZE;
		}
	return size;
}

static void append_features(struct uwc_perf_output *output, const struct uwc_feature *const *by_id,
			    size_t table_size)
{
	uint64_t at = output->offset + table_size;

	for (size_t id = 0; id < UWC_FEATURE_COUNT; id++)
		if (by_id[id]) {
			size_t size = uwc_feature_size(output, by_id[id]);

			uwc_write_number(output, at, UWC_WORD);
			uwc_write_number(output, size, UWC_WORD);
			at += size + -size % UWC_WORD;
		}
	for (size_t id = 0; id < UWC_FEATURE_COUNT; id++)
		if (by_id[id])
			uwc_write_feature(output, by_id[id]);
}

static void append_events(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	uint64_t ids_at = output->offset;

	for (const struct uwc_perf_event *event = metadata->events; event; event = event->next)
		uwc_write_bytes(output, event->ids, event->id_count * UWC_WORD);

	uint64_t attrs_at = output->offset;

	for (const struct uwc_perf_event *event = metadata->events; event; event = event->next) {
		uwc_write_attr(output, event->attr, sizeof(event->attr));
		uwc_write_number(output, ids_at, UWC_WORD);
		uwc_write_number(output, event->id_count * UWC_WORD, UWC_WORD);
		ids_at += event->id_count * UWC_WORD;
	}
	set_section(output, ATTRS_AT, attrs_at);
}

static void append_first_copy(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	const struct uwc_feature *by_id[UWC_FEATURE_COUNT] = { 0 };
	size_t table_size = list_features(output, metadata, by_id);

	uwc_write_number(output, UWC_UNFINISHED_MAGIC, UWC_WORD);
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		uwc_write_number(output, output->header[BITMAP_AT + i], UWC_WORD);

	size_t table_at = output->buffer.count;

	append_features(output, by_id, table_size);
	if (!output->error && table_size &&
	    !uwc_buffer_append(&output->feature_table, output->buffer.items + table_at, table_size))
		output->error = UNWCORE_E_NO_MEMORY;
	set_section(output, EVENT_TYPES_AT, UWC_FILE_HEADER_SIZE);
	append_events(output, metadata);
}

void uwc_file_start(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	static const uint8_t unfinished[UWC_FILE_HEADER_SIZE - 2 * UWC_WORD];

	uwc_write_number(output, UWC_PERF_MAGIC, UWC_WORD);
	uwc_write_number(output, UWC_FILE_HEADER_SIZE, UWC_WORD);
	uwc_write_bytes(output, unfinished, sizeof(unfinished));
	if (output->is_live)
		append_first_copy(output, metadata);
	output->header[DATA_AT] = output->offset;
	output->final_count = output->buffer.count;
}

void uwc_file_commit(struct uwc_perf_output *output)
{
	put_header(output, false);
	uwc_perf_output_flush(output);
	uwc_perf_output_put(output, output->offset, output->feature_table.items,
			    output->feature_table.count);
	set_section(output, DATA_AT, output->header[DATA_AT]);
	put_header(output, true);
}

void uwc_file_finish(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	const struct uwc_feature *by_id[UWC_FEATURE_COUNT] = { 0 };

	if (output->is_live)
		put_header(output, false);
	set_section(output, DATA_AT, output->header[DATA_AT]);
	append_features(output, by_id, list_features(output, metadata, by_id));
	append_events(output, metadata);
	uwc_perf_output_flush(output);
	output->header[EVENT_TYPES_AT] = output->header[EVENT_TYPES_AT + 1] = 0;
	put_header(output, true);
}
