/* SPDX-License-Identifier: MIT */
/* Describes a rewritten recording: its events, now with plain callchains, and its features. */
#include "base/array.h"
#include "input/perfdata/output.h"

#define PADDED(size) (((size) + UWC_WORD - 1) / UWC_WORD * UWC_WORD)
/* perf 6.1 refuses a pipe with a feature, or an attr with a flag, from these on. */
#define FIRST_NEW_FEATURE 32
#define FIRST_NEW_FLAG 38
#define FLAG_COUNT 64
#define DROPPED_FIELDS                                                                             \
	(UWC_FIELD_REGS_USER | UWC_FIELD_STACK_USER | UWC_FIELD_REGS_INTR | UWC_FIELD_AUX |        \
	 UWC_FIELD_BRANCH_STACK)

static void write_word(struct uwc_output *output, uint64_t word)
{
	uwc_output_number(output, word, UWC_WORD);
}

/* Whatever size the attr had, it gets the one that perf 6.1 and all later versions read. */
static void write_attr(struct uwc_output *output, const uint8_t *recorded, size_t size)
{
	bool big_endian = output->big_endian;
	uint8_t attr[UWC_ATTR_KNOWN_SIZE] = { 0 };

	memcpy(attr, recorded, UWC_MIN(size, sizeof(attr)));

	uint64_t fields = uwc_load64(attr + UWC_ATTR_SAMPLE_TYPE, big_endian);

	uwc_store_number(attr + UWC_ATTR_SIZE, sizeof(attr), sizeof(uint32_t), big_endian);
	uwc_store_number(attr + UWC_ATTR_SAMPLE_TYPE,
			 (fields & UWC_KNOWN_FIELDS & ~DROPPED_FIELDS) | UWC_FIELD_CALLCHAIN,
			 UWC_WORD, big_endian);
	for (unsigned flag = 0; flag < FLAG_COUNT; flag++)
		if (flag == UWC_FLAG_EXCLUDE_CALLCHAIN_USER || flag >= FIRST_NEW_FLAG)
			attr[UWC_ATTR_FLAGS + flag / 8] &= ~uwc_flag_mask(flag, big_endian);
	memset(attr + UWC_ATTR_BRANCH_FORMAT, 0, UWC_WORD);
	memset(attr + UWC_ATTR_REGS_USER, 0, UWC_WORD);
	memset(attr + UWC_ATTR_STACK_USER, 0, sizeof(uint32_t));
	memset(attr + UWC_ATTR_REGS_INTR, 0, sizeof(attr) - UWC_ATTR_REGS_INTR);
	uwc_store_number(attr + UWC_ATTR_SIGNAL_DATA, UWC_REWRITTEN_MARK, UWC_WORD, big_endian);
	uwc_output_bytes(output, attr, sizeof(attr));
}

/* 0 if the feature is corrupt. */
static size_t descs_size(const struct uwc_feature *feature, bool big_endian)
{
	struct uwc_event_descs descs = uwc_event_descs_of(feature, big_endian);
	struct uwc_event_desc desc;
	size_t size = 2 * sizeof(uint32_t);

	while (uwc_event_descs_next(&descs, &desc))
		size += UWC_ATTR_KNOWN_SIZE + 2 * sizeof(uint32_t) + desc.name_size +
			desc.id_count * UWC_WORD;
	return descs.left ? 0 : size;
}

/* The descriptions repeat the attrs. */
static void write_descs(struct uwc_output *output, const struct uwc_feature *feature)
{
	struct uwc_event_descs descs = uwc_event_descs_of(feature, output->big_endian);
	struct uwc_event_desc desc;

	uwc_output_number(output, descs.left, sizeof(uint32_t));
	uwc_output_number(output, UWC_ATTR_KNOWN_SIZE, sizeof(uint32_t));
	while (uwc_event_descs_next(&descs, &desc)) {
		write_attr(output, desc.attr, descs.attr_size);
		uwc_output_number(output, desc.id_count, sizeof(uint32_t));
		uwc_output_number(output, desc.name_size, sizeof(uint32_t));
		uwc_output_bytes(output, desc.name, desc.name_size);
		uwc_output_bytes(output, desc.ids, desc.id_count * UWC_WORD);
	}
}

/* 0 for a feature that is left out. */
static size_t feature_size(const struct uwc_output *output, const struct uwc_feature *feature)
{
	switch (feature->id) {
	case UWC_FEATURE_BRANCH_STACK:
	case UWC_FEATURE_AUXTRACE:
	case UWC_FEATURE_DIR_FORMAT:
	case UWC_FEATURE_COMPRESSED:
		return 0;
	case UWC_FEATURE_EVENT_DESC:
		return descs_size(feature, output->big_endian);
	default:
		return feature->id ? feature->size : 0;
	}
}

static void write_feature(struct uwc_output *output, const struct uwc_feature *feature)
{
	if (feature->id == UWC_FEATURE_EVENT_DESC)
		write_descs(output, feature);
	else
		uwc_output_bytes(output, feature->bytes, feature->size);
	uwc_output_padding(output, feature_size(output, feature));
}

void uwc_output_start(struct uwc_output *output)
{
	static const uint8_t unfinished[UWC_FILE_HEADER_SIZE - 2 * UWC_WORD];

	write_word(output, UWC_PERF_MAGIC);
	write_word(output, output->is_pipe ? UWC_PIPE_HEADER_SIZE : UWC_FILE_HEADER_SIZE);
	if (!output->is_pipe)
		uwc_output_bytes(output, unfinished, sizeof(unfinished));
}

static void announce_event(struct uwc_output *output, const struct uwc_event *event)
{
	size_t head = UWC_RECORD_HEADER_SIZE + UWC_ATTR_KNOWN_SIZE;
	size_t id_count = event->id_count;

	/* A lone event needs no ids; perf itself cannot pipe several with so many. */
	if (id_count > (UWC_MAX_RECORD_SIZE - head) / UWC_WORD) {
		id_count = 0;
		if (event->index > 0 && !output->error)
			output->error = UNWCORE_E_LIMIT;
	}
	uwc_output_record_header(output, UWC_RECORD_ATTR, 0, head + id_count * UWC_WORD);
	write_attr(output, event->attr, sizeof(event->attr));
	uwc_output_bytes(output, event->ids, id_count * UWC_WORD);
}

/* The table's entries are records, but for their type. */
static void announce_build_ids(struct uwc_output *output, const struct uwc_feature *feature)
{
	struct uwc_cursor table =
		uwc_cursor_over(feature->bytes, feature->size, output->big_endian);

	while (table.left) {
		uwc_take_u32(&table);

		uint16_t misc = uwc_take_u16(&table);
		uint64_t size = uwc_take_u16(&table);
		const uint8_t *body = uwc_take(&table, size - UWC_RECORD_HEADER_SIZE);

		if (body) {
			uwc_output_record_header(output, UWC_RECORD_BUILD_ID, misc, size);
			uwc_output_bytes(output, body, size - UWC_RECORD_HEADER_SIZE);
		}
	}
}

/* By the time that perf sees a pipe's descriptions, it has made up names of its own. */
static void announce_names(struct uwc_output *output, const struct uwc_feature *feature)
{
	struct uwc_event_descs descs = uwc_event_descs_of(feature, output->big_endian);
	struct uwc_event_desc desc;

	while (uwc_event_descs_next(&descs, &desc)) {
		size_t length = strnlen((const char *)desc.name, desc.name_size);
		size_t size = UWC_RECORD_HEADER_SIZE + 2 * UWC_WORD + PADDED(length + 1);

		if (desc.id_count == 0 || size > UWC_MAX_RECORD_SIZE)
			continue;
		uwc_output_record_header(output, UWC_RECORD_EVENT_UPDATE, 0, size);
		write_word(output, UWC_EVENT_UPDATE_NAME);
		uwc_output_bytes(output, desc.ids, UWC_WORD);
		uwc_output_bytes(output, desc.name, length);
		uwc_output_bytes(output, "", 1);
		uwc_output_padding(output, length + 1);
	}
}

static void announce_feature(struct uwc_output *output, const struct uwc_feature *feature)
{
	size_t head = UWC_RECORD_HEADER_SIZE + UWC_WORD;
	size_t size = PADDED(feature_size(output, feature));

	/* perf tells the versions of a topology by their size, which a record's padding hides. */
	if (size == 0 || feature->id >= FIRST_NEW_FEATURE ||
	    feature->id == UWC_FEATURE_CPU_TOPOLOGY)
		return;
	if (feature->id == UWC_FEATURE_EVENT_DESC)
		announce_names(output, feature);
	if (feature->id == UWC_FEATURE_BUILD_ID) {
		announce_build_ids(output, feature);
	} else if (feature->id == UWC_FEATURE_TRACING_DATA) {
		uwc_output_record_header(output, UWC_RECORD_TRACING_DATA, 0, head);
		uwc_output_number(output, size, sizeof(uint32_t));
		uwc_output_padding(output, sizeof(uint32_t));
		write_feature(output, feature);
	} else if (head + size <= UWC_MAX_RECORD_SIZE) {
		uwc_output_record_header(output, UWC_RECORD_FEATURE, 0, head + size);
		write_word(output, feature->id);
		write_feature(output, feature);
	}
}

void uwc_output_announce(struct uwc_output *output, const struct uwc_description *described)
{
	for (; output->event_count < described->event_count; output->event_count++) {
		output->last_event =
			output->last_event ? output->last_event->next : described->events;
		announce_event(output, output->last_event);
	}
	for (; output->feature_count < described->feature_count; output->feature_count++) {
		output->last_feature =
			output->last_feature ? output->last_feature->next : described->features;
		announce_feature(output, output->last_feature);
	}
}

static void append_features(struct uwc_output *output, const struct uwc_description *described,
			    uint64_t *bitmap)
{
	const struct uwc_feature *by_id[UWC_FEATURE_COUNT] = { 0 };
	uint64_t at = output->offset;

	for (const struct uwc_feature *feature = described->features; feature;
	     feature = feature->next)
		if (feature_size(output, feature)) {
			at += by_id[feature->id] ? 0 : UWC_SECTION_SIZE;
			by_id[feature->id] = feature;
			bitmap[feature->id / 64] |= UINT64_C(1) << feature->id % 64;
		}
	for (size_t id = 0; id < UWC_FEATURE_COUNT; id++)
		if (by_id[id]) {
			size_t size = feature_size(output, by_id[id]);

			write_word(output, at);
			write_word(output, size);
			at += PADDED(size);
		}
	for (size_t id = 0; id < UWC_FEATURE_COUNT; id++)
		if (by_id[id])
			write_feature(output, by_id[id]);
}

/* They go last, since a pipe may add events at any time. Returns the attrs' offset. */
static uint64_t append_events(struct uwc_output *output, const struct uwc_description *described)
{
	uint64_t ids_at = output->offset;

	for (const struct uwc_event *event = described->events; event; event = event->next)
		uwc_output_bytes(output, event->ids, event->id_count * UWC_WORD);

	uint64_t attrs_at = output->offset;

	for (const struct uwc_event *event = described->events; event; event = event->next) {
		write_attr(output, event->attr, sizeof(event->attr));
		write_word(output, ids_at);
		write_word(output, event->id_count * UWC_WORD);
		ids_at += event->id_count * UWC_WORD;
	}
	return attrs_at;
}

void uwc_output_end_file(struct uwc_output *output, const struct uwc_description *described)
{
	uint64_t bitmap[UWC_FEATURE_COUNT / 64] = { 0 };
	uint64_t data_end = output->offset;

	append_features(output, described, bitmap);

	uint64_t attrs_at = append_events(output, described);
	uint64_t header[] = { UWC_PERF_MAGIC,
			      UWC_FILE_HEADER_SIZE,
			      UWC_ATTR_KNOWN_SIZE + UWC_SECTION_SIZE,
			      attrs_at,
			      output->offset - attrs_at,
			      UWC_FILE_HEADER_SIZE,
			      data_end - UWC_FILE_HEADER_SIZE,
			      0,
			      0 };

	uwc_output_rewind(output);
	for (size_t i = 0; i < UWC_COUNT(header); i++)
		write_word(output, header[i]);
	for (size_t i = 0; i < UWC_COUNT(bitmap); i++)
		write_word(output, bitmap[i]);
}
