/* SPDX-License-Identifier: MIT */
/* Describes a rewritten recording: its events, now with plain callchains, and its features. */
#include "base/array.h"
#include "input/rewrite/output.h"

#define PADDED(size) (((size) + UWC_WORD - 1) / UWC_WORD * UWC_WORD)
/* perf 6.1 refuses a pipe with a feature, or an attr with a flag, from these on. */
#define FIRST_NEW_FEATURE 32
#define FIRST_NEW_FLAG 38
#define FLAG_COUNT 64
#define OLD_BRANCH_FORMATS (UWC_BRANCH_COUNTERS - 1)
#define DROPPED_FIELDS                                                                             \
	(UWC_FIELD_REGS_USER | UWC_FIELD_STACK_USER | UWC_FIELD_REGS_INTR | UWC_FIELD_AUX)

static void write_word(struct uwc_perf_output *output, uint64_t word)
{
	uwc_write_number(output, word, UWC_WORD);
}

/* Registers that came with a dump, or AArch64's link register alone, only served the chain. */
static unsigned losses_of(uint64_t fields, uint64_t branch_format, uint64_t user_regs)
{
	bool has_own_regs = fields & UWC_FIELD_REGS_USER && !(fields & UWC_FIELD_STACK_USER) &&
			    user_regs != UWC_BIT(UNWCORE_AARCH64_LR);

	return (has_own_regs ? UWC_LOST_USER_REGS : 0) |
	       (fields & UWC_FIELD_REGS_INTR ? UWC_LOST_INTERRUPT_REGS : 0) |
	       (fields & UWC_FIELD_AUX ? UWC_LOST_TRACE : 0) |
	       (fields & ~(uint64_t)UWC_KNOWN_FIELDS ? UWC_LOST_NEW_FIELDS : 0) |
	       (branch_format & UWC_BRANCH_COUNTERS ? UWC_LOST_BRANCH_COUNTERS : 0);
}

static uint64_t magic_of_form(const struct uwc_perf_output *output, const uint8_t *attr)
{
	if (output->keeps_methods)
		return UWC_DETAILED_MAGIC;
	return uwc_is_marked(output, attr) ? UWC_MARKED_MAGIC : UWC_REWRITTEN_MAGIC;
}

static void describe_plain_chains(struct uwc_perf_output *output, uint8_t *attr)
{
	bool big_endian = output->big_endian;
	uint64_t fields = uwc_load64(attr + UWC_ATTR_SAMPLE_TYPE, big_endian);
	uint64_t branch_format = uwc_load64(attr + UWC_ATTR_BRANCH_FORMAT, big_endian);
	uint64_t magic = magic_of_form(output, attr);
	bool had_dumps = fields & UWC_FIELD_STACK_USER ||
			 uwc_load64(attr + UWC_ATTR_SIGNAL_DATA, big_endian) == UWC_DETAILED_MAGIC;

	output->losses.kinds |=
		losses_of(fields, branch_format, uwc_load64(attr + UWC_ATTR_REGS_USER, big_endian));
	if (!uwc_keeps_branches(fields, branch_format)) {
		fields &= ~(uint64_t)UWC_FIELD_BRANCH_STACK;
		branch_format = 0;
	}
	uwc_store_number(attr + UWC_ATTR_SAMPLE_TYPE,
			 (fields & UWC_KNOWN_FIELDS & ~DROPPED_FIELDS) | UWC_FIELD_CALLCHAIN,
			 UWC_WORD, big_endian);
	for (unsigned flag = 0; flag < FLAG_COUNT; flag++)
		if (flag == UWC_FLAG_EXCLUDE_CALLCHAIN_USER || flag >= FIRST_NEW_FLAG)
			attr[UWC_ATTR_FLAGS + flag / 8] &= ~uwc_flag_mask(flag, big_endian);
	uwc_store_number(attr + UWC_ATTR_BRANCH_FORMAT, branch_format & OLD_BRANCH_FORMATS,
			 UWC_WORD, big_endian);
	memset(attr + UWC_ATTR_REGS_USER, 0, UWC_WORD);
	/* With details, the size of the dumps is kept. Without the field, perf ignores it. */
	if (!output->keeps_methods || !had_dumps)
		memset(attr + UWC_ATTR_STACK_USER, 0, sizeof(uint32_t));
	memset(attr + UWC_ATTR_REGS_INTR, 0, UWC_ATTR_KNOWN_SIZE - UWC_ATTR_REGS_INTR);
	uwc_store_number(attr + UWC_ATTR_SIGNAL_DATA, magic, UWC_WORD, big_endian);
}

/* Whatever size the attr had, it gets the one that perf 6.1 and all later versions read. */
void uwc_write_attr(struct uwc_perf_output *output, const uint8_t *recorded, size_t size)
{
	uint8_t attr[UWC_ATTR_KNOWN_SIZE] = { 0 };

	memcpy(attr, recorded, UWC_MIN(size, sizeof(attr)));
	uwc_store_number(attr + UWC_ATTR_SIZE, sizeof(attr), sizeof(uint32_t), output->big_endian);
	if (!output->keeps_dumps)
		describe_plain_chains(output, attr);
	uwc_write_bytes(output, attr, sizeof(attr));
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
static void write_descs(struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	struct uwc_event_descs descs = uwc_event_descs_of(feature, output->big_endian);
	struct uwc_event_desc desc;

	uwc_write_number(output, descs.left, sizeof(uint32_t));
	uwc_write_number(output, UWC_ATTR_KNOWN_SIZE, sizeof(uint32_t));
	while (uwc_event_descs_next(&descs, &desc)) {
		uwc_write_attr(output, desc.attr, descs.attr_size);
		uwc_write_number(output, desc.id_count, sizeof(uint32_t));
		uwc_write_number(output, desc.name_size, sizeof(uint32_t));
		uwc_write_bytes(output, desc.name, desc.name_size);
		uwc_write_bytes(output, desc.ids, desc.id_count * UWC_WORD);
	}
}

size_t uwc_feature_size(const struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	switch (feature->id) {
	case UWC_FEATURE_BRANCH_STACK:
		return output->is_about_branches ? feature->size : 0;
	case UWC_FEATURE_SIMPLEPERF_FIRST_RECORDS:
	case UWC_FEATURE_AUXTRACE:
	case UWC_FEATURE_DIR_FORMAT:
		return 0;
	case UWC_FEATURE_COMPRESSED:
		return feature == output->compression ? feature->size : 0;
	case UWC_FEATURE_EVENT_DESC:
		return descs_size(feature, output->big_endian);
	default:
		return feature->id ? feature->size : 0;
	}
}

void uwc_write_feature(struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	if (feature->id == UWC_FEATURE_EVENT_DESC)
		write_descs(output, feature);
	else
		uwc_write_bytes(output, feature->bytes, feature->size);
	uwc_write_padding(output, uwc_feature_size(output, feature));
}

static void announce_event(struct uwc_perf_output *output, const struct uwc_perf_event *event)
{
	size_t head = UWC_RECORD_HEADER_SIZE + UWC_ATTR_KNOWN_SIZE;
	size_t id_count = event->id_count;

	/* A lone event needs no ids; perf itself cannot pipe several with so many. */
	if (id_count > (UWC_MAX_RECORD_SIZE - head) / UWC_WORD) {
		id_count = 0;
		output->lacks_ids = true;
		if (event->index > 0 && !output->error)
			output->error = UNWCORE_E_LIMIT;
	}
	uwc_write_record_header(output, UWC_RECORD_ATTR, 0, head + id_count * UWC_WORD);
	uwc_write_attr(output, event->attr, sizeof(event->attr));
	uwc_write_bytes(output, event->ids, id_count * UWC_WORD);
}

/* The table's entries are records, but for their type. */
static void announce_build_ids(struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	struct uwc_cursor table =
		uwc_cursor_over(feature->bytes, feature->size, output->big_endian);

	while (table.left) {
		uwc_take_u32(&table);

		uint16_t misc = uwc_take_u16(&table);
		uint64_t size = uwc_take_u16(&table);
		const uint8_t *body = uwc_take(&table, size - UWC_RECORD_HEADER_SIZE);

		if (body)
			uwc_write_padded_record(output, UWC_RECORD_BUILD_ID, misc, body,
						size - UWC_RECORD_HEADER_SIZE);
	}
}

static void announce_name(struct uwc_perf_output *output, const uint8_t *id, const char *name,
			  size_t length)
{
	size_t size = UWC_RECORD_HEADER_SIZE + 2 * UWC_WORD + PADDED(length + 1);

	if (size > UWC_MAX_RECORD_SIZE)
		return;
	uwc_write_record_header(output, UWC_RECORD_EVENT_UPDATE, 0, size);
	write_word(output, UWC_EVENT_UPDATE_NAME);
	uwc_write_bytes(output, id, UWC_WORD);
	uwc_write_bytes(output, name, length);
	uwc_write_bytes(output, "", 1);
	uwc_write_padding(output, length + 1);
}

void uwc_write_event_names(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	if (output->is_pipe)
		uwc_write_pipe_metadata(output, metadata);
	for (const struct uwc_perf_event *event = metadata->events; event; event = event->next)
		if (event->id_count && !output->lacks_ids)
			announce_name(output, event->ids, event->name, strlen(event->name));
}

/* By the time that perf sees a pipe's descriptions, it has made up names of its own. */
static void announce_names(struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	struct uwc_event_descs descs = uwc_event_descs_of(feature, output->big_endian);
	struct uwc_event_desc desc;

	while (uwc_event_descs_next(&descs, &desc))
		if (desc.id_count)
			announce_name(output, desc.ids, (const char *)desc.name,
				      strnlen((const char *)desc.name, desc.name_size));
}

static void announce_feature(struct uwc_perf_output *output, const struct uwc_feature *feature)
{
	size_t head = UWC_RECORD_HEADER_SIZE + UWC_WORD;
	size_t size = PADDED(uwc_feature_size(output, feature));

	if (size == 0)
		return;
	if (feature->id == UWC_FEATURE_EVENT_DESC)
		announce_names(output, feature);
	if (feature->id == UWC_FEATURE_BUILD_ID) {
		announce_build_ids(output, feature);
	} else if (feature->id == UWC_FEATURE_TRACING_DATA) {
		uwc_write_record_header(output, UWC_RECORD_TRACING_DATA, 0, head);
		uwc_write_number(output, size, sizeof(uint32_t));
		uwc_write_padding(output, sizeof(uint32_t));
		uwc_write_feature(output, feature);
	} else if (feature->id >= FIRST_NEW_FEATURE || head + size > UWC_MAX_RECORD_SIZE) {
		output->losses.features[feature->id] = true;
	} else if (feature->id == UWC_FEATURE_CPU_TOPOLOGY) {
		/* perf tells the versions of a topology by their size, which padding would hide. */
		uwc_write_record_header(output, UWC_RECORD_FEATURE, 0, head + feature->size);
		write_word(output, feature->id);
		uwc_write_bytes(output, feature->bytes, feature->size);
	} else {
		uwc_write_record_header(output, UWC_RECORD_FEATURE, 0, head + size);
		write_word(output, feature->id);
		uwc_write_feature(output, feature);
	}
}

/* With this feature, perf report shows branches in place of the chains that were unwound. */
static void judge_branch_feature(struct uwc_perf_output *output, const struct uwc_perf_event *event,
				 const struct uwc_metadata *metadata)
{
	output->is_about_branches |=
		!metadata->has_dumps && uwc_keeps_branches(event->fields, event->branch_format);
}

void uwc_judge_branch_feature(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	for (const struct uwc_perf_event *event = metadata->events; event; event = event->next)
		judge_branch_feature(output, event, metadata);
}

void uwc_pipe_start(struct uwc_perf_output *output)
{
	write_word(output, UWC_PERF_MAGIC);
	write_word(output, UWC_PIPE_HEADER_SIZE);
	if (output->compression)
		announce_feature(output, output->compression);
	output->final_count = output->buffer.count;
}

void uwc_write_pipe_metadata(struct uwc_perf_output *output, const struct uwc_metadata *metadata)
{
	if (output->event_count == metadata->event_count &&
	    output->feature_count == metadata->feature_count)
		return;
	uwc_compress_records(output);
	for (; output->event_count < metadata->event_count; output->event_count++) {
		output->last_event =
			output->last_event ? output->last_event->next : metadata->events;
		judge_branch_feature(output, output->last_event, metadata);
		announce_event(output, output->last_event);
	}
	for (; output->feature_count < metadata->feature_count; output->feature_count++) {
		output->last_feature =
			output->last_feature ? output->last_feature->next : metadata->features;
		announce_feature(output, output->last_feature);
	}
	output->final_count = output->buffer.count;
}
