/* SPDX-License-Identifier: MIT */
/* The integer arithmetic of scores and laws, against the C library's. */
#include <math.h>

#include "skew/skid_distribution.h"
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
	CHECK_EQ(uwc_probability_of_both(UWC_CERTAIN / 2, UWC_CERTAIN / 8), UWC_CERTAIN / 16);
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

static void a_distribution_spreads_what_is_not_one_late(void)
{
	struct uwc_skid_distribution skid;

	uwc_skid_init(&skid, 50, 5);
	CHECK_EQ(skid.max, 5);
	CHECK_EQ(skid.at[0], 0);
	CHECK_EQ(uwc_score_of_probability(skid.at[1]), -10);
	for (unsigned n = 2; n <= 5; n++)
		CHECK_EQ(uwc_score_of_probability(skid.at[n]), -30);
	CHECK_EQ(uwc_score_of_probability(uwc_skid_at_least(&skid, 4)), -20);
}

static void no_distribution_rules_out_a_longer_skid_or_exceeds_the_limit(void)
{
	struct uwc_skid_distribution skid;

	uwc_skid_init(&skid, UINT32_MAX, UINT32_MAX);
	CHECK_EQ(skid.max, UWC_MAX_SKID);
	CHECK(skid.at[UWC_MAX_SKID] > 0);
	CHECK(uwc_skid_at_least(&skid, 0) <= UWC_CERTAIN);
}

static void the_remainder_is_shifted_and_scaled(void)
{
	struct uwc_skid_distribution skid, rest;

	uwc_skid_clear(&skid);
	uwc_skid_spread(&skid, 1, 4, UWC_CERTAIN);
	uwc_skid_clear(&rest);
	uwc_skid_add_remainder(&rest, &skid, 3, UWC_CERTAIN / 2);
	uwc_skid_add_remainder(&rest, &skid, 4, UWC_CERTAIN / 2);
	CHECK_EQ(rest.max, 1);
	CHECK_EQ(rest.at[0], UWC_CERTAIN / 4);
	CHECK_EQ(rest.at[1], UWC_CERTAIN / 8);
}

int main(void)
{
	RUN(scores_are_tenths_of_a_bit);
	RUN(any_count_has_its_logarithm);
	RUN(a_score_survives_being_a_probability);
	RUN(a_distribution_spreads_what_is_not_one_late);
	RUN(no_distribution_rules_out_a_longer_skid_or_exceeds_the_limit);
	RUN(the_remainder_is_shifted_and_scaled);
	return check_done();
}
