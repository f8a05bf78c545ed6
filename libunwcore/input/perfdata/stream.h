/* SPDX-License-Identifier: MIT */
/* The records of one file or pipe, in the order in which they were written. */
#pragma once

#include "input/perfdata/byte_source.h"
#include "input/perfdata/constants.h"
#include "input/perfdata/problem.h"

/* What one compressed record, of at most 64 KiB, may expand to. */
#define UWC_MAX_EXPANSION ((uint64_t)512 << 20)
/* The offset of a record that cannot be read again. */
#define UWC_NO_OFFSET UINT64_MAX

struct uwc_record {
	const uint8_t *bytes; /* from its header on */
	struct uwc_chunk *chunk;
	uint64_t offset;
	uint32_t type;
	uint16_t misc;
	uint16_t size;
};

/* What follows the record's header. */
static inline struct uwc_cursor uwc_record_body(const struct uwc_record *record, bool big_endian)
{
	return uwc_cursor_over(record->bytes + UWC_RECORD_HEADER_SIZE,
			       record->size - UWC_RECORD_HEADER_SIZE, big_endian);
}

/* The thread of an EXIT record, or 0 if it is too short. */
static inline int32_t uwc_exited_tid(struct uwc_cursor body)
{
	uwc_take(&body, 2 * sizeof(uint32_t)); /* the process and its parent */
	return (int32_t)uwc_take_u32(&body);
}

struct uwc_stream {
	struct uwc_byte_source input;
	struct uwc_problem *problem;
	char label[24]; /* such as " of data.3", for messages */
	bool big_endian;
	uint64_t start;		/* of the first record */
	uint64_t record_offset; /* of the latest record, or of the compressed one that it ends in */
	uint16_t previous_size; /* of an uncompressed record */
	uint64_t payload;	/* unread bytes that follow the latest record and belong to it */
	/* All compressed records are pieces of one zstd stream. */
	void *decoder;
	const uint8_t *packed; /* in the input's window */
	size_t packed_size;
	size_t decoder_wants;
	bool decoder_has_more;
	bool is_cut; /* inside the latest compressed record */
	uint64_t expansion;
	struct uwc_window unpacked;
};

/*
 * Returns 1 with a record that lasts until the next call, 0 at the end, UWC_WOULD_WAIT, or an
 * error that is described in its problem and ends the stream.
 */
int uwc_stream_next(struct uwc_stream *stream, bool may_wait, struct uwc_record *record);
/* Copies the `payload` bytes, or skips them if `copy` is NULL. The record does not outlast this. */
int uwc_stream_take_payload(struct uwc_stream *stream, void *copy);
/* Reports damage at the latest record. */
int uwc_stream_damage(const struct uwc_stream *stream, const char *what);
/* A second reader of a seekable stream, from its start. */
struct uwc_stream uwc_stream_reopen(const struct uwc_stream *stream, struct uwc_problem *problem);
/* Leaves the descriptor open. */
void uwc_stream_clear(struct uwc_stream *stream);
