/* SPDX-License-Identifier: MIT */
/* Choosing among the candidate chains of a skewed sample by the calls that other samples show. */
#pragma once

#include "history/stitch.h"

/* How often each call site was seen to call each function. A zeroed table counts nothing. */
struct uwc_call_counts {
	struct uwc_call_count *slots;
	uint32_t long_skids; /* a moving sum over recent chains */
};

/* False if out of memory. */
bool uwc_call_counts_start(struct uwc_call_counts *counts);
void uwc_call_counts_clear(struct uwc_call_counts *counts);
/* Counts the calls into the chain's first `end` frames. */
void uwc_call_counts_learn(struct uwc_call_counts *counts, const struct unwcore_chain *chain,
			   size_t end);
/*
 * Returns true, and writes the changed chain into `frames`, if a rival wins, or if skids are long
 * and a rival disputes a caller.
 */
bool uwc_choose_candidate(const struct uwc_call_counts *counts, const struct uwc_stitcher *stitcher,
			  const struct unwcore_chain *chain, struct uwc_frame_array *frames);
