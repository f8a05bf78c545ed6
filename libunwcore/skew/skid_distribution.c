/* SPDX-License-Identifier: MIT */
/* Making and shifting distributions of the skid. */
#include "skew/skid_distribution.h"

#include "base/array.h"
#include "skew/weights.h"

static void widen(struct uwc_skid_distribution *skid, unsigned max)
{
	while (skid->max < max)
		skid->at[++skid->max] = 0;
}

void uwc_skid_spread(struct uwc_skid_distribution *skid, unsigned first, unsigned last,
		     uint32_t probability)
{
	widen(skid, last);
	for (unsigned n = first; n <= last; n++)
		skid->at[n] = probability / (last - first + 1);
}

void uwc_skid_init(struct uwc_skid_distribution *skid, unsigned one_late_percent, unsigned max)
{
	uint32_t one_late = UWC_MIN(UWC_CERTAIN / 100 * UWC_MIN(one_late_percent, 100),
				    UWC_CERTAIN - uwc_probability_of(uwc_weights->least_long_skid));

	uwc_skid_clear(skid);
	uwc_skid_spread(skid, 1, 1, one_late);
	uwc_skid_spread(skid, 2, UWC_MIN(max, UWC_MAX_SKID), UWC_CERTAIN - one_late);
}

uint32_t uwc_skid_at_least(const struct uwc_skid_distribution *skid, unsigned steps)
{
	uint32_t sum = 0;

	for (unsigned n = steps; n <= skid->max; n++)
		sum += skid->at[n];
	return sum;
}

void uwc_skid_add_remainder(struct uwc_skid_distribution *rest,
			    const struct uwc_skid_distribution *skid, unsigned steps,
			    uint32_t probability)
{
	widen(rest, skid->max - steps);
	for (unsigned n = steps; n <= skid->max; n++)
		rest->at[n - steps] += uwc_probability_of_both(skid->at[n], probability);
}
