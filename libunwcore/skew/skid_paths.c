/* SPDX-License-Identifier: MIT */
/* Following all paths at once, from branch to branch. Paths that meet go on as one. */
#include "skew/skid_paths.h"

#include "base/array.h"
#include "skew/weights.h"

/* Beyond this many paths at one step, the least likely are dropped. */
#define MAX_WIDTH 12
#define MAX_POSITIONS (MAX_WIDTH * UWC_MAX_SKID + 1)
#define MAX_DEPTH (1 << 28)

enum visibility {
	FOLLOWED,
	JUST_LOST, /* at the first instruction beyond a branch that cannot be followed */
	LOST
};

/* The paths that are in the same state after the same number of steps. */
struct position {
	uint64_t vaddr;
	struct uwc_stack_change change;
	uint32_t probability;
	uint8_t visibility; /* enum visibility */
	uint8_t endpoint;   /* one more than the index of its endpoint; 0 if that must be sought */
	uint16_t next;	    /* in the list of those with as many steps, or 0 */
};

struct follower {
	struct uwc_code *code;
	const struct uwc_path_start *start;
	struct uwc_paths *paths;
	unsigned steps;			  /* that the path in hand has taken */
	uint16_t lists[UWC_MAX_SKID + 1]; /* by steps */
	size_t work;
	size_t count;
	struct position positions[MAX_POSITIONS]; /* the first is unused */
};

static bool same_change(const struct uwc_stack_change *one, const struct uwc_stack_change *other)
{
	return memcmp(one, other, sizeof(*one)) == 0;
}

/* As for position->endpoint, which stays 0 if there is no room. */
static uint8_t find_endpoint(const struct follower *follower, const struct position *position)
{
	struct uwc_paths *paths = follower->paths;
	bool is_lost = position->visibility != FOLLOWED;
	struct uwc_endpoint *endpoint = paths->endpoints;

	while (endpoint < paths->endpoints + paths->endpoint_count &&
	       (endpoint->is_lost != is_lost || !same_change(&endpoint->change, &position->change)))
		endpoint++;
	if (endpoint == paths->endpoints + UWC_MAX_ENDPOINTS)
		return 0;
	if (endpoint == paths->endpoints + paths->endpoint_count)
		paths->endpoints[paths->endpoint_count++] =
			(struct uwc_endpoint){ .vaddr = position->vaddr,
					       .change = position->change,
					       .steps = follower->steps,
					       .is_lost = is_lost };
	return endpoint - paths->endpoints + 1;
}

/* Counts the chance that the interrupt comes at a position. */
static inline void add_to_endpoint(const struct follower *follower, struct position *position)
{
	const struct uwc_path_start *start = follower->start;
	uint32_t probability =
		uwc_probability_of_both(position->probability, start->skid->at[follower->steps]);

	if (!probability ||
	    (start->has_goal && position->visibility == FOLLOWED && position->vaddr != start->goal))
		return;
	if (!position->endpoint && !(position->endpoint = find_endpoint(follower, position)))
		return;

	struct uwc_endpoint *endpoint = &follower->paths->endpoints[position->endpoint - 1];

	*(position->visibility == LOST ? &endpoint->later_probability : &endpoint->probability) +=
		probability;
}

static void arrive(struct follower *follower, struct position *position)
{
	const struct uwc_skid_distribution *skid = follower->start->skid;
	uint16_t *list = &follower->lists[follower->steps];
	struct position *least = NULL;
	size_t width = 0;

	add_to_endpoint(follower, position);
	if (follower->steps == skid->max)
		return;
	for (size_t i = *list; i; i = follower->positions[i].next, width++) {
		struct position *other = &follower->positions[i];

		if (other->vaddr == position->vaddr && other->visibility == position->visibility &&
		    same_change(&other->change, &position->change)) {
			other->probability += position->probability;
			return;
		}
		if (!least || other->probability < least->probability)
			least = other;
	}
	if (width < MAX_WIDTH) {
		follower->positions[follower->count] = *position;
		follower->positions[follower->count].next = *list;
		*list = follower->count++;
	} else if (least->probability < position->probability) {
		uint16_t next = least->next;

		*least = *position;
		least->next = next;
	}
}

static void take_return(struct follower *follower, struct position position, int32_t pops)
{
	struct uwc_paths *paths = follower->paths;
	const struct uwc_made_call *call = &paths->calls[position.change.call];

	if (position.change.call) {
		position = (struct position){ .vaddr = call->return_vaddr,
					      .change = call->before,
					      .probability = position.probability };
		position.change.depth -= pops;
		arrive(follower, &position);
		return;
	}
	uwc_skid_add_remainder(&paths->after_return, follower->start->skid, follower->steps,
			       position.probability);
	if (!paths->return_steps || follower->steps < paths->return_steps) {
		paths->return_steps = follower->steps;
		paths->return_pops = pops;
	}
}

/* False if there is no room for the call. */
static bool make_call(const struct follower *follower, struct position *position,
		      uint64_t return_vaddr)
{
	struct uwc_paths *paths = follower->paths;
	size_t i = 1;

	while (i < paths->call_count && (paths->calls[i].return_vaddr != return_vaddr ||
					 !same_change(&paths->calls[i].before, &position->change)))
		i++;
	if (i == UWC_MAX_MADE_CALLS)
		return false;
	if (i == paths->call_count)
		paths->calls[paths->call_count++] =
			(struct uwc_made_call){ return_vaddr, position->change, 0 };
	paths->calls[i].probability =
		UWC_MIN(UWC_CERTAIN,
			paths->calls[i].probability +
				uwc_probability_of_both(
					position->probability,
					uwc_skid_at_least(follower->start->skid, follower->steps)));
	position->change.call = i;
	return true;
}

void uwc_stack_change_add(struct uwc_stack_change *change, const struct uwc_arch *arch,
			  uint64_t bases, const struct uwc_frame_effect *effect)
{
	int64_t depth = (int64_t)change->depth - effect->sp_offset;

	change->breaks_rule |= (effect->overwrites & bases) != 0;
	if (effect->sp_base != arch->sp || depth < -MAX_DEPTH || depth > MAX_DEPTH) {
		change->unknown_moves++;
		change->breaks_rule = true;
		change->depth = 0;
		return;
	}
	/* A push after a pop overwrites the slot in which the start's rule finds a register. */
	change->breaks_rule |= change->has_popped && depth > change->depth;
	change->has_popped |= depth < 0;
	change->depth = (int32_t)depth;
}

/* Splits off a share of the paths at a position. */
static struct position split(struct position *position, uint32_t probability)
{
	struct position part = *position;

	part.probability = uwc_probability_of_both(position->probability, probability);
	position->probability -= part.probability;
	return part;
}

static void step_unseen(struct follower *follower, struct position *position)
{
	take_return(follower, split(position, uwc_probability_of(uwc_weights->lost_returns)), 0);
	if (position->visibility == FOLLOWED)
		position->endpoint = 0;
	position->visibility = LOST;
	arrive(follower, position);
}

static void change_stack(const struct follower *follower, struct position *position,
			 const struct uwc_frame_effect *effect)
{
	const struct uwc_path_start *start = follower->start;

	if (effect->repair || effect->overwrites & start->bases) {
		uwc_stack_change_add(&position->change, start->pc.arch, start->bases, effect);
		position->endpoint = 0;
	}
}

static void take_branch(struct follower *follower, struct position *position,
			const struct uwc_frame_effect *effect)
{
	uint64_t following = position->vaddr + effect->length;

	if (effect->flags & (UWC_INSN_CONDITIONAL | UWC_INSN_REPEATS)) {
		struct position other = split(position, UWC_CERTAIN / 2);

		if (!(effect->flags & UWC_INSN_REPEATS))
			other.vaddr = following;
		arrive(follower, &other);
	}
	if (effect->flow == UWC_FLOW_RETURN) {
		take_return(follower, *position,
			    effect->sp_offset - follower->start->pc.arch->call_push);
		return;
	}
	if (effect->flow == UWC_FLOW_TRAP ||
	    (effect->flow == UWC_FLOW_CALL && !make_call(follower, position, following)))
		return;
	change_stack(follower, position, effect);
	if (effect->flow != UWC_FLOW_CALL && effect->flow != UWC_FLOW_JUMP) {
		position->vaddr = following;
	} else if (effect->flags & UWC_INSN_INDIRECT) {
		position->visibility = JUST_LOST;
		position->endpoint = 0;
	} else {
		position->vaddr = effect->target;
	}
	arrive(follower, position);
}

/* Follows a position up to and through its next branch, or to the end of the skid. */
static void advance(struct follower *follower, struct position *position)
{
	struct uwc_pc pc = follower->start->pc;
	struct uwc_frame_effect effect;

	pc.is_return = false;
	while (follower->steps++ < follower->start->skid->max &&
	       !(follower->start->stops_at_first && follower->paths->endpoint_count)) {
		pc.vaddr = position->vaddr;
		follower->work++;
		if (position->visibility != FOLLOWED ||
		    !uwc_code_frame_effect(follower->code, &pc, &effect)) {
			step_unseen(follower, position);
			return;
		}
		if (effect.flow != UWC_FLOW_NEXT || effect.flags) {
			take_branch(follower, position, &effect);
			return;
		}
		change_stack(follower, position, &effect);
		position->vaddr += effect.length;
		add_to_endpoint(follower, position);
	}
}

size_t uwc_paths_follow(struct uwc_code *code, const struct uwc_path_start *start,
			struct uwc_paths *paths)
{
	struct follower follower;
	struct position first = { .vaddr = start->pc.vaddr,
				  .change.depth = start->depth,
				  .probability = UWC_CERTAIN };

	follower.code = code;
	follower.start = start;
	follower.paths = paths;
	follower.steps = follower.work = 0;
	follower.count = 1;
	memset(follower.lists, 0, sizeof(follower.lists));
	paths->endpoint_count = paths->return_steps = paths->return_pops = 0;
	paths->call_count = 1;
	uwc_skid_clear(&paths->after_return);
	arrive(&follower, &first);
	for (unsigned steps = 0; steps < start->skid->max; steps++) {
		for (size_t i = follower.lists[steps]; i; i = follower.positions[i].next) {
			follower.steps = steps;
			advance(&follower, &follower.positions[i]);
		}
	}
	return follower.work;
}
