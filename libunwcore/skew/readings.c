/* SPDX-License-Identifier: MIT */
/* Collecting the readings of a sample, and ranking them. */
#include "skew/search.h"

/* Beyond the last frame in which any readings differ. */
#define CHECKED_LINKS 2
#define GAIN_BROKEN 0.0003F
/* Below this weight a reading is a coincidence. */
#define LEAST_EVIDENCE 0.0002

static bool same_joint(const struct uwc_arch *arch, const struct uwc_state *a,
		       const struct uwc_state *b)
{
	return a->regs.value[arch->sp] == b->regs.value[arch->sp] &&
	       a->regs.value[arch->pc] == b->regs.value[arch->pc] &&
	       a->regs.value[arch->fp] == b->regs.value[arch->fp];
}

/* NULL if the pc is in no mapping, or there is no room. */
static struct uwc_joint *joint_at(struct uwc_search *search, const struct uwc_state *state)
{
	const struct uwc_arch *arch = search->walk->arch;
	struct uwc_joint *joint = search->joints;

	for (; joint < search->joints + search->joint_count; joint++)
		if (same_joint(arch, &joint->state, state))
			return joint;
	if (search->joint_count == UWC_MAX_JOINTS ||
	    !uwc_walk_find(search->walk, state->regs.value[arch->pc], state->is_return,
			   &joint->spot))
		return NULL;
	joint->state = *state;
	joint->stepped = false;
	search->joint_count++;
	return joint;
}

static bool same_frames(const struct uwc_skew_reading *reading, const struct uwc_search *search)
{
	if (reading->count != search->depth)
		return false;
	for (size_t i = 1; i < search->depth; i++)
		if (reading->frames[i].ip != search->frames[i].ip)
			return false;
	return true;
}

/* A frame's size tells the CFA of its callee. */
static void fill_reading(const struct uwc_search *search, struct uwc_skew_reading *reading,
			 uint64_t cfa)
{
	reading->count = search->depth;
	for (size_t i = search->depth; i-- > 0;) {
		reading->frames[i] = search->frames[i];
		if (reading->frames[i].cfa)
			cfa = reading->frames[i].cfa;
		reading->frames[i].cfa = cfa;
		cfa = cfa && search->sizes[i] != UWC_UNKNOWN_DEPTH ? cfa - search->sizes[i] : 0;
	}
}

void uwc_reading_add(struct uwc_search *search, uint64_t cfa, const struct uwc_state *caller,
		     double weight, float gain)
{
	struct uwc_joint *joint = caller ? joint_at(search, caller) : NULL;
	struct uwc_skew_reading *lightest = search->readings;
	struct uwc_skew_reading *reading = search->readings;
	uint16_t method = caller ? caller->method : UNWCORE_METHOD_CFI;
	double evidence;

	if (caller && !joint)
		return;
	weight *= gain;
	evidence = search->is_in_call ? weight / UWC_GAIN_CERTAIN : weight;
	for (; reading < search->readings + search->reading_count; reading++) {
		if (reading->joint == joint && same_frames(reading, search)) {
			reading->weight += weight;
			reading->evidence += evidence;
			reading->steps = UWC_MIN(reading->steps, search->steps);
			reading->method = UWC_MIN(reading->method, method);
			return;
		}
		if (reading->weight < lightest->weight)
			lightest = reading;
	}
	if (search->reading_count < UWC_MAX_READINGS)
		search->reading_count++;
	else if (lightest->weight < weight)
		reading = lightest;
	else
		return;
	reading->weight = weight;
	reading->evidence = evidence;
	reading->steps = search->steps;
	reading->joint = joint;
	reading->gain = gain;
	reading->method = method;
	fill_reading(search, reading, cfa);
}

static void step(struct uwc_search *search, struct uwc_joint *joint)
{
	const struct uwc_walk *walk = search->walk;
	const struct uwc_rule *rule = joint->spot.rule;
	struct uwc_state caller;
	enum uwc_step outcome;

	joint->stepped = true;
	joint->cfa = 0;
	joint->caller = NULL;
	joint->gain = 1;
	if (!rule)
		return;
	outcome = uwc_rule_apply(rule, walk->arch, &walk->stack, &joint->state.regs, &caller.regs,
				 &joint->cfa);
	if (outcome == UWC_STEP_ROOT || outcome == UWC_STEP_BEYOND ||
	    outcome == UWC_STEP_NO_REGISTER || search->joint_count == UWC_MAX_JOINTS)
		return;
	caller.is_return = !(rule->flags & UWC_RULE_SIGNAL);
	caller.method = joint->spot.method;
	joint->gain = GAIN_BROKEN;
	if (outcome != UWC_STEP_OK ||
	    caller.regs.value[walk->arch->sp] <= joint->state.regs.value[walk->arch->sp]) {
		/* A handler may run on a stack of its own. */
		if (!caller.is_return)
			joint->gain = 1;
		return;
	}
	joint->caller = joint_at(search, &caller);
	if (joint->caller)
		joint->gain = UWC_MAX(uwc_link_gain(search, &joint->caller->spot, &joint->spot),
				      GAIN_BROKEN);
}

static uint64_t add_function(uint64_t hash, uint64_t function, uint64_t addr)
{
	return uwc_mix(hash + (function ? function : addr)) >> 1;
}

/*
 * Up to the horizon, a reading gains by each frame beyond it, which another reading may lack. Past
 * that it can only lose. Returns its own weight with only the losses.
 */
static double score(struct uwc_search *search, struct uwc_skew_reading *reading, uint64_t horizon)
{
	double evidence = reading->evidence;
	unsigned links = 0;
	unsigned beyond = 0;

	reading->score = reading->weight;
	reading->functions = 0;
	for (size_t i = 1; i < reading->count; i++)
		reading->functions = add_function(reading->functions, reading->frames[i].function,
						  reading->frames[i].ip);
	for (struct uwc_joint *joint = reading->joint; joint && beyond < CHECKED_LINKS;
	     joint = joint->caller) {
		if (!joint->stepped)
			step(search, joint);
		reading->functions =
			add_function(reading->functions, joint->spot.function, joint->spot.addr);
		beyond += !joint->caller || uwc_joint_sp(search, joint->caller) > horizon;
		reading->score *= beyond ? UWC_MIN(joint->gain, 1) : joint->gain;
		if (links++ < CHECKED_LINKS)
			evidence *= UWC_MIN(joint->gain, 1);
	}
	return evidence;
}

/* The score of all readings that differ from this one only in their call sites. */
static double score_of_kin(const struct uwc_search *search, const struct uwc_skew_reading *reading)
{
	double sum = 0;

	for (size_t i = 0; i < search->reading_count; i++)
		if (search->readings[i].functions == reading->functions)
			sum += search->readings[i].score;
	return sum;
}

const struct uwc_skew_reading *uwc_readings_rank(struct uwc_search *search, double *evidence)
{
	struct uwc_skew_reading *end = search->readings + search->reading_count;
	double evidences[UWC_MAX_READINGS];
	const struct uwc_skew_reading *best = NULL;
	double best_kin = 0;
	uint64_t horizon = 0;
	double total = 0;

	*evidence = 0;
	for (const struct uwc_skew_reading *reading = search->readings; reading < end; reading++)
		if (reading->joint)
			horizon = UWC_MAX(horizon, uwc_joint_sp(search, reading->joint));
	for (size_t i = 0; i < search->reading_count; i++) {
		evidences[i] = score(search, &search->readings[i], horizon);
		total += search->readings[i].score;
	}
	if (!(total > 0))
		return NULL;
	for (struct uwc_skew_reading *reading = search->readings; reading < end; reading++)
		reading->score /= total;
	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];
		double kin = score_of_kin(search, reading);

		if (!best || kin > best_kin || (kin == best_kin && reading->score > best->score)) {
			best = reading;
			best_kin = kin;
			*evidence = evidences[i];
		}
	}
	return *evidence >= LEAST_EVIDENCE ? best : NULL;
}
