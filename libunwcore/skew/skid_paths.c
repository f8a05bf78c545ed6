/* SPDX-License-Identifier: MIT */
/* Following all paths at once, one instruction at a time. Paths that meet go on as one. */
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
	uint16_t visibility; /* enum visibility */
	uint16_t next;	     /* in the list of those with as many steps, or 0 */
};

struct follower {
	struct uwc_code *code;
	const struct uwc_path_start *start;
	struct uwc_paths *paths;
	unsigned steps;			  /* that the path in hand has taken */
	uint16_t lists[UWC_MAX_SKID + 1]; /* by steps */
	size_t count;
	struct position positions[MAX_POSITIONS]; /* the first is unused */
};

static bool same_change(const struct uwc_stack_change *one, const struct uwc_stack_change *other)
{
	return memcmp(one, other, sizeof(*one)) == 0;
}

static void add_endpoint(const struct follower *follower, const struct position *position,
			 uint32_t chance)
{
	const struct uwc_path_start *start = follower->start;
	struct uwc_paths *paths = follower->paths;
	uint32_t probability = uwc_probability_of_both(position->probability, chance);
	bool is_lost = position->visibility != FOLLOWED;
	struct uwc_endpoint *endpoint = paths->endpoints;

	if (!probability || (start->has_goal && !is_lost && position->vaddr != start->goal))
		return;
	while (endpoint < paths->endpoints + paths->endpoint_count &&
	       (endpoint->is_lost != is_lost || !same_change(&endpoint->change, &position->change)))
		endpoint++;
	if (endpoint == paths->endpoints + UWC_MAX_ENDPOINTS)
		return;
	if (endpoint == paths->endpoints + paths->endpoint_count)
		paths->endpoints[paths->endpoint_count++] =
			(struct uwc_endpoint){ .vaddr = position->vaddr,
					       .change = position->change,
					       .steps = follower->steps,
					       .is_lost = is_lost };
	*(position->visibility == LOST ? &endpoint->later_probability : &endpoint->probability) +=
		probability;
}

static void arrive(struct follower *follower, const struct position *position)
{
	const struct uwc_skid_distribution *skid = follower->start->skid;
	uint16_t *list = &follower->lists[follower->steps];
	struct position *least = NULL;
	size_t width = 0;

	add_endpoint(follower, position, skid->at[follower->steps]);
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
		position = (struct position){ call->return_vaddr, call->before,
					      position.probability, FOLLOWED, 0 };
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

static void step_unseen(struct follower *follower, struct position position)
{
	take_return(follower, split(&position, uwc_probability_of(uwc_weights->lost_returns)), 0);
	position.visibility = LOST;
	arrive(follower, &position);
}

static bool read_line(const struct follower *follower, uint64_t vaddr,
		      struct uwc_straight_line *line)
{
	const struct uwc_path_start *start = follower->start;
	struct uwc_pc pc = start->pc;

	pc.vaddr = vaddr;
	pc.is_return = false;
	if (!(start->bases & ~UWC_BIT(pc.arch->fp)) && follower->steps + 1 < start->skid->max)
		return uwc_code_straight_line(follower->code, &pc, line);
	*line = (struct uwc_straight_line){ .starts = 1 };
	return uwc_code_frame_effect(follower->code, &pc, &line->last);
}

/* Goes to the last instruction of a straight line. The interrupt can come before that. */
static void pass(struct follower *follower, struct position *position,
		 const struct uwc_straight_line *line)
{
	const struct uwc_path_start *start = follower->start;
	uint32_t starts = line->starts;
	uint64_t first = position->vaddr;
	unsigned before = follower->steps;
	unsigned end = UWC_MIN(before + line->count, start->skid->max);
	uint32_t chance = 0;

	for (unsigned steps = before + 1; steps <= end; steps++) {
		starts &= starts - 1;
		if (start->has_goal && first + __builtin_ctz(starts) != start->goal)
			continue;
		if (!chance) {
			follower->steps = steps;
			position->vaddr = first + __builtin_ctz(starts);
		}
		chance += start->skid->at[steps];
	}
	add_endpoint(follower, position, chance);
	follower->steps = end;
	position->vaddr = first + line->bytes;
}

static void step(struct follower *follower, struct position position)
{
	const struct uwc_arch *arch = follower->start->pc.arch;
	struct uwc_straight_line line;

	if (position.visibility != FOLLOWED || !read_line(follower, position.vaddr, &line)) {
		follower->steps++;
		step_unseen(follower, position);
		return;
	}
	pass(follower, &position, &line);
	if (follower->steps++ == follower->start->skid->max)
		return;

	const struct uwc_frame_effect *effect = &line.last;
	uint64_t following = position.vaddr + effect->length;

	if (effect->flags & (UWC_INSN_CONDITIONAL | UWC_INSN_REPEATS)) {
		struct position other = split(&position, UWC_CERTAIN / 2);

		if (!(effect->flags & UWC_INSN_REPEATS))
			other.vaddr = following;
		arrive(follower, &other);
	}
	if (effect->flow == UWC_FLOW_RETURN) {
		take_return(follower, position, effect->sp_offset - arch->call_push);
		return;
	}
	if (effect->flow == UWC_FLOW_TRAP ||
	    (effect->flow == UWC_FLOW_CALL && !make_call(follower, &position, following)))
		return;
	uwc_stack_change_add(&position.change, arch, follower->start->bases, effect);
	if (effect->flow != UWC_FLOW_CALL && effect->flow != UWC_FLOW_JUMP)
		position.vaddr = following;
	else if (effect->flags & UWC_INSN_INDIRECT)
		position.visibility = JUST_LOST;
	else
		position.vaddr = effect->target;
	arrive(follower, &position);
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
	follower.steps = 0;
	follower.count = 1;
	memset(follower.lists, 0, sizeof(follower.lists));
	paths->endpoint_count = paths->return_steps = paths->return_pops = 0;
	paths->call_count = 1;
	uwc_skid_clear(&paths->after_return);
	arrive(&follower, &first);
	for (unsigned steps = 0; steps < start->skid->max; steps++) {
		for (size_t i = follower.lists[steps]; i; i = follower.positions[i].next) {
			follower.steps = steps;
			step(&follower, follower.positions[i]);
		}
	}
	return 2 * follower.count;
}
