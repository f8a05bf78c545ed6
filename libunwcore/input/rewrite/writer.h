/* SPDX-License-Identifier: MIT */
/* The inside of a writer. */
#pragma once

#include <stdatomic.h>

#include "input/perfdata/reader.h"
#include "input/rewrite/output.h"
#include "unwind/chain_details.h"

#define UWC_MARKED_THREAD_BITS 10

/* The frames that a caller gave for a sample. */
struct uwc_given_chain {
	const struct unwcore_frame *frames;
	size_t count;
	size_t stride;
	struct uwc_chain_details details; /* stored if the output keeps methods */
};

/* A chain as perf stores it. */
struct uwc_stored_chain {
	size_t count;
	size_t frame_count; /* of the given ones, that it has */
	bool is_cut;
	unsigned markers; /* a bit for each enum uwc_marker that it has */
	uint8_t entries[UWC_MAX_RECORD_SIZE];
};

/* The markers that a thread is known to have mappings for. */
struct uwc_marked_thread {
	uint64_t key;
	unsigned markers;
};

/* A sample's record, which waits until all the samples that it stands for have been seen. */
struct uwc_pending_record {
	const struct uwc_perf_event *event;
	size_t size; /* 0 if there is none */
	uint8_t bytes[UWC_MAX_RECORD_SIZE];
};

struct unwcore_writer {
	const unwcore_reader *reader;
	struct uwc_perf_output output;
	bool finished;
	uint64_t round_offset;
	uint64_t batch_serial;
	size_t kept_done; /* of that batch */
	atomic_size_t samples_added;

	/* simpleperf adds ids as CPUs come online, which perf has no record for. */
	bool replaces_ids;

	bool keeps_data_mappings;
	bool has_dropped_data_mapping;
	size_t judged_event_count; /* how many events that has been decided for */

	struct uwc_map omitted_counts;
	struct uwc_marked_thread marked[1 << UWC_MARKED_THREAD_BITS]; /* a cache, by hash */
	struct uwc_stored_chain chain;
	struct uwc_le_writer details; /* of that chain, padded; empty unless methods are kept */
	struct uwc_pending_record pending;
};

/*
 * Records wait in memory for the next sample, which in a live recording may be long in coming.
 * After this call the reader writes them itself, whenever the writer has had all samples so far. So
 * each sample must be added once, and the writer must last until the reader has ended.
 */
void uwc_writer_share_with_reader(unwcore_writer *writer, unwcore_reader *reader);

/* side_records.c: the records between samples. */

/* Decides by a new batch's events and samples whether data mappings are worth keeping. */
void uwc_judge_data_mappings(unwcore_writer *writer, const unwcore_batch *batch);
void uwc_write_side_records(unwcore_writer *writer, const struct uwc_perf_event *first_event,
			    const uint8_t *records, size_t size);

/* stored_chain.c */

/* Fills `writer->chain` and `writer->details`, with at most `capacity` words between them. */
void uwc_store_chain(unwcore_writer *writer, const struct uwc_batch_sample *raw,
		     const struct uwc_sample_parts *parts, struct uwc_given_chain given,
		     size_t capacity);
/* Writes the mappings that the markers in `writer->chain` need, unless the thread has them. */
void uwc_write_marker_mappings(unwcore_writer *writer, const struct uwc_batch_sample *raw);

/* write_sample.c */

/* Fills `writer->pending`. Returns 0 or an enum unwcore_error. */
int uwc_rewrite_sample(unwcore_writer *writer, const struct uwc_batch_sample *raw,
		       struct uwc_given_chain given);

/*
 * counts.c. With leader sampling, a period is the rise of a count since the record before. So that
 * the periods of samples that are left out do not pass to later ones, the counts go without them.
 */

/* False if out of memory. */
bool uwc_omit_count(struct uwc_map *omitted, const struct uwc_metadata *metadata,
		    const struct uwc_batch_sample *raw);
void uwc_lower_counts(struct uwc_map *omitted, struct uwc_pending_record *record);

/* The id that the output has for a sample's event. */
static inline uint64_t uwc_written_id(const unwcore_writer *writer,
				      const struct uwc_batch_sample *raw)
{
	const struct uwc_perf_event *event = raw->event;

	return writer->replaces_ids && event->id_count
		       ? uwc_load64(event->ids, event->big_endian)
		       : uwc_sample_word(event, raw->bytes, event->id_at, 0);
}

static inline bool uwc_perf_event_has_counts(const struct uwc_perf_event *event)
{
	return event->fields & UWC_FIELD_READ && event->read_format & UWC_READ_ID;
}
