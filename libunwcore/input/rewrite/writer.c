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
#include "base/strings.h"

/* The records are in time order already; rounds only keep a consumer's queue short. */
#define ROUND_SIZE ((uint64_t)1 << 20)
#define CHAIN_FLAGS (UNWCORE_WRITER_MARK_GUESSES | UNWCORE_WRITER_KEEP_METHODS)
#define KNOWN_FLAGS (CHAIN_FLAGS | UNWCORE_WRITER_KEEP_DUMPS | UNWCORE_WRITER_LIVE)

static bool can_rewind(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

/* simpleperf has interpreted frames in data mappings, and stores names that perf cannot read. */
static void start_from_simpleperf(unwcore_writer *writer, const struct uwc_metadata *metadata)
{
	writer->keeps_data_mappings = true;
	writer->replaces_ids = metadata->event_count > 1;
	uwc_write_event_names(&writer->output, metadata);
	for (const struct uwc_feature *feature = metadata->features; feature;
	     feature = feature->next)
		if (feature->id == UWC_FEATURE_SIMPLEPERF_FILES ||
		    feature->id == UWC_FEATURE_SIMPLEPERF_OLD_FILES)
			writer->output.losses.kinds |= UWC_LOST_SIMPLEPERF_SYMBOLS;
}

static int result_of(const unwcore_writer *writer)
{
	if (writer->output.error == UNWCORE_E_IO)
		errno = writer->output.cause;
	return writer->output.error;
}

/* How much has been written, as it would be without compression. */
static uint64_t plain_size(const struct uwc_perf_output *output)
{
	return output->offset + output->saved_bytes;
}

static void end_round(unwcore_writer *writer)
{
	uwc_write_record_header(&writer->output, UWC_RECORD_FINISHED_ROUND, 0,
				UWC_RECORD_HEADER_SIZE);
	writer->round_offset = plain_size(&writer->output);
}

/* Only between records. */
static void flush(struct uwc_perf_output *output)
{
	uwc_compress_records(output);
	if (output->is_live && !output->is_pipe)
		uwc_file_commit(output);
	else
		uwc_perf_output_flush(output);
}

static int start(unwcore_writer *writer, const struct uwc_metadata *metadata)
{
	struct uwc_perf_output *output = &writer->output;
	int error = output->keeps_dumps ? uwc_compression_start(output) : 0;

	if (error)
		return error;
	writer->keeps_data_mappings = output->keeps_dumps;
	if (output->is_pipe)
		uwc_pipe_start(output);
	else
		uwc_file_start(output, metadata);
	if (metadata->recorder.is_simpleperf)
		start_from_simpleperf(writer, metadata);
	if (!output->is_live)
		return 0;
	if (output->is_pipe)
		uwc_write_pipe_metadata(output, metadata);
	/* perf warns of a file with no record. */
	end_round(writer);
	flush(output);
	return result_of(writer);
}

int unwcore_writer_open(unwcore_reader *reader, int fd,
			const struct unwcore_writer_options *options, unwcore_writer **writer)
{
	struct unwcore_writer_options own;
	int error = uwc_sized_in(&own, sizeof(own), options);

	if (error)
		return error;
	if (own.flags & ~KNOWN_FLAGS)
		return UNWCORE_E_UNSUPPORTED;
	if (!reader || !writer || fd < 0 || !(reader->flags & UNWCORE_READER_KEEP_RECORDS) ||
	    (own.flags & UNWCORE_WRITER_KEEP_DUMPS && own.flags & CHAIN_FLAGS))
		return UNWCORE_E_INVALID;

	const struct uwc_metadata *metadata = &reader->recording.header.metadata;

	if (own.flags & UNWCORE_WRITER_KEEP_DUMPS && metadata->recorder.is_simpleperf)
		return UNWCORE_E_UNSUPPORTED;
	error = own.flags & UNWCORE_WRITER_LIVE ? uwc_reader_read_preamble(reader) : 0;
	if (error)
		return error;

	unwcore_writer *made = calloc(1, sizeof(*made));

	if (!made)
		return UNWCORE_E_NO_MEMORY;
	made->reader = reader;
	made->output.fd = fd;
	made->output.marks_guesses = own.flags & UNWCORE_WRITER_MARK_GUESSES;
	made->output.keeps_methods = own.flags & UNWCORE_WRITER_KEEP_METHODS;
	made->output.keeps_dumps = own.flags & UNWCORE_WRITER_KEEP_DUMPS;
	made->output.is_live = own.flags & UNWCORE_WRITER_LIVE;
	made->output.is_pipe = !can_rewind(fd);
	made->output.big_endian = metadata->big_endian;
	error = start(made, metadata);
	if (error)
		unwcore_writer_free(made);
	else
		*writer = made;
	return error;
}

int unwcore_writer_new(unwcore_reader *reader, int fd, unwcore_writer **writer)
{
	return unwcore_writer_open(reader, fd, NULL, writer);
}

void unwcore_writer_free(unwcore_writer *writer)
{
	if (!writer)
		return;
	uwc_compression_free(&writer->output);
	free(writer->output.buffer.items);
	free(writer->output.feature_table.items);
	free(writer->details.bytes);
	uwc_map_clear(&writer->omitted_counts, free);
	free(writer);
}

static void write_kept(unwcore_writer *writer, const struct uwc_metadata *metadata,
		       const uwc_buffer *kept, size_t at, size_t end)
{
	if (writer->output.is_pipe)
		uwc_write_pipe_metadata(&writer->output, metadata);
	if (at < end)
		uwc_write_side_records(writer, metadata->events, kept->items + at, end - at);
}

static void write_pending(unwcore_writer *writer)
{
	struct uwc_pending_record *record = &writer->pending;

	if (record->size && writer->omitted_counts.count &&
	    uwc_perf_event_has_counts(record->event))
		uwc_lower_counts(&writer->omitted_counts, record);
	uwc_write_bytes(&writer->output, record->bytes, record->size);
	record->size = 0;
}

static void copy_sample(struct uwc_pending_record *record, const struct uwc_batch_sample *raw)
{
	record->event = raw->event;
	record->size = raw->size;
	memcpy(record->bytes, raw->bytes, raw->size);
}

/* Adds what the sample tells of its dump to the details that the caller gave. */
static int describe_dump(unwcore_batch *batch, size_t index, struct uwc_chain_details *details)
{
	struct unwcore_record record = { .size = sizeof(record) };
	struct unwcore_sample sample = { .size = sizeof(sample) };
	int error = unwcore_batch_get(batch, index, &record, &sample);

	if (error)
		return error;
	details->dump = uwc_dump_facts_of(&sample);
	details->stack_top = record.stack_top;
	return 0;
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

	int error = 0;

	if (writer->output.keeps_dumps)
		copy_sample(&writer->pending, raw);
	else
		error = uwc_rewrite_sample(writer, raw, given);
	if (!error)
		uwc_write_marker_mappings(writer, raw);
	if (!has_counts)
		write_pending(writer);
	return error;
}

static int add(unwcore_writer *writer, unwcore_batch *batch, size_t index,
	       struct uwc_given_chain given)
{
	if (!writer || writer->finished || !batch || index >= batch->count ||
	    batch->serial < writer->batch_serial || (given.frames && given.count && !given.stride))
		return UNWCORE_E_INVALID;

	const struct uwc_batch_sample *raw = &batch->samples[index];
	struct uwc_perf_output *output = &writer->output;

	if (batch->serial != writer->batch_serial) {
		writer->batch_serial = batch->serial;
		writer->kept_done = 0;
		uwc_judge_data_mappings(writer, batch);
	}
	if (!raw->is_repeat)
		write_pending(writer);
	write_kept(writer, &batch->metadata, &batch->kept, writer->kept_done, raw->kept_end);
	writer->kept_done = UWC_MAX(writer->kept_done, raw->kept_end);

	int error = output->keeps_methods ? describe_dump(batch, index, &given.details) : 0;

	if (!error)
		error = add_sample(writer, batch, raw, given);
	if (plain_size(output) - writer->round_offset >= ROUND_SIZE)
		end_round(writer);
	/* Whoever reads a pipe or a live file should not have to wait for the next batch. */
	if (((output->is_pipe || output->is_live) && index + 1 == batch->count) ||
	    output->buffer.count >= UWC_FLUSH_SIZE)
		flush(output);
	if (!error)
		error = result_of(writer);
	/* From here on, the reader's thread may use the writer. */
	writer->samples_added++;
	return error;
}

/* A failure to write is reported with the next sample, or at the end. */
static bool take_kept(unwcore_writer *writer)
{
	const unwcore_reader *reader = writer->reader;

	if (writer->samples_added != (size_t)reader->samples)
		return false;
	write_pending(writer);
	write_kept(writer, &reader->recording.header.metadata, &reader->kept, 0,
		   reader->kept.count);
	end_round(writer);
	flush(&writer->output);
	return true;
}

void uwc_writer_share_with_reader(unwcore_writer *writer, unwcore_reader *reader)
{
	reader->takes_kept = take_kept;
	reader->writer = writer;
}

int unwcore_writer_add(unwcore_writer *writer, unwcore_batch *batch, size_t index,
		       const struct unwcore_frame *frames, size_t count, size_t stride)
{
	struct uwc_chain_details details = { .end = UNWCORE_END_RECORDED,
					     .skid = UNWCORE_SKID_UNKNOWN };

	return add(writer, batch, index,
		   (struct uwc_given_chain){ frames, count, stride, details });
}

int unwcore_writer_add_finished(unwcore_writer *writer, unwcore_batch *batch, size_t index,
				const struct unwcore_finished_sample *sample)
{
	struct unwcore_finished_sample own;
	int error = sample ? uwc_sized_in(&own, sizeof(own), sample) : UNWCORE_E_INVALID;

	if (error)
		return error;

	struct uwc_chain_details details = {
		.end = own.end, .skew = own.skew, .repair = own.repair, .skid = own.skid
	};

	return add(writer, batch, index,
		   (struct uwc_given_chain){ own.frames, own.frame_count, own.stride, details });
}

int unwcore_writer_finish(unwcore_writer *writer)
{
	if (!writer || writer->finished || !writer->reader->ended)
		return UNWCORE_E_INVALID;

	const unwcore_reader *reader = writer->reader;
	const struct uwc_metadata *metadata = &reader->recording.header.metadata;
	struct uwc_perf_output *output = &writer->output;

	writer->finished = true;
	writer->keeps_data_mappings |= !metadata->has_dumps;
	write_pending(writer);
	write_kept(writer, metadata, &reader->kept, 0, reader->kept.count);
	end_round(writer);
	flush(output);
	if (!output->is_pipe)
		uwc_file_finish(output, metadata);
	/* Our own recorder takes registers only for unwinding, and saves jitdumps. */
	if (uwc_starts_with(metadata->recorder.name, UWC_OWN_RECORDER)) {
		if (output->losses.kinds & UWC_LOST_JIT_NAMES)
			output->losses.kinds |= UWC_LOST_SAVED_JIT_NAMES;
		output->losses.kinds &=
			~(UWC_LOST_USER_REGS | UWC_LOST_INTERRUPT_REGS | UWC_LOST_JIT_NAMES);
	}
	output->losses.records += reader->order.unknown_records;
	if (!output->error)
		uwc_warn_of_losses(&output->losses, reader->store);
	return result_of(writer);
}
