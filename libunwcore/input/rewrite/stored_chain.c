/* SPDX-License-Identifier: MIT */
/* Turns frames into the entries of a plain callchain, with markers if they are wanted. */
#include "base/frame.h"
#include "base/sized.h"
#include "input/rewrite/writer.h"

/* Appends an entry. Past the capacity it is only counted, so that a frame goes in whole or not. */
static void append(unwcore_writer *writer, size_t capacity, uint64_t entry)
{
	struct uwc_stored_chain *chain = &writer->chain;

	if (chain->count < capacity)
		uwc_store_number(chain->entries + UWC_WORD * chain->count, entry, UWC_WORD,
				 writer->output.big_endian);
	chain->count++;
}

/* A bit for each marker that goes between a user frame and its callee. */
static unsigned markers_of(const struct unwcore_frame *frame, bool is_beyond_stitch)
{
	unsigned markers = frame->flags & UNWCORE_FRAME_AFTER_GAP ? 1 << UWC_MARKER_GAP : 0;

	for (unsigned marker = 0; marker < UWC_MARKER_COUNT; marker++)
		if (uwc_frame_is_guess(frame) && frame->method == uwc_markers[marker].method)
			markers |= 1 << marker;
	return is_beyond_stitch ? markers & ~(1 << UWC_MARKER_STITCHED) : markers;
}

static struct unwcore_frame given_frame(const struct uwc_given_chain *given, size_t index)
{
	struct unwcore_frame frame;

	uwc_restride(&frame, sizeof(frame), (const char *)given->frames + index * given->stride,
		     given->stride);
	return frame;
}

/* perf never adjusts a plain chain, so a user caller is stored as an address inside its call. */
static void store_frames(unwcore_writer *writer, struct uwc_given_chain given, bool marks,
			 size_t capacity)
{
	struct uwc_stored_chain *chain = &writer->chain;
	uint64_t context = 0;

	for (size_t i = 0; i < given.count; i++) {
		struct unwcore_frame frame = given_frame(&given, i);
		bool in_kernel = frame.method == UNWCORE_METHOD_KERNEL;
		uint64_t wanted = in_kernel ? UWC_CONTEXT_KERNEL : UWC_CONTEXT_USER;
		uint64_t entry =
			frame.ip - (!in_kernel && (frame.flags & UNWCORE_FRAME_RETURN_ADDRESS));
		unsigned markers = 0;
		size_t before = chain->count;

		/* perf would take it for an unknown context, and discard the whole chain. */
		if (entry >= UWC_CONTEXT_MIN)
			return;
		if (context != wanted)
			append(writer, capacity, wanted);
		else if (marks && !in_kernel)
			markers = markers_of(&frame, chain->markers >> UWC_MARKER_STITCHED & 1);
		context = wanted;
		for (unsigned marker = 0; markers >> marker; marker++)
			if (markers >> marker & 1)
				append(writer, capacity,
				       uwc_marker_start(marker) + UWC_MARKER_SIZE / 2);
		append(writer, capacity, entry);
		if (chain->count > capacity) {
			chain->count = before;
			chain->is_cut = true;
			return;
		}
		chain->markers |= markers;
		chain->frame_count++;
	}
}

/* A guest's or a hypervisor's frames were not unwound, so they stay as they were recorded. */
static void store_foreign_part(unwcore_writer *writer, const struct uwc_sample_parts *parts,
			       size_t capacity)
{
	for (size_t i = 0; i < UWC_MIN(parts->chain_count, capacity); i++) {
		uint64_t entry = uwc_load64(parts->chain + i * UWC_WORD, writer->output.big_endian);

		if (entry == UWC_CONTEXT_USER || entry == UWC_CONTEXT_USER_DEFERRED)
			return;
		append(writer, capacity, entry);
	}
}

static void store_runs(unwcore_writer *writer, const struct uwc_given_chain *given)
{
	struct uwc_frame_run run = { 0 };

	for (size_t i = 0; i < writer->chain.frame_count; i++) {
		struct unwcore_frame frame = given_frame(given, i);

		if (frame.method == UNWCORE_METHOD_KERNEL)
			continue;
		if (run.count && (frame.method != run.method || frame.flags != run.flags ||
				  !frame.cfa != !run.last_cfa)) {
			uwc_details_write_run(&writer->details, &given->details, run);
			run.count = 0;
		}
		run = (struct uwc_frame_run){ run.count + 1, frame.method, frame.flags, frame.cfa };
	}
	if (run.count)
		uwc_details_write_run(&writer->details, &given->details, run);
}

static void store_details(unwcore_writer *writer, struct uwc_given_chain given)
{
	const struct uwc_stored_chain *chain = &writer->chain;

	if (chain->is_cut)
		given.details.end = UNWCORE_END_TOO_DEEP;
	else if (chain->frame_count < given.count &&
		 given_frame(&given, given.count - 1).method != UNWCORE_METHOD_KERNEL)
		given.details.end = UNWCORE_END_RECORDED;
	writer->details.size = 0;
	uwc_details_write(&writer->details, &given.details);
	store_runs(writer, &given);
	uwc_put(&writer->details, 0, -writer->details.size % UWC_WORD);
}

static void store_entries(unwcore_writer *writer, const struct uwc_batch_sample *raw,
			  const struct uwc_sample_parts *parts, struct uwc_given_chain given,
			  size_t capacity)
{
	writer->chain.count = writer->chain.frame_count = writer->chain.markers = 0;
	writer->chain.is_cut = false;
	if ((raw->misc & UWC_MODE_MASK) > UWC_MODE_USER)
		store_foreign_part(writer, parts, capacity);
	else
		store_frames(writer, given, uwc_is_marked(&writer->output, raw->event->attr),
			     capacity);
}

void uwc_store_chain(unwcore_writer *writer, const struct uwc_batch_sample *raw,
		     const struct uwc_sample_parts *parts, struct uwc_given_chain given,
		     size_t capacity)
{
	store_entries(writer, raw, parts, given, capacity);
	while (writer->output.keeps_methods) {
		store_details(writer, given);

		size_t words = writer->chain.count + writer->details.size / UWC_WORD;

		if (words <= capacity || !writer->chain.count)
			break;
		store_entries(writer, raw, parts, given,
			      writer->chain.count - UWC_MIN(words - capacity, writer->chain.count));
	}
}

static void write_task(struct uwc_perf_output *output, struct uwc_task_id task)
{
	uwc_write_number(output, (uint32_t)task.pid, sizeof(uint32_t));
	uwc_write_number(output, (uint32_t)task.tid, sizeof(uint32_t));
}

/* The mapping is given the time and the event of the sample, so that it stays just before it. */
static void write_mapping(unwcore_writer *writer, const struct uwc_batch_sample *raw,
			  enum uwc_marker marker)
{
	struct uwc_perf_output *output = &writer->output;
	const struct uwc_perf_event *event = raw->event;
	uint64_t id = uwc_written_id(writer, raw);
	const struct {
		uint64_t field;
		uint64_t value;
	} trailer[] = { { UWC_FIELD_TIME, uwc_sample_word(event, raw->bytes, event->time_at, 0) },
			{ UWC_FIELD_ID, id },
			{ UWC_FIELD_STREAM_ID, id },
			{ UWC_FIELD_CPU, uwc_sample_word(event, raw->bytes, event->cpu_at, 0) },
			{ UWC_FIELD_IDENTIFIER, id } };
	uint64_t fields = uwc_perf_event_flag(event, UWC_FLAG_SAMPLE_ID_ALL) ? event->fields : 0;
	size_t size = UWC_RECORD_HEADER_SIZE + 4 * UWC_WORD + sizeof(uwc_markers[marker].name) +
		      (fields & UWC_FIELD_TID ? UWC_WORD : 0);

	for (size_t i = 0; i < UWC_COUNT(trailer); i++)
		size += fields & trailer[i].field ? UWC_WORD : 0;
	uwc_write_record_header(output, UWC_RECORD_MMAP, UWC_MODE_USER, size);
	write_task(output, raw->meaning.task);
	uwc_write_number(output, uwc_marker_start(marker), UWC_WORD);
	uwc_write_number(output, UWC_MARKER_SIZE, UWC_WORD);
	uwc_write_number(output, 0, UWC_WORD);
	uwc_write_bytes(output, uwc_markers[marker].name, sizeof(uwc_markers[marker].name));
	if (fields & UWC_FIELD_TID)
		write_task(output, raw->meaning.task);
	for (size_t i = 0; i < UWC_COUNT(trailer); i++)
		if (fields & trailer[i].field)
			uwc_write_number(output, trailer[i].value, UWC_WORD);
}

void uwc_write_marker_mappings(unwcore_writer *writer, const struct uwc_batch_sample *raw)
{
	if (!writer->chain.markers)
		return;

	struct uwc_marked_thread *thread =
		&writer->marked[uwc_mix(raw->task.key) >> (64 - UWC_MARKED_THREAD_BITS)];

	if (thread->key != raw->task.key)
		*thread = (struct uwc_marked_thread){ .key = raw->task.key };
	for (unsigned marker = 0; marker < UWC_MARKER_COUNT; marker++)
		if ((writer->chain.markers & ~thread->markers) >> marker & 1)
			write_mapping(writer, raw, marker);
	thread->markers |= writer->chain.markers;
}
