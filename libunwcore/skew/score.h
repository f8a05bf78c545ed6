/* SPDX-License-Identifier: MIT */
/* Probabilities and likelihoods as integers, so that every build makes the same choices. */
#pragma once

#include <stdint.h>

/* A probability is a uint32_t, out of this. */
#define UWC_CERTAIN (UINT32_C(1) << 30)

/*
 * A score is the logarithm of a likelihood, in tenths of a bit: 0 stands for 1, 10 for 2, and -33
 * for a tenth. So adding scores multiplies likelihoods.
 */
typedef int32_t uwc_score;

#define UWC_IMPOSSIBLE (-100000)

/* For long sums, a finer logarithm of a count above 0. */
#define UWC_FINE_PER_BIT 512
int32_t uwc_fine_log(uint64_t count);

/* IMPOSSIBLE for 0. */
uwc_score uwc_score_of_count(uint64_t count);
uwc_score uwc_score_of_probability(uint64_t probability);
/* Scores above 0 count as 0. */
uint32_t uwc_probability_of(uwc_score score);
/* The score of the sum of two likelihoods. */
uwc_score uwc_score_either(uwc_score one, uwc_score other);

static inline uint32_t uwc_probability_of_both(uint32_t probability, uint32_t other)
{
	return (uint32_t)((uint64_t)probability * other / UWC_CERTAIN);
}
