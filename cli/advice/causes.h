/* SPDX-License-Identifier: MIT */
/* Groups the chains that are short, guessed or have a gap by their cause. */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "cli/advice/advice.h"

struct cause {
	const char *reason; /* the name of an end or of a method, or "gap" */
	char *advice;	    /* safe to print */
	struct tally tally;
};

/* Starts zeroed. */
struct causes {
	UWC_ARRAY(struct cause) all;  /* after causes_finish(), the commonest first */
	struct uwc_interner by_words; /* gives the index in `all`, until that is sorted */
	struct short_dumps dumps;
	uint64_t start_up_chains; /* that lack only the C library's start-up frames */
	size_t recording;	  /* how many have ended */
	UWC_ARRAY(struct flawed_chains *) groups;

	/* Of the current recording: */
	bool is_by_unwcore; /* set before its samples, for what is said before its end */
	bool is_core_dump;  /* likewise */
	struct uwc_map groups_by_key;
	UWC_ARRAY(struct module_facts) modules; /* by index */
	struct uwc_map runtime_by_pid;
	bool has_kernel_samples;
	/* Of the short and the complete chains that came without a dump: */
	uint64_t recorded_chains; /* that have a caller */
	uint64_t converted_chains;
	uint64_t lone_user_leaves;
};

/* The indexes of a chain's first guess and of its first frame after a gap, or else its length. */
struct chain_marks {
	size_t guess;
	size_t gap;
};

void causes_add(struct causes *causes, const struct uwc_replay_sample *sample,
		struct chain_marks marks);
/* The runtime that made the JIT code at this place of the current recording. */
enum runtime causes_runtime_of_jit(struct causes *causes, const struct uwc_frame_location *place);
/* Call it after each recording, while its store is open. */
void causes_end_recording(struct causes *causes, const unwcore_reader *reader,
			  const struct recorder *recorder);
void causes_finish(struct causes *causes, const struct options *options);
void causes_free(struct causes *causes);
