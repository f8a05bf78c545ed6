/* SPDX-License-Identifier: MIT */
/* Measures the skid of each precise event, as its samples are read. */
#pragma once

#include "cli/job.h"

/* For one recording. Zero it, and set `store`. */
struct meters {
	unwcore_store *store;
	unwcore_worker *worker;
	unwcore_skid_meter **by_event; /* by the reader's indexes; NULL until a sample needs it */
	size_t count;
	size_t capacity;
};

/* Adds the next sample, which has skew, and returns what its event's samples have shown so far. */
struct unwcore_skid meters_add(struct meters *meters, const struct unwcore_record *record,
			       const struct unwcore_sample *sample);
/*
 * Sets the job's `skids`, and the `skid` of its events. Each sample gets what the samples up to it
 * show, so neither the threads nor the size of a batch can change a result.
 */
void meters_measure(struct meters *meters, struct job *job);
void meters_free(struct meters *meters);
