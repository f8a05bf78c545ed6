/* SPDX-License-Identifier: MIT */
/* The law of the skid: how many instructions run before the interrupt. */
#pragma once

#include "skew/score.h"

#define UWC_MAX_SKID 64

/*
 * at[n] is the probability that the interrupt comes after exactly n more instructions. The sum is
 * less than certain where the law is that of only some paths, such as those that have returned.
 */
struct uwc_law {
	unsigned reach; /* the last n that is set */
	uint32_t at[UWC_MAX_SKID + 1];
};

/* Spreads a probability evenly from `first` to `last`, which must be beyond the law's reach. */
void uwc_law_extend(struct uwc_law *law, unsigned first, unsigned last, uint32_t probability);
/* So many percent are one instruction late, and the rest 2 to `reach`. */
void uwc_law_init(struct uwc_law *law, unsigned one_late_percent, unsigned reach);
/* The probability of at least `steps` instructions. */
uint32_t uwc_law_from(const struct uwc_law *law, unsigned steps);
/* Adds to `rest` what remains of `law` for a path that has taken `steps` with this probability. */
void uwc_law_add_rest(struct uwc_law *rest, const struct uwc_law *law, unsigned steps,
		      uint32_t probability);

static inline void uwc_law_clear(struct uwc_law *law)
{
	law->reach = law->at[0] = 0;
}
