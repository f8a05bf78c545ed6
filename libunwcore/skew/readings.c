/* SPDX-License-Identifier: MIT */
/* Collecting the readings of a sample, ranking them, and writing the best with its rivals. */
#include <inttypes.h>
#include <stdio.h>

#include "skew/search.h"

enum {
	CHECKED_LINKS = 2, /* beyond the last frame in which any readings differ */
	LONG_SKID = 16,	   /* instructions */
	MAX_RIVALS = 24,
	MAX_RIVAL_FRAMES = 12,
};

#define GAIN_BROKEN 0.0003F
/* Below this weight a reading is a coincidence. */
#define LEAST_EVIDENCE 0.0002
/* Shares of the total score. */
#define REAL_DOUBT_AFTER 0.04
#define REAL_DOUBT_LATE 0.07
#define LEAST_RIVAL 0.0005
#define LEAST_OPEN_RIVAL 0.003
#define WEIGHT_SCALE 65535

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

static uint64_t sp_of(const struct uwc_search *search, const struct uwc_joint *joint)
{
	return joint->state.regs.value[search->walk->arch->sp];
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
		beyond += !joint->caller || sp_of(search, joint->caller) > horizon;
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
			horizon = UWC_MAX(horizon, sp_of(search, reading->joint));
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

/* A reading beside the chain that was written. */
struct rival {
	struct unwcore_frame frames[MAX_RIVAL_FRAMES];
	size_t count;
	size_t parting; /* the first frame that differs; 0 if none does */
	size_t joining; /* the place of the rival's last frame in the chain; 0 if it has none */
};

static size_t place_in_chain(const struct unwcore_frame *frames, size_t count,
			     const struct unwcore_frame *frame)
{
	for (size_t i = 1; i < UWC_MIN(count, 2 * MAX_RIVAL_FRAMES); i++)
		if (frames[i].ip == frame->ip && frames[i].cfa == frame->cfa)
			return i;
	return 0;
}

/* Frames up to `own` are the best reading's own; beyond them, its chain is what the dump says. */
static void compare(const struct uwc_skew_reading *reading, const struct unwcore_frame *frames,
		    size_t count, size_t own, struct rival *rival)
{
	memcpy(rival->frames, reading->frames, reading->count * sizeof(reading->frames[0]));
	rival->count = reading->count;
	rival->parting = rival->joining = 0;
	for (const struct uwc_joint *joint = reading->joint;
	     joint && joint->stepped && !rival->joining && rival->count < MAX_RIVAL_FRAMES;
	     joint = joint->caller) {
		struct unwcore_frame *frame = &rival->frames[rival->count++];

		*frame = uwc_spot_frame(&joint->spot, joint->state.method);
		frame->cfa = joint->cfa;
		rival->joining = place_in_chain(frames, count, frame);
		if (rival->joining < own)
			rival->joining = 0;
	}
	for (size_t i = 1; i < UWC_MIN(rival->count, count) && !rival->parting; i++)
		if (rival->frames[i].ip != frames[i].ip)
			rival->parting = i;
	/* Recursion repeats return addresses. */
	if (!rival->parting && rival->joining && rival->joining != rival->count - 1)
		rival->parting = UWC_MIN(rival->joining, rival->count - 1);
}

/* Marks the frames that rivals with real weight dispute. */
static void mark_doubts(const struct uwc_search *search, const struct uwc_skew_reading *best,
			struct unwcore_frame *frames, size_t count)
{
	double doubts[2 * MAX_RIVAL_FRAMES] = { 0 };
	double real_doubt = search->walk->sample->skew == UNWCORE_SKEW_AFTER ? REAL_DOUBT_AFTER
									     : REAL_DOUBT_LATE;
	double doubt = 0;
	struct rival rival;

	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];

		if (reading == best || reading->score < LEAST_RIVAL)
			continue;
		compare(reading, frames, count, best->count, &rival);
		if (!rival.parting)
			continue;
		doubt += reading->score;
		for (size_t at = rival.parting; at == rival.parting || at < rival.joining; at++)
			doubts[at] += reading->score;
	}
	for (size_t i = 1; i < UWC_MIN(count, UWC_COUNT(doubts)); i++)
		if (doubt > real_doubt && doubts[i] > real_doubt / 2)
			frames[i].method = UNWCORE_METHOD_INFERRED;
}

static uint32_t weight_of(const struct uwc_skew_reading *reading)
{
	return (uint32_t)(reading->score * WEIGHT_SCALE) + 1;
}

/* Whether fewer than MAX_RIVALS readings are better. */
static bool is_front_runner(const struct uwc_search *search, const struct uwc_skew_reading *reading)
{
	size_t better = 0;

	for (const struct uwc_skew_reading *other = search->readings;
	     other < search->readings + search->reading_count; other++)
		better += other->score > reading->score ||
			  (other->score == reading->score && other < reading);
	return reading->score >= LEAST_RIVAL && better <= MAX_RIVALS;
}

static size_t write_rivals(const struct uwc_search *search, const struct uwc_skew_reading *best,
			   struct uwc_chain *chain, size_t leaf)
{
	struct unwcore_frame *frames = chain->frames + leaf;
	size_t used = chain->count;
	struct rival rival;

	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];

		if (reading == best || !is_front_runner(search, reading))
			continue;
		compare(reading, frames, chain->count - leaf, best->count, &rival);
		if (!rival.parting || !rival.joining || rival.count > chain->capacity - used)
			continue;
		rival.frames[rival.count - 1] = frames[rival.joining];
		for (size_t at = rival.parting; at == rival.parting || at + 1 < rival.count; at++)
			rival.frames[at].method = UNWCORE_METHOD_INFERRED;
		rival.frames[0].flags |= UNWCORE_FRAME_RIVAL;
		rival.frames[0].weight = weight_of(reading);
		memcpy(chain->frames + used, rival.frames, rival.count * sizeof(rival.frames[0]));
		used += rival.count;
	}
	return used - chain->count;
}

/* The leaf alone stands for a return to a caller that only other samples can name. */
static size_t write_open_rival(const struct uwc_search *search, const struct uwc_skew_reading *best,
			       const struct uwc_chain *chain, size_t used)
{
	double weight = best->score * search->return_weight / best->weight;

	if ((best->gain == UWC_GAIN_CERTAIN && best->count == 1) || weight < LEAST_OPEN_RIVAL ||
	    used == chain->capacity)
		return 0;
	chain->frames[used] = best->frames[0];
	chain->frames[used].cfa = search->return_cfa;
	chain->frames[used].flags |= UNWCORE_FRAME_RIVAL;
	chain->frames[used].weight = (uint32_t)(UWC_MIN(weight, 1) * WEIGHT_SCALE);
	return 1;
}

static void describe(const struct uwc_search *search, const struct uwc_skew_reading *best,
		     size_t leaf)
{
	uwc_skew_note_leaf(search->walk, leaf, &search->leaf, search->sampled, best->frames[0].cfa);
	for (size_t i = 0; i < search->reading_count; i++) {
		const struct uwc_skew_reading *reading = &search->readings[i];
		char text[(UWC_MAX_OWN_FRAMES + 1) * 40] = "";
		size_t length = 0;

		if (reading->score < LEAST_RIVAL)
			continue;
		for (size_t at = 1; at < reading->count; at++)
			length += snprintf(text + length, sizeof(text) - length,
					   "%#" PRIx64 "%s, then ", reading->frames[at].ip,
					   reading->frames[at].method == UNWCORE_METHOD_INFERRED
						   ? " (gone)"
						   : "");
		if (reading->joint)
			uwc_walk_note(search->walk, leaf, "repair",
				      "%s (%.1f%%): returns to %s%#" PRIx64 " with sp %#" PRIx64,
				      reading == best ? "chosen" : "rival", 100 * reading->score,
				      text, reading->joint->spot.addr,
				      sp_of(search, reading->joint));
		else
			uwc_walk_note(search->walk, leaf, "repair",
				      "%s (%.1f%%): returns to %sa caller beyond the dump",
				      reading == best ? "chosen" : "rival", 100 * reading->score,
				      text);
	}
}

/* With no path to it, or no clear way on to the callee, a return address may be a newer one. */
static bool may_be_later_call(const struct uwc_skew_reading *reading)
{
	return reading->method == UNWCORE_METHOD_SCAN || reading->gain < UWC_GAIN_UNSEEN;
}

size_t uwc_readings_emit(struct uwc_search *search, const struct uwc_skew_reading *best,
			 struct uwc_chain *chain)
{
	size_t leaf = chain->count;
	size_t own = UWC_MIN(best->count, chain->capacity - leaf);
	size_t rivals;

	if (search->walk->note)
		describe(search, best, leaf);
	memcpy(chain->frames + leaf, best->frames, own * sizeof(best->frames[0]));
	chain->count += own;
	chain->end = own < best->count ? UNWCORE_END_TOO_DEEP : UNWCORE_END_TRUNCATED;
	if (own == best->count && best->joint) {
		struct uwc_state caller = best->joint->state;

		caller.method = may_be_later_call(best) ? UNWCORE_METHOD_INFERRED : best->method;
		uwc_walk_chain(search->walk, &caller, chain);
	}
	if (best->steps > LONG_SKID)
		chain->frames[leaf].flags |= UNWCORE_FRAME_LONG_SKID;
	mark_doubts(search, best, chain->frames + leaf, chain->count - leaf);
	rivals = write_rivals(search, best, chain, leaf);
	rivals += write_open_rival(search, best, chain, chain->count + rivals);
	if (rivals)
		chain->frames[leaf].weight = weight_of(best);
	return rivals;
}
