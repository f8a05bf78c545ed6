/* SPDX-License-Identifier: MIT */
/* Gathers small writes into large ones. */
#include "input/perfdata/output.h"

#include <errno.h>
#include <unistd.h>

#include "base/io.h"

#define FLUSH_SIZE ((size_t)256 << 10)

static void fail_io(struct uwc_output *output)
{
	output->error = UNWCORE_E_IO;
	output->cause = errno;
}

void uwc_output_flush(struct uwc_output *output)
{
	if (!output->error && !uwc_write_all(output->fd, output->buffer.bytes, output->buffer.size))
		fail_io(output);
	output->buffer.size = 0;
}

void uwc_output_rewind(struct uwc_output *output)
{
	uwc_output_flush(output);
	if (!output->error && lseek(output->fd, 0, SEEK_SET) != 0)
		fail_io(output);
}

void uwc_output_bytes(struct uwc_output *output, const void *bytes, size_t size)
{
	if (output->error || size == 0)
		return;

	uint8_t *copy = uwc_buffer_extend(&output->buffer, size);

	if (!copy) {
		output->error = UNWCORE_E_NO_MEMORY;
		return;
	}
	memcpy(copy, bytes, size);
	output->offset += size;
	if (output->buffer.size >= FLUSH_SIZE)
		uwc_output_flush(output);
}

void uwc_output_number(struct uwc_output *output, uint64_t number, size_t size)
{
	uint8_t bytes[sizeof(number)];

	uwc_store_number(bytes, number, size, output->big_endian);
	uwc_output_bytes(output, bytes, size);
}

void uwc_output_record_header(struct uwc_output *output, uint32_t type, uint16_t misc, size_t size)
{
	uwc_output_number(output, type, sizeof(uint32_t));
	uwc_output_number(output, misc, sizeof(uint16_t));
	uwc_output_number(output, size, sizeof(uint16_t));
}

void uwc_output_padding(struct uwc_output *output, size_t size)
{
	uwc_output_bytes(output, &(uint64_t){ 0 }, -size % sizeof(uint64_t));
}
