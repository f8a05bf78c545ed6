/* SPDX-License-Identifier: MIT */
/*
 * When one function gets slower, the totals of its callers rise and the shares of all others fall.
 * So causes are found one at a time: the samples of the likeliest are set aside, and the tests are
 * made again on the rest, until none is significant. What is left then counts as unchanged.
 *
 * A cause is a function's self weight, or its total if it calls more of what has not changed:
 *
 *     main - load - memcpy     10 -> 20     The total of load fits better than the self weight of
 *          \ save - memcpy     10 -> 10     memcpy, which also has the samples under save.
 */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "cli/diff/comparison.h"

/* No test with fewer samples is significant, nor any with a lower z. */
#define LEAST_SAMPLES 4
#define LEAST_Z 1.9
/* A set within this much of a total's z squared, and within this fraction, fits about as well. */
#define FIT_MARGIN 6
#define FIT_FRACTION 0.95
/* After so many steps the causes are small ones, and all that are significant are taken at once. */
#define CAREFUL_STEPS 64
/* Runs of the same work differ by about this fraction. */
#define RUN_VARIATION 0.04
/* The least fraction of the samples that can stand for the unchanged code by itself. */
#define LEAST_REFERENCE 0.1

struct cause_candidate {
	uint32_t function;
	enum measure measure;
	double z;
};

struct cause_search {
	struct event_diff *comparison;
	UWC_ARRAY(struct cause_candidate) candidates;
	/* These two are made when the first cause is found. */
	uint32_t *first_call;	     /* of each function */
	uint32_t *next_call;	     /* of the same function, for each call */
	UWC_ARRAY(uint32_t) members; /* the stacks of one candidate that are not set aside */
};

static struct test *test_of(const struct cause_search *search,
			    const struct cause_candidate *candidate)
{
	return &search->comparison->functions.items[candidate->function].tests[candidate->measure];
}

/* How far the set's weight has changed, either way. One more sample a side keeps it finite. */
static double size_of_change(const struct event_diff *comparison, const struct sample_set *set)
{
	double sample = (double)comparison->whole.weight[BEFORE] /
			(double)comparison->whole.samples[BEFORE];

	return fabs(log(((double)set->weight[AFTER] + sample) /
			((double)set->weight[BEFORE] + sample)));
}

/*
 * If start-up falls from 3% to 1%, then main has more than tripled against it. So a set with nearly
 * all the samples can be a cause only if its own weight has changed more than that of the others.
 */
static bool is_only_the_rest_changed(const struct event_diff *comparison,
				     const struct sample_set *set, const struct sample_set *others)
{
	return (double)sample_count(others) <
		       LEAST_REFERENCE * (double)sample_count(&comparison->unchanged) &&
	       size_of_change(comparison, set) < size_of_change(comparison, others);
}

/* Sets its z. Returns false if it is far from significant, or cannot be a cause. */
static bool measure_candidate(const struct cause_search *search, struct cause_candidate *candidate)
{
	const struct test *test = test_of(search, candidate);

	if (test->cause || test->level <= 0 || sample_count(&test->rest) < LEAST_SAMPLES)
		return false;

	struct sample_set others = without(search->comparison->unchanged, &test->rest);

	candidate->z = z_score(&test->rest, &others, search->comparison->unit);
	return fabs(candidate->z) >= LEAST_Z &&
	       !is_only_the_rest_changed(search->comparison, &test->rest, &others);
}

static void list_candidates(struct cause_search *search)
{
	search->candidates.count = 0;
	for (uint32_t i = 0; i < search->comparison->functions.count; i++) {
		for (enum measure measure = MEASURE_SELF; measure < MEASURES; measure++) {
			struct cause_candidate candidate = { i, .measure = measure };

			if (measure_candidate(search, &candidate))
				must_allocate(UWC_ARRAY_ADD(NULL, search->candidates, candidate));
		}
	}
}

static bool passes(const struct cause_search *search, const struct cause_candidate *candidate)
{
	return is_beyond_noise(candidate->z, test_of(search, candidate)->level);
}

/*
 * The logarithm of how likely it is that this alone has changed. Shares cannot tell "f is slower"
 * from "all else is faster". But if the runs differ in length, they have probably done the same
 * work, and then what is unchanged weighs about the same in both.
 */
static double plausibility(const struct cause_search *search,
			   const struct cause_candidate *candidate)
{
	const struct event_diff *comparison = search->comparison;
	struct sample_set others =
		without(comparison->unchanged, &test_of(search, candidate)->rest);
	double score = candidate->z * candidate->z / 2 +
		       log(level_towards(candidate->z, test_of(search, candidate)->level));

	/* Of a function that is new, "all else is gone" is the worse description. */
	if (!others.samples[BEFORE] || !others.samples[AFTER])
		return -DBL_MAX;
	if (fabs(log(growth(&comparison->whole))) < RUN_VARIATION / 2)
		return score;
	/* The density of Student's t with two degrees of freedom. */
	return score - 1.5 * log1p(pow(log(growth(&others)) / RUN_VARIATION, 2));
}

static bool is_narrower(const struct cause_search *search, const struct cause_candidate *a,
			const struct cause_candidate *b)
{
	const struct function *functions = search->comparison->functions.items;
	uint64_t a_samples = sample_count(&test_of(search, a)->rest);
	uint64_t b_samples = sample_count(&test_of(search, b)->rest);

	if (a_samples != b_samples)
		return a_samples < b_samples;
	if (a->measure != b->measure)
		return a->measure == MEASURE_SELF;
	return functions[a->function].depth > functions[b->function].depth;
}

/* A caller's total can beat its slow callee by chance, so the narrowest good fit is the cause. */
static const struct cause_candidate *narrow_down(const struct cause_search *search,
						 const struct cause_candidate *total)
{
	double fit = total->z * total->z;
	double least_fit = fmin(fit - FIT_MARGIN, fit * FIT_FRACTION);
	uint64_t least_samples = sample_count(&test_of(search, total)->rest) / 3;
	const struct cause_candidate *best = total;

	for (size_t i = 0; i < search->candidates.count; i++) {
		const struct cause_candidate *candidate = &search->candidates.items[i];

		if (candidate->z * total->z > 0 && candidate->z * candidate->z >= least_fit &&
		    is_narrower(search, candidate, best) &&
		    (sample_count(&test_of(search, candidate)->rest) >= least_samples ||
		     passes(search, candidate)))
			best = candidate;
	}
	return best;
}

/* NULL if no candidate is significant. If one is, another may still explain it better. */
static const struct cause_candidate *choose_cause(const struct cause_search *search)
{
	const struct cause_candidate *best = NULL;
	double best_score = -INFINITY;
	bool has_changed = false;

	for (size_t i = 0; i < search->candidates.count; i++) {
		const struct cause_candidate *candidate = &search->candidates.items[i];
		double score = plausibility(search, candidate);

		has_changed |= passes(search, candidate);
		if (score > best_score) {
			best = candidate;
			best_score = score;
		}
	}
	if (!has_changed || !best)
		return NULL;
	return best->measure == MEASURE_TOTAL ? narrow_down(search, best) : best;
}

static void index_calls(struct cause_search *search)
{
	const struct event_diff *comparison = search->comparison;
	uint32_t *first = allocate(comparison->functions.count, sizeof(uint32_t));

	search->first_call = first;
	search->next_call = allocate(comparison->calls.count, sizeof(uint32_t));
	for (size_t i = 0; i < comparison->functions.count; i++)
		first[i] = NO_CALL;
	for (uint32_t i = (uint32_t)comparison->calls.count; i--;) {
		search->next_call[i] = first[comparison->calls.items[i].function];
		first[comparison->calls.items[i].function] = i;
	}
}

static void list_members(struct cause_search *search, const struct cause_candidate *candidate)
{
	const struct tree_call *calls = search->comparison->calls.items;

	if (!search->first_call)
		index_calls(search);
	search->members.count = 0;
	for (uint32_t i = search->first_call[candidate->function]; i != NO_CALL;
	     i = search->next_call[i]) {
		uint32_t end = candidate->measure == MEASURE_SELF ? i + 1
			       : calls[i].is_outermost		  ? calls[i].end
								  : i;

		for (uint32_t stack = calls[i].first_stack; stack < calls[end].first_stack; stack++)
			if (!search->comparison->stacks.items[stack].cause)
				must_allocate(UWC_ARRAY_ADD(NULL, search->members, stack));
	}
}

/* The remaining self weight, wherever they are called from, of the members' leaf functions. */
static struct sample_set samples_of_leaves(const struct cause_search *search)
{
	const struct event_diff *comparison = search->comparison;
	bool *is_added = allocate(comparison->functions.count, sizeof(bool));
	struct sample_set leaves = { 0 };

	for (size_t i = 0; i < search->members.count; i++) {
		const struct stack *stack = &comparison->stacks.items[search->members.items[i]];
		uint32_t leaf = comparison->calls.items[stack->call].function;

		if (!is_added[leaf])
			add_set(&leaves,
				&comparison->functions.items[leaf].tests[MEASURE_SELF].rest);
		is_added[leaf] = true;
	}
	free(is_added);
	return leaves;
}

/*
 * Whether the same code takes the same time, and only its caller is another. A tail call on one
 * side does that. The members must be those of the candidate, which is a total.
 */
static bool has_only_moved(const struct cause_search *search, const struct cause_candidate *total)
{
	const struct event_diff *comparison = search->comparison;
	const struct sample_set *inside = &test_of(search, total)->rest;
	struct sample_set leaves = samples_of_leaves(search);
	struct sample_set outside = without(leaves, inside);
	struct sample_set unrelated = without(comparison->unchanged, &leaves);
	struct set_change made_up = measure_change(&outside, &unrelated, comparison->unit);
	struct set_change own = measure_change(inside, &unrelated, comparison->unit);

	/* With no unrelated code to go by, it has moved if it has hardly left any outside. */
	if (sample_count(&unrelated) < sample_count(&leaves) / 20) {
		double before = (double)outside.weight[BEFORE],
		       after = (double)outside.weight[AFTER];

		return total->z > 0 ? after < before / 10 : before < after / 10;
	}
	return made_up.z * total->z < 0 && fabs(made_up.z) > LEAST_Z &&
	       fabs(made_up.excess) > fabs(own.excess) / 2;
}

static void remove_from(struct test *test, const struct sample_set *set)
{
	if (!test->cause)
		test->rest = without(test->rest, set);
}

/* The members must be those of the candidate. */
static void set_aside(struct cause_search *search, const struct cause_candidate *cause)
{
	struct event_diff *comparison = search->comparison;
	const struct tree_call *calls = comparison->calls.items;
	struct function *functions = comparison->functions.items;

	test_of(search, cause)->cause = cause->z > 0 ? 1 : -1;
	for (size_t i = 0; i < search->members.count; i++) {
		struct stack *stack = &comparison->stacks.items[search->members.items[i]];

		stack->cause = test_of(search, cause);
		comparison->unchanged = without(comparison->unchanged, &stack->set);
		remove_from(&functions[calls[stack->call].function].tests[MEASURE_SELF],
			    &stack->set);
		for (uint32_t call = stack->call; call != NO_CALL; call = calls[call].parent)
			if (calls[call].is_outermost)
				remove_from(&functions[calls[call].function].tests[MEASURE_TOTAL],
					    &stack->set);
	}
}

static void measure_again(struct cause_search *search)
{
	size_t kept = 0;

	for (size_t i = 0; i < search->candidates.count; i++)
		if (measure_candidate(search, &search->candidates.items[i]))
			search->candidates.items[kept++] = search->candidates.items[i];
	search->candidates.count = kept;
}

/* Returns false if no candidate is significant. */
static bool take_careful_step(struct cause_search *search)
{
	const struct cause_candidate *cause = choose_cause(search);

	if (!cause)
		return false;
	list_members(search, cause);
	if (cause->measure == MEASURE_TOTAL && has_only_moved(search, cause))
		test_of(search, cause)->level = 0;
	else
		set_aside(search, cause);
	return true;
}

static void take_all_significant(struct cause_search *search)
{
	list_candidates(search);
	for (size_t i = 0; i < search->candidates.count; i++) {
		const struct cause_candidate *candidate = &search->candidates.items[i];

		if (candidate->measure == MEASURE_SELF && passes(search, candidate)) {
			list_members(search, candidate);
			set_aside(search, candidate);
		}
	}
}

void find_causes(struct event_diff *comparison)
{
	struct cause_search search = { .comparison = comparison };
	unsigned steps = 0, listed_at;

	comparison->unchanged = comparison->whole;
	for (size_t i = 0; i < comparison->functions.count; i++) {
		struct test *tests = comparison->functions.items[i].tests;

		for (enum measure measure = MEASURE_SELF; measure < MEASURES; measure++)
			tests[measure].rest = tests[measure].all;
	}
	/* Few tests are nearly significant, so all are made again only when those run out. */
	do {
		list_candidates(&search);
		for (listed_at = steps; steps < CAREFUL_STEPS && take_careful_step(&search);
		     steps++)
			measure_again(&search);
	} while (steps > listed_at && steps < CAREFUL_STEPS);
	if (steps == CAREFUL_STEPS)
		take_all_significant(&search);
	free(search.candidates.items);
	free(search.first_call);
	free(search.next_call);
	free(search.members.items);
}
