/* SPDX-License-Identifier: MIT */
/*
 * If nothing has changed, the side that a sample is on says nothing about its stack. A set and its
 * reference then have the same fraction of their weight on each side, and the G-test of that 2x2
 * table measures how far they are from it. Samples of unequal weight count as fewer equal ones
 * (Kish's effective sample size), so one long wait is no more evidence than one sample.
 */
#include "cli/diff/statistics.h"

#include <math.h>

#define Z_OF_95_PERCENT 1.96
#define Z_OF_FOUR_IN_FIVE 0.84

/* One row of the table. */
struct proportion {
	double count;	 /* of effective samples */
	double fraction; /* of the weight that is on the side AFTER */
	double step;	 /* by how much one of the heavier samples moves that fraction */
};

static struct proportion proportion_of(const struct sample_set *set, double unit)
{
	double after = (double)set->weight[AFTER] * unit;
	double weight = (double)set->weight[BEFORE] + after;

	if (!sample_count(set) || weight <= 0)
		return (struct proportion){ 0 };

	/* The bounds hold exactly, and undo the rounding errors of without(). */
	double squares = fmin(fmax(set->squares, weight * weight / (double)sample_count(set)),
			      weight * weight);
	double heavy = fmin(fmax(set->cubes / squares, squares / weight), sqrt(squares));

	return (struct proportion){ weight * weight / squares, after / weight, heavy / weight };
}

/* The number of equal samples that would be as noisy as the set. */
static double effective_samples(const struct sample_set *set, double unit)
{
	return proportion_of(set, unit).count;
}

double information(const struct sample_set *set, const struct sample_set *reference, double unit)
{
	double a = effective_samples(set, unit), b = effective_samples(reference, unit);

	return a > 0 && b > 0 ? a * b / (a + b) : 0;
}

/* Kullback and Leibler's, of a coin with the chance `seen` from one with the chance `expected`. */
static double divergence(double seen, double expected)
{
	return (seen > 0 ? seen * log(seen / expected) : 0) +
	       (seen < 1 ? (1 - seen) * log((1 - seen) / (1 - expected)) : 0);
}

double z_score(const struct sample_set *set, const struct sample_set *reference, double unit)
{
	struct proportion a = proportion_of(set, unit), b = proportion_of(reference, unit);
	double difference = a.fraction - b.fraction;
	/* Yates's correction for continuity takes off half a sample. */
	double corrected = fabs(difference) - (a.step + b.step) / 2;

	if (a.count <= 0 || b.count <= 0 || corrected <= 0)
		return 0;

	double pooled = (a.count * a.fraction + b.count * b.fraction) / (a.count + b.count);
	double kept = corrected / fabs(difference);
	double g = 2 * (a.count * divergence(pooled + kept * (a.fraction - pooled), pooled) +
			b.count * divergence(pooled + kept * (b.fraction - pooled), pooled));

	return isfinite(g) && g > 0 ? copysign(sqrt(g), difference) : 0;
}

double growth(const struct sample_set *set)
{
	return set->weight[BEFORE] && set->weight[AFTER]
		       ? (double)set->weight[AFTER] / (double)set->weight[BEFORE]
		       : 1;
}

/* Of the logarithm of the ratio. It is infinite if a set is on one side only. */
static double standard_error(const struct sample_set *set, const struct sample_set *reference,
			     double unit)
{
	struct proportion a = proportion_of(set, unit), b = proportion_of(reference, unit);

	return sqrt(1 / (a.count * a.fraction * (1 - a.fraction)) +
		    1 / (b.count * b.fraction * (1 - b.fraction)));
}

/* `error` is as standard_error() gives it. */
static struct set_change change_against(const struct sample_set *set,
					const struct sample_set *reference, double z, double error)
{
	double before = (double)set->weight[BEFORE];
	double after = (double)set->weight[AFTER] / growth(reference);
	double ratio = before > 0 ? after / before : NAN;
	double margin = exp(Z_OF_95_PERCENT * error);

	if (!isfinite(margin))
		margin = NAN;
	return (struct set_change){ z, after - before, ratio, ratio / margin, ratio * margin };
}

struct set_change measure_change(const struct sample_set *set, const struct sample_set *reference,
				 double unit)
{
	return change_against(set, reference, z_score(set, reference, unit),
			      standard_error(set, reference, unit));
}

static double weight_of(const struct sample_set *set, double unit)
{
	return (double)set->weight[BEFORE] + (double)set->weight[AFTER] * unit;
}

struct set_change measure_part(const struct sample_set *set, const struct sample_set *whole,
			       double unit)
{
	struct sample_set others = without(*whole, set);
	/* The set's own noise moves the whole too, and so cancels in proportion to its share. */
	double uncancelled = weight_of(&others, unit) / weight_of(whole, unit);

	return change_against(set, whole, z_score(set, &others, unit),
			      uncancelled * standard_error(set, &others, unit));
}

double tail_probability(double z)
{
	return erfc(z / M_SQRT2) / 2;
}

double detectable_ratio(const struct sample_set *set, const struct sample_set *reference,
			double unit, double level)
{
	const double step = 0.01;
	double z = 0;

	while (tail_probability(z) > level)
		z += step;
	return exp((z + Z_OF_FOUR_IN_FIVE) * standard_error(set, reference, unit));
}
