/* SPDX-License-Identifier: MIT */
/* The distribution of the skid: how many instructions run before the interrupt. */
#pragma once

#include "skew/score.h"

#define UWC_MAX_SKID 64
/* Up to this skid, a thread has not got far from the sampled instruction. */
#define UWC_SHORT_SKID 16

/*
 * at[n] is the probability that the interrupt comes after exactly n more instructions. The sum is
 * less than certain where the distribution is that of only some paths, such as those that have
 * returned.
 */
struct uwc_skid_distribution {
	unsigned max; /* the last n that is set */
	uint32_t at[UWC_MAX_SKID + 1];
};

/* Spreads a probability evenly from `first` to `last`, which must be above skid->max. */
void uwc_skid_spread(struct uwc_skid_distribution *skid, unsigned first, unsigned last,
		     uint32_t probability);
/* So many percent are one instruction late, and the rest 2 to `max`. */
void uwc_skid_init(struct uwc_skid_distribution *skid, unsigned one_late_percent, unsigned max);
/* The probability of at least `steps` instructions. */
uint32_t uwc_skid_at_least(const struct uwc_skid_distribution *skid, unsigned steps);
/* Adds to `rest` what remains of `skid` for a path that has taken `steps` with this probability. */
void uwc_skid_add_remainder(struct uwc_skid_distribution *rest,
			    const struct uwc_skid_distribution *skid, unsigned steps,
			    uint32_t probability);

static inline void uwc_skid_clear(struct uwc_skid_distribution *skid)
{
	skid->max = skid->at[0] = 0;
}
