/* SPDX-License-Identifier: MIT */
/* The integer arithmetic of scores and laws, against the C library's. */
#include <math.h>

#include "skew/law.h"
#include "tests/support/check.h"

static void scores_are_tenths_of_a_bit(void)
{
	CHECK_EQ(uwc_score_of_count(1), 0);
	CHECK_EQ(uwc_score_of_count(2), 10);
	CHECK_EQ(uwc_score_of_count(10), 33);
	CHECK_EQ(uwc_score_of_count(0), UWC_IMPOSSIBLE);
	CHECK_EQ(uwc_score_of_probability(UWC_CERTAIN / 4), -20);
	CHECK_EQ(uwc_probability_of(-20), UWC_CERTAIN / 4);
	CHECK_EQ(uwc_probability_of(7), UWC_CERTAIN);
	CHECK_EQ(uwc_probability_of(UWC_IMPOSSIBLE), 0);
	CHECK_EQ(uwc_score_either(35, 35), 45);
	CHECK_EQ(uwc_score_either(UWC_IMPOSSIBLE, -12), -12);
	CHECK_EQ(uwc_both(UWC_CERTAIN / 2, UWC_CERTAIN / 8), UWC_CERTAIN / 16);
}

static void any_count_has_its_logarithm(void)
{
	uint64_t seed = 1;

	for (int i = 0; i < 10000; i++) {
		uint64_t count = check_random(&seed) >> i % 64 | 1;

		CHECK(fabs(uwc_score_of_count(count) - 10 * log2((double)count)) < 0.53);
		CHECK(fabs(uwc_fine_log(count) - UWC_FINE_PER_BIT * log2((double)count)) < 1.01);
	}
}

static void a_score_survives_being_a_probability(void)
{
	for (uwc_score score = -240; score <= 0; score++)
		CHECK_EQ(uwc_score_of_probability(uwc_probability_of(score)), score);
}

static void a_law_spreads_what_is_not_one_late(void)
{
	struct uwc_law law;

	uwc_law_init(&law, 50, 5);
	CHECK_EQ(law.reach, 5);
	CHECK_EQ(law.at[0], 0);
	CHECK_EQ(uwc_score_of_probability(law.at[1]), -10);
	for (unsigned n = 2; n <= 5; n++)
		CHECK_EQ(uwc_score_of_probability(law.at[n]), -30);
	CHECK_EQ(uwc_score_of_probability(uwc_law_from(&law, 4)), -20);
}

static void no_law_rules_out_a_longer_skid_or_exceeds_the_limit(void)
{
	struct uwc_law law;

	uwc_law_init(&law, UINT32_MAX, UINT32_MAX);
	CHECK_EQ(law.reach, UWC_MAX_SKID);
	CHECK(law.at[UWC_MAX_SKID] > 0);
	CHECK(uwc_law_from(&law, 0) <= UWC_CERTAIN);
}

static void the_rest_of_a_law_is_shifted_and_scaled(void)
{
	struct uwc_law law, rest;

	uwc_law_clear(&law);
	uwc_law_extend(&law, 1, 4, UWC_CERTAIN);
	uwc_law_clear(&rest);
	uwc_law_add_rest(&rest, &law, 3, UWC_CERTAIN / 2);
	uwc_law_add_rest(&rest, &law, 4, UWC_CERTAIN / 2);
	CHECK_EQ(rest.reach, 1);
	CHECK_EQ(rest.at[0], UWC_CERTAIN / 4);
	CHECK_EQ(rest.at[1], UWC_CERTAIN / 8);
}

int main(void)
{
	RUN(scores_are_tenths_of_a_bit);
	RUN(any_count_has_its_logarithm);
	RUN(a_score_survives_being_a_probability);
	RUN(a_law_spreads_what_is_not_one_late);
	RUN(no_law_rules_out_a_longer_skid_or_exceeds_the_limit);
	RUN(the_rest_of_a_law_is_shifted_and_scaled);
	return check_done();
}
