/* SPDX-License-Identifier: MIT */
/* The inside of a reader. */
#pragma once

#include "input/perfdata/batch.h"
#include "input/perfdata/order.h"

/* The records between two samples, which are held in memory for a writer. */
#define UWC_MAX_KEPT_BYTES ((size_t)1 << 30)

struct unwcore_reader {
	uint32_t flags; /* enum unwcore_reader_flags */
	uint32_t skew;
	struct uwc_recording recording;
	struct uwc_order order;
	struct uwc_tasks tasks;
	uwc_buffer kept; /* the records since the latest sample */
	bool ended;
	uint64_t batch_count;
	uint64_t samples;
	uint64_t lost_records;
	uint64_t lost_samples;
	uint64_t filtered_samples;
	uint64_t unknown_records;
};
