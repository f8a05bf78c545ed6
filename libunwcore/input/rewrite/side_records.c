/* SPDX-License-Identifier: MIT */
/* Chooses which of the records between samples a rewritten recording keeps. */
#include <fnmatch.h>

#include "input/rewrite/writer.h"

#define MMAP_NAME_AT 40
#define MMAP2_NAME_AT 72
#define HARDWARE_CYCLES 0
/* The bits of the software events that are faults: page, minor, major, alignment and emulation. */
#define SOFTWARE_FAULTS (1 << 2 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8)

/* perf's own records that nothing else here needs by name. */
enum {
	RECORD_ID_INDEX = 69,
	RECORD_AUXTRACE_INFO = 70,
	RECORD_AUXTRACE_ERROR = 72,
	RECORD_THREAD_MAP = 73,
	RECORD_TIME_CONV = 79
};

/* Whether an event is of a kind that accesses data, so that an address may come at any time. */
static bool expects_addresses(const struct uwc_perf_event *event)
{
	if (!event->addr_at)
		return false;
	switch (event->type) {
	case UWC_TYPE_SOFTWARE:
		return event->config < 32 && SOFTWARE_FAULTS >> event->config & 1;
	case UWC_TYPE_HARDWARE:
		return event->precise_ip && (uint32_t)event->config != HARDWARE_CYCLES;
	case UWC_TYPE_TRACEPOINT:
		return false;
	default:
		return event->precise_ip || event->type >= UWC_TYPE_BREAKPOINT;
	}
}

/*
 * With dumps, perf records very many data mappings for its own unwinder, and perf 6.1 gives every
 * sample a field for an address. Only the samples show whether they are of any use.
 */
void uwc_judge_data_mappings(unwcore_writer *writer, const unwcore_batch *batch)
{
	const struct uwc_metadata *metadata = &batch->metadata;
	const struct uwc_perf_event *event = NULL;
	bool keeps = !metadata->has_dumps;

	if (writer->keeps_data_mappings)
		return;
	if (writer->judged_event_count < metadata->event_count)
		for (size_t i = 0; i < metadata->event_count; i++) {
			event = event ? event->next : metadata->events;
			keeps |= expects_addresses(event);
		}
	writer->judged_event_count = metadata->event_count;
	for (const struct uwc_batch_sample *raw = batch->samples;
	     raw < batch->samples + batch->count; raw++)
		keeps |= uwc_sample_word(raw->event, raw->bytes, raw->event->addr_at, 0) != 0;
	writer->keeps_data_mappings = keeps;
	if (keeps && writer->has_dropped_data_mapping)
		writer->output.losses.kinds |= UWC_LOST_DATA_MAPPINGS;
}

static bool maps_jitdump(uint32_t type, const uint8_t *bytes, size_t size)
{
	size_t at = type == UWC_RECORD_MMAP ? MMAP_NAME_AT : MMAP2_NAME_AT;
	const char *path = (const char *)bytes + at;

	return at < size && memchr(path, 0, size - at) && strstr(path, "/jit-") &&
	       !fnmatch("*/jit-[0-9]*.dump", path, 0);
}

static bool is_wanted(unwcore_writer *writer, uint32_t type, uint16_t misc, const uint8_t *bytes,
		      size_t size)
{
	struct uwc_losses *losses = &writer->output.losses;

	switch (type) {
	case UWC_RECORD_MMAP:
	case UWC_RECORD_MMAP2:
		if (maps_jitdump(type, bytes, size)) {
			losses->kinds |= UWC_LOST_JIT_NAMES;
			return true;
		}
		if (!(misc & UWC_MISC_MMAP_DATA) || writer->keeps_data_mappings)
			return true;
		writer->has_dropped_data_mapping = true;
		return false;
	case UWC_RECORD_AUX:
	case UWC_RECORD_ITRACE_START:
	case UWC_RECORD_AUX_OUTPUT_HW_ID:
	case RECORD_AUXTRACE_INFO:
	case UWC_RECORD_AUXTRACE:
	case RECORD_AUXTRACE_ERROR:
		losses->kinds |= UWC_LOST_TRACE;
		return false;
	/* A rewritten sample has its chain in it. */
	case UWC_RECORD_CALLCHAIN_DEFERRED:
		return writer->output.keeps_dumps;
	/* The output has its own framing. */
	case UWC_RECORD_FINISHED_ROUND:
	case UWC_RECORD_FINISHED_INIT:
		return false;
	case RECORD_ID_INDEX:
		return !writer->output.lacks_ids;
	case UWC_RECORD_BUILD_ID:
		return true;
	default:
		if ((type > 0 && type <= UWC_RECORD_LAST_OF_KERNEL) ||
		    (type >= RECORD_THREAD_MAP && type <= RECORD_TIME_CONV))
			return true;
		losses->records++;
		return false;
	}
}

/* An id of 0 stands for the first event. All events have their ids at the same place. */
static void write_without_id(struct uwc_perf_output *output, size_t id_from_end,
			     const uint8_t *record, size_t size)
{
	if (!id_from_end || size < UWC_RECORD_HEADER_SIZE + id_from_end) {
		uwc_write_bytes(output, record, size);
		return;
	}
	uwc_write_bytes(output, record, size - id_from_end);
	uwc_write_number(output, 0, UWC_WORD);
	uwc_write_bytes(output, record + size - id_from_end + UWC_WORD, id_from_end - UWC_WORD);
}

void uwc_write_side_records(unwcore_writer *writer, const struct uwc_perf_event *first_event,
			    const uint8_t *records, size_t size)
{
	struct uwc_perf_output *output = &writer->output;
	struct uwc_cursor rest = uwc_cursor_over(records, size, output->big_endian);

	while (rest.left) {
		struct uwc_cursor header = rest;
		uint32_t type = uwc_take_u32(&header);
		uint16_t misc = uwc_take_u16(&header);
		uint16_t length = uwc_take_u16(&header);
		const uint8_t *record = uwc_take(&rest, length);

		if (!record || length < UWC_RECORD_HEADER_SIZE)
			return;
		if (!is_wanted(writer, type, misc, record, length))
			continue;
		if (type > UWC_RECORD_LAST_OF_KERNEL)
			uwc_write_padded_record(output, type, misc, header.at,
						length - UWC_RECORD_HEADER_SIZE);
		else if (writer->replaces_ids)
			write_without_id(output, first_event->id_from_end, record, length);
		else
			uwc_write_bytes(output, record, length);
	}
}
