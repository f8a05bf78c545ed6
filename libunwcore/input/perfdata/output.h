/* SPDX-License-Identifier: MIT */
/* Buffered output of a recording's bytes, and the header that describes them. */
#pragma once

#include "input/perfdata/batch.h"

/* The first failure sticks, so that callers may check once, at their end. */
struct uwc_output {
	int fd;
	bool is_pipe;
	bool big_endian;
	int error; /* 0, or an enum unwcore_error */
	int cause; /* the errno of UNWCORE_E_IO */
	uint64_t offset;
	struct uwc_buffer buffer;
	/* The last of each that a pipe has been given, and their numbers. */
	const struct uwc_event *last_event;
	const struct uwc_feature *last_feature;
	size_t event_count;
	size_t feature_count;
};

void uwc_output_bytes(struct uwc_output *output, const void *bytes, size_t size);
/* Writes the low `size` bytes of a number. */
void uwc_output_number(struct uwc_output *output, uint64_t number, size_t size);
void uwc_output_record_header(struct uwc_output *output, uint32_t type, uint16_t misc, size_t size);
/* Writes zeros up to a multiple of 8, after `size` bytes. */
void uwc_output_padding(struct uwc_output *output, size_t size);
void uwc_output_flush(struct uwc_output *output);
/* Flushes, and goes on writing at the start of the file. */
void uwc_output_rewind(struct uwc_output *output);

/* What comes before the first record. */
void uwc_output_start(struct uwc_output *output);
/* Gives a pipe the events and features that it has not had yet. */
void uwc_output_announce(struct uwc_output *output, const struct uwc_description *described);
/* Appends a file's features and events, and fills in its header. */
void uwc_output_end_file(struct uwc_output *output, const struct uwc_description *described);

static inline void uwc_store_number(uint8_t *bytes, uint64_t number, size_t size, bool big_endian)
{
	uint64_t stored = big_endian ? htobe64(number << (64 - 8 * size)) : htole64(number);

	memcpy(bytes, &stored, size);
}
