/* SPDX-License-Identifier: MIT */
/* Sorts the dumps that did not hold their stacks by whether a larger size would. */
#pragma once

#include "cli/advice/tally.h"
#include "cli/perf_limits.h"
#include "replay/sample.h"

enum short_dump {
	SHORT_DUMP_FITS,	 /* a larger size would hold the stack */
	SHORT_DUMP_UNMEASURED,	 /* the stack's size is not known */
	SHORT_DUMP_TOO_DEEP,	 /* the stack is larger than any dump */
	SHORT_DUMP_FAR_FROM_TOP, /* so it seems from the end of its mapping */
	SHORT_DUMP_CUT,		 /* the kernel stopped at a page that was not in memory */
	SHORT_DUMP_BELOW_CUT,	 /* it is full, but other dumps were cut further up its stack */
	SHORT_DUMP_SHORTENED, /* by simpleperf, which keeps 1 KiB when its buffer is nearly full */
	SHORT_DUMP_OVERLOAD,  /* by `unwcore record`, which otherwise takes the largest */
	SHORT_DUMP_KINDS
};

struct short_dump_totals {
	struct tally truncated[SHORT_DUMP_KINDS];
	struct tally stitched[SHORT_DUMP_KINDS]; /* and not truncated */
	uint64_t largest_stack;			 /* of those that would fit */
};

/* Starts zeroed. */
struct short_dumps {
	struct short_dump_totals totals;  /* up to the last short_dumps_end_recording() */
	struct short_dump_totals current; /* of the threads that have ended since */
	struct thread_stack *threads;
};

/*
 * Takes every selected sample, with itself as a tally of one. `shares_mapping` says that its stack
 * is known to be one of many in a mapping, as a goroutine's is.
 */
void short_dumps_add(struct short_dumps *dumps, const struct uwc_replay_sample *sample,
		     struct tally one, bool shares_mapping);
/* `has_largest_dumps` says that the recorder takes less only when it cannot keep up. */
void short_dumps_end_recording(struct short_dumps *dumps, bool has_largest_dumps);

/* The size to ask for so that every stack that can fit does, or 0 if there is none. */
uint64_t short_dumps_enough(const struct short_dump_totals *totals);
/* How many stacks are larger than any dump. */
uint64_t short_dumps_too_deep(const struct short_dump_totals *totals);
