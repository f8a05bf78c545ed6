/* SPDX-License-Identifier: MIT */
/* Rewrites a recording's records, with a plain callchain in place of each dump. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/sized.h"
#include "input/perfdata/reader.h"
#include "input/rewrite/byte_sink.h"

/* The records are in time order already; rounds only keep a consumer's queue short. */
#define ROUND_SIZE ((uint64_t)1 << 20)

struct unwcore_writer {
	const unwcore_reader *reader;
	struct uwc_byte_sink sink;
	bool finished;
	uint64_t round_offset;
	uint64_t batch_serial;
	size_t kept_done; /* of that batch */
	uint8_t chain[UWC_MAX_RECORD_SIZE];
};

static bool can_rewind(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

int unwcore_writer_open(unwcore_reader *reader, int fd,
			const struct unwcore_writer_options *options, unwcore_writer **writer)
{
	struct unwcore_writer_options own;
	int error = uwc_sized_in(&own, sizeof(own), options);

	if (error)
		return error;
	if (own.flags)
		return UNWCORE_E_UNSUPPORTED;
	if (!reader || !writer || fd < 0 || !(reader->flags & UNWCORE_READER_KEEP_RECORDS))
		return UNWCORE_E_INVALID;

	unwcore_writer *made = calloc(1, sizeof(*made));

	if (!made)
		return UNWCORE_E_NO_MEMORY;
	made->reader = reader;
	made->sink.fd = fd;
	made->sink.is_pipe = !can_rewind(fd);
	made->sink.big_endian = reader->recording.header.metadata.big_endian;
	uwc_write_header_start(&made->sink);
	*writer = made;
	return 0;
}

int unwcore_writer_new(unwcore_reader *reader, int fd, unwcore_writer **writer)
{
	return unwcore_writer_open(reader, fd, NULL, writer);
}

void unwcore_writer_free(unwcore_writer *writer)
{
	if (writer)
		free(writer->sink.buffer.items);
	free(writer);
}

static int result_of(const unwcore_writer *writer)
{
	if (writer->sink.error == UNWCORE_E_IO)
		errno = writer->sink.cause;
	return writer->sink.error;
}

static bool is_wanted(uint32_t type, uint16_t misc, const struct uwc_metadata *metadata)
{
	switch (type) {
	case UWC_RECORD_MMAP:
	case UWC_RECORD_MMAP2:
		/* With dumps, perf records very many data mappings for its own unwinder. */
		return !(misc & UWC_MISC_MMAP_DATA) || !metadata->has_dumps;
	case UWC_RECORD_AUX:
	case UWC_RECORD_ITRACE_START:
	case UWC_RECORD_AUX_OUTPUT_HW_ID:
	case UWC_RECORD_CALLCHAIN_DEFERRED:
		return false;
	default:
		return true;
	}
}

static void write_kept(struct uwc_byte_sink *sink, const struct uwc_metadata *metadata,
		       const uwc_buffer *kept, size_t at, size_t end)
{
	if (sink->is_pipe)
		uwc_write_pipe_metadata(sink, metadata);
	while (at < end) {
		struct uwc_cursor header =
			uwc_cursor_over(kept->items + at, end - at, sink->big_endian);
		uint32_t type = uwc_take_u32(&header);
		uint16_t misc = uwc_take_u16(&header);
		uint16_t size = uwc_take_u16(&header);

		if (is_wanted(type, misc, metadata))
			uwc_write_bytes(sink, kept->items + at, size);
		at += size;
	}
}

/*
 * Fills `writer->chain` with as many frames as fit, and returns the number of entries. perf never
 * adjusts a plain chain, so a user caller is stored as an address inside its call.
 */
static size_t make_chain(unwcore_writer *writer, const struct unwcore_frame *frames, size_t count,
			 size_t stride, size_t capacity)
{
	bool big_endian = writer->sink.big_endian;
	uint64_t context = 0;
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		struct unwcore_frame frame;

		uwc_restride(&frame, sizeof(frame), (const char *)frames + i * stride, stride);

		bool in_kernel = frame.method == UNWCORE_METHOD_KERNEL;
		uint64_t wanted = in_kernel ? UWC_CONTEXT_KERNEL : UWC_CONTEXT_USER;
		uint64_t entry =
			frame.ip - (!in_kernel && (frame.flags & UNWCORE_FRAME_RETURN_ADDRESS));

		/* perf would take it for an unknown marker, and discard the whole chain. */
		if (entry >= UWC_CONTEXT_MIN || used + (context != wanted) >= capacity)
			break;
		if (context != wanted)
			uwc_store_number(writer->chain + UWC_WORD * used++, wanted, UWC_WORD,
					 big_endian);
		context = wanted;
		uwc_store_number(writer->chain + UWC_WORD * used++, entry, UWC_WORD, big_endian);
	}
	return used;
}

/* Registers, stack bytes, branches and AUX data are left out. */
static int write_sample(unwcore_writer *writer, const struct uwc_batch_sample *raw,
			const struct unwcore_frame *frames, size_t count, size_t stride)
{
	struct uwc_byte_sink *sink = &writer->sink;
	struct uwc_sample_parts parts;

	if (!uwc_sample_parse(raw->event, raw->bytes, raw->size, &parts))
		return UNWCORE_E_DAMAGED;

	const uint16_t after_chain[][2] = { { parts.raw_at, parts.branches_at },
					    { parts.weight_at, parts.interrupt_regs_at },
					    { parts.phys_addr_at, parts.aux_at } };
	size_t size = parts.chain_at + UWC_WORD;

	for (size_t i = 0; i < UWC_COUNT(after_chain); i++)
		size += after_chain[i][1] - after_chain[i][0];
	if (size > UWC_MAX_RECORD_SIZE)
		return UNWCORE_E_LIMIT;
	/* Under this machine's marker, a guest's or a hypervisor's ip would get a false name. */
	if ((raw->misc & UWC_MODE_MASK) > UWC_MODE_USER)
		count = 0;

	size_t entries =
		make_chain(writer, frames, count, stride, (UWC_MAX_RECORD_SIZE - size) / UWC_WORD);

	uwc_write_record_header(sink, UWC_RECORD_SAMPLE, raw->misc, size + entries * UWC_WORD);
	uwc_write_bytes(sink, raw->bytes + UWC_RECORD_HEADER_SIZE,
			parts.chain_at - UWC_RECORD_HEADER_SIZE);
	uwc_write_number(sink, entries, UWC_WORD);
	uwc_write_bytes(sink, writer->chain, entries * UWC_WORD);
	for (size_t i = 0; i < UWC_COUNT(after_chain); i++)
		uwc_write_bytes(sink, raw->bytes + after_chain[i][0],
				after_chain[i][1] - after_chain[i][0]);
	return 0;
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
	}
	write_kept(sink, &batch->metadata, &batch->kept, writer->kept_done, raw->kept_end);
	writer->kept_done = UWC_MAX(writer->kept_done, raw->kept_end);

	int error = frames ? write_sample(writer, raw, frames, count, stride) : 0;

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
	write_kept(sink, metadata, &reader->kept, 0, reader->kept.count);
	end_round(writer);
	if (!sink->is_pipe)
		uwc_write_file_metadata(sink, metadata);
	uwc_byte_sink_flush(sink);
	return result_of(writer);
}
