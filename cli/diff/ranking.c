/* SPDX-License-Identifier: MIT */
/* Measures each function against the unchanged samples, and puts the findings in order. */
#include <math.h>
#include <stdlib.h>

#include "cli/diff/comparison.h"

/* A cause that was found early must still stand out this much from what is left in the end. */
#define LEAST_FINAL_Z 1.9

/* Of `set`, which is the test's `all` or its `rest`. */
static struct set_change change_of(const struct event_diff *comparison, const struct test *test,
				   const struct sample_set *set)
{
	struct sample_set reference =
		test->cause ? comparison->unchanged : without(comparison->unchanged, &test->rest);

	/* A function that is nearly all of the unchanged code is measured against all of it. */
	if (sample_count(&reference) <= sample_count(&comparison->unchanged) / 100)
		reference = comparison->unchanged;
	else if (!test->cause && sample_count(set) == sample_count(&test->rest))
		return measure_part(set, &comparison->unchanged, comparison->unit);
	return measure_change(set, &reference, comparison->unit);
}

bool is_confirmed(const struct event_diff *comparison, const struct test *cause)
{
	return z_score(&cause->rest, &comparison->unchanged, comparison->unit) * cause->cause >=
	       LEAST_FINAL_Z;
}

static enum verdict verdict_of_cause(const struct function *function, int cause)
{
	if (cause > 0)
		return function->frames[BEFORE] ? VERDICT_SLOWER : VERDICT_NEW;
	return function->frames[AFTER] ? VERDICT_FASTER : VERDICT_GONE;
}

/* Returns whether the function is a cause. If both its measures are, the larger is reported. */
static bool judge_causes(struct event_diff *comparison, struct finding *finding)
{
	for (enum measure measure = MEASURE_SELF; measure < MEASURES; measure++) {
		const struct test *test = &finding->function->tests[measure];

		if (!test->cause || !is_confirmed(comparison, test))
			continue;

		struct set_change change = change_of(comparison, test, &test->rest);

		if (test->cause > 0)
			comparison->slowdown +=
				change.excess / (double)comparison->whole.weight[BEFORE];
		if (fabs(change.excess) > fabs(finding->change.excess))
			*finding =
				(struct finding){ finding->function,
						  verdict_of_cause(finding->function, test->cause),
						  measure, change, change.excess };
	}
	return finding->verdict != VERDICT_NOISE;
}

/* The logarithm of the odds that the test's set has grown, up to a constant. */
static double evidence_of(const struct test *test, double z)
{
	return test->level > 0 ? z * fabs(z) / 2 + log(test->level) : -INFINITY;
}

static void judge_others(const struct event_diff *comparison, struct finding *finding)
{
	const struct function *function = finding->function;
	const struct test *self = &function->tests[MEASURE_SELF];
	const struct test *total = &function->tests[MEASURE_TOTAL];
	struct set_change change = change_of(comparison, total, &total->rest);

	finding->change = change_of(comparison, self, &self->all);
	finding->evidence = evidence_of(self, finding->change.z);
	if (function->inlined_into && !sample_count(&total->all)) {
		finding->verdict = VERDICT_INLINED;
	} else if (sample_count(&self->rest) < sample_count(&self->all) &&
		   is_beyond_noise(finding->change.z, self->level)) {
		finding->verdict =
			finding->change.z > 0 ? VERDICT_CALLED_MORE : VERDICT_CALLED_LESS;
		finding->evidence = finding->change.excess;
	} else if (!sample_count(&self->all) ||
		   (sample_count(&self->all) < sample_count(&total->rest) / 10 &&
		    evidence_of(total, change.z) > finding->evidence)) {
		finding->measure = MEASURE_TOTAL;
		finding->change = change;
		finding->evidence = evidence_of(total, change.z);
	}
}

static int place_of(const struct finding *finding)
{
	static const int places[] = {
		[VERDICT_SLOWER] = 0, [VERDICT_NEW] = 0,     [VERDICT_CALLED_MORE] = 1,
		[VERDICT_NOISE] = 3,  [VERDICT_INLINED] = 4, [VERDICT_CALLED_LESS] = 5,
		[VERDICT_FASTER] = 6, [VERDICT_GONE] = 6,
	};

	return places[finding->verdict] -
	       (finding->verdict == VERDICT_NOISE && finding->change.z > 0);
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	uint64_t a_self = a->function->tests[MEASURE_SELF].all.weight[AFTER];
	uint64_t b_self = b->function->tests[MEASURE_SELF].all.weight[AFTER];

	if (place_of(a) != place_of(b))
		return place_of(a) - place_of(b);
	if (a->evidence != b->evidence)
		return a->evidence < b->evidence ? 1 : -1;
	if (a_self != b_self)
		return a_self < b_self ? 1 : -1;
	return strcmp(a->function->name, b->function->name);
}

static void find_detectable(struct event_diff *comparison)
{
	const struct test *best = NULL;

	for (size_t i = 0; i < comparison->functions.count; i++) {
		const struct function *function = &comparison->functions.items[i];

		for (enum measure measure = MEASURE_SELF; measure < MEASURES; measure++) {
			const struct test *test = &function->tests[measure];

			if (test->level > (best ? best->level : 0) && test->all.samples[BEFORE] &&
			    test->all.samples[AFTER])
				best = test;
		}
	}
	if (!best)
		return;

	struct sample_set others = without(comparison->whole, &best->all);
	double ratio = detectable_ratio(&best->all, &others, comparison->unit,
					level_towards(1, best->level));

	if (isfinite(ratio)) {
		comparison->detectable_ratio = ratio;
		comparison->detectable_share =
			(double)best->all.weight[BEFORE] / (double)comparison->whole.weight[BEFORE];
	}
}

void rank_findings(struct event_diff *comparison)
{
	for (size_t i = 0; i < comparison->functions.count; i++) {
		struct finding finding = { .function = &comparison->functions.items[i] };

		if (i == THREAD_FUNCTION &&
		    !sample_count(&finding.function->tests[MEASURE_SELF].all))
			continue;
		if (!judge_causes(comparison, &finding))
			judge_others(comparison, &finding);
		must_allocate(UWC_ARRAY_ADD(NULL, comparison->findings, finding));
	}
	qsort(comparison->findings.items, comparison->findings.count, sizeof(struct finding),
	      compare_findings);
	find_detectable(comparison);
}
