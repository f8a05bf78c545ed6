/* SPDX-License-Identifier: MIT */
/* Making and shifting laws of the skid. */
#include "skew/law.h"

#include "base/array.h"
#include "skew/weights.h"

static void widen(struct uwc_law *law, unsigned reach)
{
	while (law->reach < reach)
		law->at[++law->reach] = 0;
}

void uwc_law_extend(struct uwc_law *law, unsigned first, unsigned last, uint32_t probability)
{
	widen(law, last);
	for (unsigned n = first; n <= last; n++)
		law->at[n] = probability / (last - first + 1);
}

void uwc_law_init(struct uwc_law *law, unsigned one_late_percent, unsigned reach)
{
	uint32_t one_late = UWC_MIN(UWC_CERTAIN / 100 * UWC_MIN(one_late_percent, 100),
				    UWC_CERTAIN - uwc_probability_of(uwc_weights->least_tail));

	uwc_law_clear(law);
	uwc_law_extend(law, 1, 1, one_late);
	uwc_law_extend(law, 2, UWC_MIN(reach, UWC_MAX_SKID), UWC_CERTAIN - one_late);
}

uint32_t uwc_law_from(const struct uwc_law *law, unsigned steps)
{
	uint32_t sum = 0;

	for (unsigned n = steps; n <= law->reach; n++)
		sum += law->at[n];
	return sum;
}

void uwc_law_add_rest(struct uwc_law *rest, const struct uwc_law *law, unsigned steps,
		      uint32_t probability)
{
	widen(rest, law->reach - steps);
	for (unsigned n = steps; n <= law->reach; n++)
		rest->at[n - steps] += uwc_both(law->at[n], probability);
}
