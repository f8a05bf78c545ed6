/* SPDX-License-Identifier: MIT */
/* The public calls that rewrite a recording, with a plain callchain in place of each dump. */
#include "input/rewrite/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/sized.h"

/* The records are in time order already; rounds only keep a consumer's queue short. */
#define ROUND_SIZE ((uint64_t)1 << 20)

static bool can_rewind(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

/* Its interpreted frames are in data mappings, and only it and we read its names. */
static void start_from_simpleperf(unwcore_writer *writer, const struct uwc_metadata *metadata)
{
	writer->keeps_data_mappings = true;
	writer->replaces_ids = metadata->event_count > 1;
	uwc_write_event_names(&writer->sink, metadata);
	for (const struct uwc_feature *feature = metadata->features; feature;
	     feature = feature->next)
		if (feature->id == UWC_FEATURE_SIMPLEPERF_FILES ||
		    feature->id == UWC_FEATURE_SIMPLEPERF_OLD_FILES)
			writer->sink.losses.kinds |= UWC_LOST_SIMPLEPERF_SYMBOLS;
}

int unwcore_writer_open(unwcore_reader *reader, int fd,
			const struct unwcore_writer_options *options, unwcore_writer **writer)
{
	struct unwcore_writer_options own;
	int error = uwc_sized_in(&own, sizeof(own), options);

	if (error)
		return error;
	if (own.flags & ~UNWCORE_WRITER_MARK_GUESSES)
		return UNWCORE_E_UNSUPPORTED;
	if (!reader || !writer || fd < 0 || !(reader->flags & UNWCORE_READER_KEEP_RECORDS))
		return UNWCORE_E_INVALID;

	const struct uwc_metadata *metadata = &reader->recording.header.metadata;
	unwcore_writer *made = calloc(1, sizeof(*made));

	if (!made)
		return UNWCORE_E_NO_MEMORY;
	made->reader = reader;
	made->sink.fd = fd;
	made->sink.marks_guesses = own.flags & UNWCORE_WRITER_MARK_GUESSES;
	made->sink.is_pipe = !can_rewind(fd);
	made->sink.big_endian = metadata->big_endian;
	uwc_write_header_start(&made->sink);
	if (metadata->recorder.is_simpleperf)
		start_from_simpleperf(made, metadata);
	*writer = made;
	return 0;
}

int unwcore_writer_new(unwcore_reader *reader, int fd, unwcore_writer **writer)
{
	return unwcore_writer_open(reader, fd, NULL, writer);
}

void unwcore_writer_free(unwcore_writer *writer)
{
	if (!writer)
		return;
	free(writer->sink.buffer.items);
	uwc_map_clear(&writer->omitted_counts, free);
	free(writer);
}

static int result_of(const unwcore_writer *writer)
{
	if (writer->sink.error == UNWCORE_E_IO)
		errno = writer->sink.cause;
	return writer->sink.error;
}

static void write_kept(unwcore_writer *writer, const struct uwc_metadata *metadata,
		       const uwc_buffer *kept, size_t at, size_t end)
{
	if (writer->sink.is_pipe)
		uwc_write_pipe_metadata(&writer->sink, metadata);
	if (at < end)
		uwc_write_side_records(writer, metadata->events, kept->items + at, end - at);
}

static void write_pending(unwcore_writer *writer)
{
	struct uwc_pending_record *record = &writer->pending;

	if (record->size && writer->omitted_counts.count &&
	    uwc_perf_event_has_counts(record->event))
		uwc_lower_counts(&writer->omitted_counts, record);
	uwc_write_bytes(&writer->sink, record->bytes, record->size);
	record->size = 0;
}

/* One record can stand for several samples. It is written once, if any of them is wanted. */
static int add_sample(unwcore_writer *writer, const unwcore_batch *batch,
		      const struct uwc_batch_sample *raw, struct uwc_given_chain given)
{
	bool has_counts = uwc_perf_event_has_counts(raw->event);

	if (!given.frames)
		return !has_counts || uwc_omit_count(&writer->omitted_counts, &batch->metadata, raw)
			       ? 0
			       : UNWCORE_E_NO_MEMORY;
	if (writer->pending.size)
		return 0;

	int error = uwc_rewrite_sample(writer, raw, given);

	if (!error)
		uwc_write_marker_mappings(writer, raw);
	if (!has_counts)
		write_pending(writer);
	return error;
}

static void end_round(unwcore_writer *writer)
{
	uwc_write_record_header(&writer->sink, UWC_RECORD_FINISHED_ROUND, 0,
				UWC_RECORD_HEADER_SIZE);
	writer->round_offset = writer->sink.offset;
}

int unwcore_writer_add(unwcore_writer *writer, unwcore_batch *batch, size_t index,
		       const struct unwcore_frame *frames, size_t count, size_t stride)
{
	if (!writer || writer->finished || !batch || index >= batch->count ||
	    batch->serial < writer->batch_serial || (frames && count && !stride))
		return UNWCORE_E_INVALID;

	const struct uwc_batch_sample *raw = &batch->samples[index];
	struct uwc_byte_sink *sink = &writer->sink;

	if (batch->serial != writer->batch_serial) {
		writer->batch_serial = batch->serial;
		writer->kept_done = 0;
		uwc_judge_data_mappings(writer, batch);
	}
	if (!raw->is_repeat)
		write_pending(writer);
	write_kept(writer, &batch->metadata, &batch->kept, writer->kept_done, raw->kept_end);
	writer->kept_done = UWC_MAX(writer->kept_done, raw->kept_end);

	int error =
		add_sample(writer, batch, raw, (struct uwc_given_chain){ frames, count, stride });

	if (sink->offset - writer->round_offset >= ROUND_SIZE)
		end_round(writer);
	/* Whoever reads the pipe should not have to wait for the next batch. */
	if (sink->is_pipe && index + 1 == batch->count)
		uwc_byte_sink_flush(sink);
	return error ? error : result_of(writer);
}

int unwcore_writer_finish(unwcore_writer *writer)
{
	if (!writer || writer->finished || !writer->reader->ended)
		return UNWCORE_E_INVALID;

	const unwcore_reader *reader = writer->reader;
	const struct uwc_metadata *metadata = &reader->recording.header.metadata;
	struct uwc_byte_sink *sink = &writer->sink;

	writer->finished = true;
	writer->keeps_data_mappings |= !metadata->has_dumps;
	write_pending(writer);
	write_kept(writer, metadata, &reader->kept, 0, reader->kept.count);
	end_round(writer);
	if (!sink->is_pipe)
		uwc_write_file_metadata(sink, metadata);
	uwc_byte_sink_flush(sink);
	sink->losses.records += reader->order.unknown_records;
	if (!sink->error)
		uwc_warn_of_losses(&sink->losses, reader->store);
	return result_of(writer);
}
