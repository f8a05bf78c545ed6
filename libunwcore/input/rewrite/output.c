/* SPDX-License-Identifier: MIT */
/* Gathers small writes into large ones. */
#include "input/rewrite/output.h"

#include <errno.h>
#include <unistd.h>

#include "base/io.h"

static void fail_io(struct uwc_perf_output *output)
{
	output->error = UNWCORE_E_IO;
	output->cause = errno;
}

void uwc_perf_output_flush(struct uwc_perf_output *output)
{
	if (!output->error &&
	    !uwc_write_all(output->fd, output->buffer.items, output->buffer.count))
		fail_io(output);
	output->buffer.count = output->final_count = 0;
}

void uwc_perf_output_put(struct uwc_perf_output *output, uint64_t offset, const void *bytes,
			 size_t size)
{
	for (size_t done = 0; done < size && !output->error;) {
		ssize_t count = pwrite(output->fd, (const char *)bytes + done, size - done,
				       (off_t)(offset + done));

		if (count >= 0)
			done += (size_t)count;
		else if (errno != EINTR)
			fail_io(output);
	}
}

void uwc_write_bytes(struct uwc_perf_output *output, const void *bytes, size_t size)
{
	if (output->error || size == 0)
		return;
	if (!uwc_buffer_append(&output->buffer, bytes, size)) {
		output->error = UNWCORE_E_NO_MEMORY;
		return;
	}
	output->offset += size;
	/* The writer flushes the other kinds, between records. */
	if (output->buffer.count >= UWC_FLUSH_SIZE && !output->is_live && !output->compressor)
		uwc_perf_output_flush(output);
}

void uwc_write_number(struct uwc_perf_output *output, uint64_t number, size_t size)
{
	uint8_t bytes[sizeof(number)];

	uwc_store_number(bytes, number, size, output->big_endian);
	uwc_write_bytes(output, bytes, size);
}

void uwc_write_record_header(struct uwc_perf_output *output, uint32_t type, uint16_t misc,
			     size_t size)
{
	uwc_write_number(output, type, sizeof(uint32_t));
	uwc_write_number(output, misc, sizeof(uint16_t));
	uwc_write_number(output, size, sizeof(uint16_t));
}

void uwc_write_padding(struct uwc_perf_output *output, size_t size)
{
	uwc_write_bytes(output, &(uint64_t){ 0 }, -size % sizeof(uint64_t));
}

void uwc_write_padded_record(struct uwc_perf_output *output, uint32_t type, uint16_t misc,
			     const uint8_t *body, size_t size)
{
	size_t padded = UWC_RECORD_HEADER_SIZE + size + -size % UWC_WORD;

	if (padded > UWC_MAX_RECORD_SIZE) {
		output->losses.records++;
		return;
	}
	uwc_write_record_header(output, type, misc, padded);
	uwc_write_bytes(output, body, size);
	uwc_write_padding(output, size);
}
