/* SPDX-License-Identifier: MIT */
/* Logarithms and powers of two. */
#include "skew/score.h"

#include "base/array.h"

#define TENTHS 10
#define CERTAIN_BITS 30

/* Each squaring of the mantissa doubles its logarithm, and so shifts out one more bit of it. */
int32_t uwc_fine_log(uint64_t count)
{
	int zeros = __builtin_clzll(count);
	uint64_t mantissa = count << zeros >> 32; /* from 1 to 2, with 31 bits after the point */
	int32_t logarithm = 63 - zeros;

	for (int32_t unit = 1; unit < UWC_FINE_PER_BIT; unit *= 2) {
		mantissa = mantissa * mantissa >> 31;

		unsigned bit = mantissa >> 32;

		logarithm = 2 * logarithm + (int32_t)bit;
		mantissa >>= bit;
	}
	return logarithm;
}

uwc_score uwc_score_of_count(uint64_t count)
{
	/* 2 ** (14 + (n + 0.5) / 10), where rounding goes over to the next tenth */
	static const int16_t steps[TENTHS] = { 16962, 18179, 19484, 20882, 22381,
					       23988, 25709, 27554, 29532, 31652 };

	if (!count)
		return UWC_IMPOSSIBLE;

	int zeros = __builtin_clzll(count);
	int16_t mantissa = (int16_t)(count << zeros >> 49);
	uwc_score score = TENTHS * (63 - zeros);

	for (size_t i = 0; i < TENTHS; i++)
		score += mantissa >= steps[i];
	return score;
}

uwc_score uwc_score_of_probability(uint64_t probability)
{
	return probability ? uwc_score_of_count(probability) - TENTHS * CERTAIN_BITS
			   : UWC_IMPOSSIBLE;
}

uint32_t uwc_probability_of(uwc_score score)
{
	/* 2 ** (30 - n / 10) */
	static const uint32_t powers[TENTHS] = { 1073741824, 1001836546, 934746550, 872149370,
						 813744135,  759250125,	 708405415, 660965624,
						 616702733,  575403996 };
	int32_t tenths = UWC_MAX(-score, 0);

	return tenths / TENTHS > CERTAIN_BITS ? 0 : powers[tenths % TENTHS] >> tenths / TENTHS;
}

uwc_score uwc_score_either(uwc_score one, uwc_score other)
{
	uwc_score high = UWC_MAX(one, other);

	return high + uwc_score_of_probability((uint64_t)UWC_CERTAIN +
					       uwc_probability_of(UWC_MIN(one, other) - high));
}
