/* SPDX-License-Identifier: MIT */
/* Tells whether a set of samples has grown against another set by more than sampling noise. */
#pragma once

#include "replay/profile/call_tree.h"

enum side {
	BEFORE,
	AFTER,
	SIDES
};

/* A set of samples from both recordings. */
struct sample_set {
	uint64_t weight[SIDES];
	uint64_t samples[SIDES];
	/* The sums of these powers of the samples' weights, all in the units of BEFORE. */
	double squares;
	double cubes;
};

/* How a set has changed if a reference set is taken to be unchanged. */
struct set_change {
	double z;      /* in standard deviations of the noise; above 0 if the set has grown */
	double excess; /* what it has gained, in the units of BEFORE */
	/* Its weight after, divided by that before, and the ends of a 95% interval. May be NAN. */
	double ratio, least_ratio, most_ratio;
};

/*
 * In the functions below, `unit` turns a weight of AFTER into the units of BEFORE. It is the ratio
 * of their typical periods.
 */

/* Grows with how well a change of the set against the reference can be measured. */
double information(const struct sample_set *set, const struct sample_set *reference, double unit);
double z_score(const struct sample_set *set, const struct sample_set *reference, double unit);
struct set_change measure_change(const struct sample_set *set, const struct sample_set *reference,
				 double unit);
/* The same against a whole that includes the set. A set that is most of it changes little. */
struct set_change measure_part(const struct sample_set *set, const struct sample_set *whole,
			       double unit);
/* The chance that noise gives a z of at least this. */
double tail_probability(double z);
/* The least ratio that a test at this level finds four times in five. */
double detectable_ratio(const struct sample_set *set, const struct sample_set *reference,
			double unit, double level);
/* The set's weight after, divided by that before; 1 if a side has none. */
double growth(const struct sample_set *set);

static inline enum side other_side(enum side side)
{
	return side == BEFORE ? AFTER : BEFORE;
}

static inline uint64_t sample_count(const struct sample_set *set)
{
	return set->samples[BEFORE] + set->samples[AFTER];
}

static inline void add_set(struct sample_set *sum, const struct sample_set *set)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		sum->weight[side] = uwc_saturating_add(sum->weight[side], set->weight[side]);
		sum->samples[side] += set->samples[side];
	}
	sum->squares += set->squares;
	sum->cubes += set->cubes;
}

static inline struct sample_set without(struct sample_set set, const struct sample_set *part)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		set.weight[side] -= UWC_MIN(set.weight[side], part->weight[side]);
		set.samples[side] -= part->samples[side];
	}
	set.squares -= part->squares;
	set.cubes -= part->cubes;
	return set;
}
