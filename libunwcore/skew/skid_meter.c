/* SPDX-License-Identifier: MIT */
/*
 * Measuring the skid of an event from its own samples. A sample is a probe if straight code leads
 * from it to an instruction that moves the frame's base, here the fourth:
 *
 *     mov   ...       <- sampled
 *     add   ...
 *     mov   ...
 *     pop   %rbx
 *
 * Unwound as one instruction late, it has a return address in the right place if the skid was below
 * four, and seldom otherwise. The distribution that best explains all such hits and misses is the
 * estimate.
 */
#include <stdlib.h>

#include "base/interrupt.h"
#include "base/sized.h"
#include "skew/repair.h"
#include "walk/worker.h"

#define MAX_DISTANCE 48
/*
 * Beyond the first samples, only one in THINNING is looked at. Fewer are needed to see that nearly
 * all are one instruction late than to see how far a long skid reaches.
 */
#define FIRST_SAMPLES 1024
#define FIRST_PROBES_IF_ONE_LATE 96
#define THINNING 32

/* Distributions in which every skid up to the longest is as likely as one instruction. */
#define EVEN 0

/*
 * The estimate starts as the first element of each array. No maximum is below 12, since one that is
 * too short costs right chains, and one that is too long only time.
 */
static const uint8_t percents[] = { 95, 100, 98, 90, 80, 65, 50, 30, EVEN };
static const uint8_t max_skids[] = { 12, 16, 24, 32, 40, 48 };

struct unwcore_skid_meter {
	uint64_t samples;
	uint64_t probes;
	/* For each distribution, in units of uwc_fine_log(). */
	int64_t log_likelihoods[UWC_COUNT(percents)][UWC_COUNT(max_skids)];
	size_t best_percent, best_max;
};

static unsigned percent_of(size_t percent, size_t max)
{
	return percents[percent] == EVEN ? 100 / max_skids[max] : percents[percent];
}

int unwcore_skid_meter_new(unwcore_skid_meter **meter)
{
	if (!meter)
		return UNWCORE_E_INVALID;
	*meter = calloc(1, sizeof(**meter));
	if (!*meter)
		return UNWCORE_E_NO_MEMORY;
	for (size_t p = 0; p < UWC_COUNT(percents); p++)
		for (size_t r = 0; r < UWC_COUNT(max_skids); r++)
			(*meter)->log_likelihoods[p][r] =
				((p > 0) * uwc_weights->unusual_one_late +
				 (uwc_score_of_count(max_skids[r]) -
				  uwc_score_of_count(max_skids[0])) *
					 uwc_weights->unusual_max_skid / 10) *
				UWC_FINE_PER_BIT / 10;
	return 0;
}

void unwcore_skid_meter_free(unwcore_skid_meter *meter)
{
	free(meter);
}

/* The number of the first instruction after the sampled one that moves the frame's base; or 0. */
static unsigned distance_to_move(struct uwc_skew_search *search)
{
	const struct uwc_arch *arch = search->walk.arch;
	const struct uwc_rule *rule = search->leaf.last.info.rule;
	struct uwc_pc pc = search->leaf.last.info.pc;
	struct uwc_frame_effect effect = search->instruction;

	if (!rule || rule->cfa.where != UWC_IS_REG || rule->cfa.base >= UWC_MAX_REGS ||
	    effect.overwrites & UWC_BIT(rule->cfa.base))
		return 0;
	for (unsigned distance = 2; distance <= MAX_DISTANCE; distance++) {
		if (effect.flags & (UWC_INSN_CONDITIONAL | UWC_INSN_INDIRECT | UWC_INSN_REPEATS) ||
		    effect.flow == UWC_FLOW_TRAP)
			break;
		pc.vaddr = effect.flow == UWC_FLOW_JUMP || effect.flow == UWC_FLOW_CALL
				   ? effect.target
				   : pc.vaddr + effect.length;
		if (!uwc_code_frame_effect(search->walk.code, &pc, &effect))
			break;
		if (rule->cfa.base == arch->sp ? effect.sp_base != arch->sp || effect.sp_offset
					       : effect.overwrites & UWC_BIT(rule->cfa.base))
			return distance;
	}
	return 0;
}

static void count_probe(unwcore_skid_meter *meter, unsigned distance, uwc_score sees_skid,
			bool is_hit)
{
	meter->probes++;
	for (size_t p = 0; p < UWC_COUNT(percents); p++) {
		for (size_t r = 0; r < UWC_COUNT(max_skids); r++) {
			uint64_t tail = (uint64_t)UWC_CERTAIN / 100 * (100 - percent_of(p, r));
			uint32_t too_late =
				tail * (max_skids[r] + 1 - UWC_MIN(distance, max_skids[r] + 1U)) /
				(max_skids[r] - 1);
			uint32_t miss =
				uwc_probability_of_both(too_late, uwc_probability_of(sees_skid)) +
				uwc_probability_of(uwc_weights->probe_fails);

			miss = UWC_MAX(UWC_MIN(miss, UWC_CERTAIN - 1), 1);
			meter->log_likelihoods[p][r] +=
				uwc_fine_log(is_hit ? UWC_CERTAIN - miss : miss) -
				uwc_fine_log(UWC_CERTAIN);
		}
	}
	for (size_t p = 0; p < UWC_COUNT(percents); p++) {
		for (size_t r = 0; r < UWC_COUNT(max_skids); r++) {
			if (meter->log_likelihoods[p][r] >
			    meter->log_likelihoods[meter->best_percent][meter->best_max]) {
				meter->best_percent = p;
				meter->best_max = r;
			}
		}
	}
}

static void probe(unwcore_skid_meter *meter, struct uwc_walk *walk, const struct uwc_regs *sampled)
{
	struct uwc_skew_search *search = uwc_skew_search_begin(walk, sampled);
	unsigned distance = search ? distance_to_move(search) : 0;
	struct uwc_frame_state caller;
	struct uwc_address_info site;
	enum uwc_call_match match;
	uint64_t cfa;

	if (!distance || uwc_leave_leaf_after(search, &caller, &cfa) == UWC_STEP_BEYOND)
		return;
	match = cfa ? uwc_match_call(walk, caller.regs.value[walk->arch->pc], &search->leaf.last)
		    : UWC_MATCH_NONE;
	if (match == UWC_MATCH_UNCHECKED &&
	    uwc_walk_find(walk, caller.regs.value[walk->arch->pc], true, &site))
		match = uwc_match_tail_call(walk, &site, &search->leaf.last);
	/* A call to a function that may jump anywhere says nothing. */
	if (match != UWC_MATCH_TAIL_POINTER && match != UWC_MATCH_UNKNOWN)
		count_probe(meter, distance,
			    uwc_dump_shows_recursion(search, cfa)
				    ? uwc_weights->probe_sees_skid_in_recursion
				    : uwc_weights->probe_sees_skid,
			    match > UWC_MATCH_ELSEWHERE);
}

static bool is_settled(const unwcore_skid_meter *meter)
{
	return meter->samples > FIRST_SAMPLES || (meter->probes >= FIRST_PROBES_IF_ONE_LATE &&
						  percents[meter->best_percent] >= percents[0]);
}

/* Changes nothing unless it succeeds. */
static int add_probe(unwcore_skid_meter *meter, struct uwc_walk *walk)
{
	unwcore_skid_meter changed = *meter;
	struct uwc_regs sampled;

	uwc_worker_refresh(walk->worker);
	if (uwc_walk_load(walk, &sampled))
		probe(&changed, walk, &sampled);
	if (walk->worker->account.out_of_memory)
		return UNWCORE_E_NO_MEMORY;
	*meter = changed;
	return 0;
}

int unwcore_skid_meter_add(unwcore_skid_meter *meter, unwcore_worker *worker,
			   const unwcore_space *space, const struct unwcore_sample *sample)
{
	struct unwcore_sample copy;
	struct uwc_operation operation;
	struct uwc_walk walk;
	int error = meter ? uwc_walk_init(&walk, worker, space, sample, &copy) : UNWCORE_E_INVALID;

	if (error || !walk.sample->skew || walk.sample->flags & UNWCORE_SAMPLE_KERNEL ||
	    !walk.arch || !walk.arch->has_precise_skew || walk.arch->has_partial_decoder)
		return error;
	meter->samples++;
	uwc_operation_begin(&operation, worker->job);
	if (uwc_must_stop())
		error = UNWCORE_E_NO_MEMORY;
	else if (!is_settled(meter) || meter->samples % THINNING == 0)
		error = add_probe(meter, &walk);
	if (error)
		meter->samples--;
	return uwc_operation_end(&operation, error);
}

int unwcore_skid_meter_get(const unwcore_skid_meter *meter, struct unwcore_skid *skid)
{
	if (!meter)
		return UNWCORE_E_INVALID;

	struct unwcore_skid found = {
		.size = sizeof(found),
		.one_late_percent = percent_of(meter->best_percent, meter->best_max),
		.max_skid = max_skids[meter->best_max],
		.samples = meter->samples,
		.probes = meter->probes,
	};

	return uwc_sized_out(skid, &found, sizeof(found));
}
