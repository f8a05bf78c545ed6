/* SPDX-License-Identifier: MIT */
/* The perf.data that a writer makes: its form, its buffered bytes, and its header. */
#pragma once

#include "input/perfdata/batch.h"
#include "input/rewrite/losses.h"

#define UWC_FLUSH_SIZE ((size_t)256 << 10)

/* The first failure sticks, so that callers may check once, at their end. */
struct uwc_perf_output {
	int fd;
	bool is_pipe;
	bool big_endian;
	bool marks_guesses;
	bool keeps_methods;
	bool keeps_dumps;
	bool is_live;
	bool is_about_branches; /* it keeps the feature that says so */
	bool lacks_ids;		/* an event had too many for a pipe */
	struct uwc_losses losses;
	int error; /* 0, or an enum unwcore_error */
	int cause; /* the errno of UNWCORE_E_IO */
	uint64_t offset;
	uwc_buffer buffer;
	/* Of a file. */
	uint64_t header[UWC_FILE_HEADER_SIZE / UWC_WORD];
	uwc_buffer feature_table; /* that follows the records of a live one */
	/* With dumps. */
	struct uwc_compressor *compressor;
	struct uwc_feature *compression; /* the feature that says so */
	size_t final_count;   /* the buffer's first bytes, which are not to be compressed */
	uint64_t saved_bytes; /* by which compression has lowered `offset` */
	/* The last of each that a pipe has been given, and their numbers. */
	const struct uwc_perf_event *last_event;
	const struct uwc_feature *last_feature;
	size_t event_count;
	size_t feature_count;
};

void uwc_write_bytes(struct uwc_perf_output *output, const void *bytes, size_t size);
/* Writes the low `size` bytes of a number. */
void uwc_write_number(struct uwc_perf_output *output, uint64_t number, size_t size);
void uwc_write_record_header(struct uwc_perf_output *output, uint32_t type, uint16_t misc,
			     size_t size);
/* Writes zeros up to a multiple of 8, after `size` bytes. */
void uwc_write_padding(struct uwc_perf_output *output, size_t size);
/* One of perf's own records. perf 6.1 does not pad them all, and perf 7.2 stops at those. */
void uwc_write_padded_record(struct uwc_perf_output *output, uint32_t type, uint16_t misc,
			     const uint8_t *body, size_t size);
void uwc_perf_output_flush(struct uwc_perf_output *output);
/* Writes at once, at any place of a file. */
void uwc_perf_output_put(struct uwc_perf_output *output, uint64_t offset, const void *bytes,
			 size_t size);

/* compress.c */

/* Returns 0 or an enum unwcore_error. Either way, the next function has to follow. */
int uwc_compression_start(struct uwc_perf_output *output);
void uwc_compression_free(struct uwc_perf_output *output);
/* If compression has been started, compresses the records that the buffer has gathered. */
void uwc_compress_records(struct uwc_perf_output *output);

/* write_header.c */

void uwc_write_attr(struct uwc_perf_output *output, const uint8_t *recorded, size_t size);
/* Call it before the next two, for a file. */
void uwc_judge_branch_feature(struct uwc_perf_output *output, const struct uwc_metadata *metadata);
/* Without its padding; 0 for a feature that is left out. */
size_t uwc_feature_size(const struct uwc_perf_output *output, const struct uwc_feature *feature);
void uwc_write_feature(struct uwc_perf_output *output, const struct uwc_feature *feature);
/* What comes before a pipe's first record. */
void uwc_pipe_start(struct uwc_perf_output *output);
/* Gives a pipe the events and features that it has not had yet. */
void uwc_write_pipe_metadata(struct uwc_perf_output *output, const struct uwc_metadata *metadata);
/* Names the events by records, for a source that names them in no way that perf reads. */
void uwc_write_event_names(struct uwc_perf_output *output, const struct uwc_metadata *metadata);

/* file_layout.c */

/* What comes before a file's first record. */
void uwc_file_start(struct uwc_perf_output *output, const struct uwc_metadata *metadata);
/* Flushes a live file, whose buffer must end with a whole record, and updates its header. */
void uwc_file_commit(struct uwc_perf_output *output);
/* Appends the features and events, and fills in the header. */
void uwc_file_finish(struct uwc_perf_output *output, const struct uwc_metadata *metadata);

/* A recording that has markers keeps them when it is rewritten again. */
static inline bool uwc_is_marked(const struct uwc_perf_output *output, const uint8_t *attr)
{
	return output->marks_guesses ||
	       uwc_load64(attr + UWC_ATTR_SIGNAL_DATA, output->big_endian) == UWC_MARKED_MAGIC;
}

/* LBR's stack of calls has become the chain, and perf would show it in place of that. */
static inline bool uwc_keeps_branches(uint64_t fields, uint64_t branch_format)
{
	return fields & UWC_FIELD_BRANCH_STACK && !(branch_format & UWC_BRANCH_CALL_STACK);
}

static inline void uwc_store_number(uint8_t *bytes, uint64_t number, size_t size, bool big_endian)
{
	uint64_t stored = big_endian ? htobe64(number << (64 - 8 * size)) : htole64(number);

	memcpy(bytes, &stored, size);
}
