/* SPDX-License-Identifier: MIT */
/* One batch of samples and their unwound chains. */
#pragma once

#include "cli/run.h"

/* Frames in one chain. A dump of the largest size holds at most half as many. */
#define MAX_CHAIN_FRAMES 32768

/* As in struct unwcore_sample. */
struct measured_skid {
	uint8_t one_late_percent;
	uint8_t max_skid;
};

struct job {
	struct job *next;
	unwcore_batch *batch; /* freed once unwound, unless the format keeps it */
	struct event_map events;
	uint64_t first_number;
	uint64_t bytes_read;
	uint64_t bytes_total;
	bool is_unwound;

	bool has_skids;
	struct measured_skid *skids; /* one for each sample */
	size_t skid_capacity;

	struct sample *samples;
	size_t count;
	size_t sample_capacity;
	struct unwcore_frame *frames;
	size_t frame_count;
	size_t frame_capacity;
};

/* One thread's worker, and room for the samples that it unwinds together. */
struct unwinder *unwinder_new(const struct run *run, unwcore_store *store);
void unwinder_free(struct unwinder *unwinder);

void job_unwind(struct job *job, const struct run *run, struct unwinder *unwinder);
/* Lets go of what the samples hold, and keeps the buffers for another batch. */
void job_reset(struct job *job, const struct run *run);
void job_free(struct job *job);
