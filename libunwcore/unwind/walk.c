/* SPDX-License-Identifier: MIT */
/* The step loop: runs of plain frames, and a careful step for each frame between them. */
#include "unwind/explain.h"
#include "unwind/guess.h"
#include "unwind/run.h"

/* Each step waits for a word of the dump, which is seldom in the cache. */
#define FETCH_AHEAD 3072
#define CACHE_LINE 64
#define HINTED_RANGE_BITS 18
/* No dump is larger, so an sp this far past its end is on another stack. */
#define OTHER_STACK_DISTANCE 65536

/* The hint spares a search, whose branches the CPU cannot predict. */
static const struct uwc_mapping *find_mapping(struct uwc_walk *walk, uint64_t addr)
{
	const unwcore_space *space = walk->space;
	const struct uwc_mapping *found = uwc_mappings_find(space->own, space->patch_count, addr);
	uint16_t *hint = &walk->worker->mapping_hints[uwc_mix(addr >> HINTED_RANGE_BITS) >>
						      (64 - UWC_HINT_BITS)];

	if (found)
		return found->module ? found : NULL;
	if (*hint < space->count &&
	    addr - space->mappings[*hint].start < space->mappings[*hint].size)
		return &space->mappings[*hint];
	found = uwc_mappings_find(space->mappings, space->count, addr);
	if (found)
		*hint = (uint16_t)(found - space->mappings);
	return found;
}

const struct uwc_mapping *uwc_walk_other_mapping(struct uwc_walk *walk, uint64_t addr,
						 bool is_return)
{
	const struct uwc_mapping *mapping = find_mapping(walk, addr);

	if (!mapping && is_return)
		mapping = find_mapping(walk, addr - 1);
	if (mapping)
		walk->recent = mapping;
	return mapping;
}

void uwc_walk_end(const struct uwc_walk *walk, struct uwc_chain *chain, uint32_t end)
{
	bool is_explained = end == UNWCORE_END_COMPLETE || end == UNWCORE_END_TOO_DEEP;

	chain->end = walk->left_stack && !is_explained ? UNWCORE_END_OTHER_STACK : end;
}

static bool has_left_stack(const struct uwc_walk *walk, const struct uwc_state *state)
{
	uint64_t sp = state->regs.value[walk->arch->sp];

	return sp - walk->stack.start > walk->stack.size + OTHER_STACK_DISTANCE;
}

bool uwc_walk_step(struct uwc_walk *walk, struct uwc_state *state, struct uwc_chain *chain)
{
	uint64_t pc = state->regs.value[walk->arch->pc];
	struct uwc_outcome outcome;
	struct uwc_spot spot;

	if (chain->count == chain->capacity) {
		chain->end = UNWCORE_END_TOO_DEEP;
		return false;
	}

	struct unwcore_frame *frame = &chain->frames[chain->count];

	if (!uwc_walk_find(walk, pc, state->is_return, &spot)) {
		/* A leaf is where the thread was, whatever is known of the place. */
		*frame = (struct unwcore_frame){ .ip = pc, .vaddr = pc, .method = state->method };
		chain->count += state->method == UNWCORE_METHOD_SAMPLE;
		uwc_walk_end(walk, chain, UNWCORE_END_NO_MAPPING);
		return false;
	}

	bool goes_on = uwc_step_carefully(walk, state, &spot, &outcome);

	*frame = uwc_spot_frame(&spot, state->method);
	frame->cfa = outcome.cfa;
	if (walk->note)
		uwc_explain_step(walk, chain->count, state, &spot, goes_on ? &outcome : NULL);
	chain->count++;
	if (!goes_on) {
		uwc_walk_end(walk, chain, outcome.end);
		return false;
	}
	if (outcome.rule.flags & UWC_RULE_SIGNAL) {
		frame->flags =
			(frame->flags | UNWCORE_FRAME_SIGNAL) & ~UNWCORE_FRAME_RETURN_ADDRESS;
		walk->left_stack = has_left_stack(walk, &outcome.caller);
	}
	*state = outcome.caller;
	return true;
}

/* Offsets in the dump: it has been asked for up to `fetched`, which is returned anew. */
UWC_HOT uint64_t fetch_ahead(const struct uwc_stack *stack, uint64_t fetched, uint64_t cfa)
{
	if (cfa >= stack->size)
		return fetched;

	uint64_t end = UWC_MIN(cfa + FETCH_AHEAD, stack->size);

	for (fetched = UWC_MAX(fetched, cfa); fetched < end; fetched += CACHE_LINE)
		__builtin_prefetch(stack->bytes + fetched, 0, 0);
	return fetched;
}

void uwc_run_finish(struct uwc_run *run)
{
	const struct uwc_stack stack = run->walk->stack;
	const struct uwc_sites *sites = &run->walk->worker->sites;
	uint64_t fetched = 0;
	enum uwc_pace pace;

	do {
		fetched = fetch_ahead(&stack, fetched, run->cfa - stack.start);
		pace = uwc_run_leave(run, sites);
		if (pace == UWC_PACE_GOING)
			pace = uwc_run_arrive(run, sites);
	} while (pace == UWC_PACE_GOING || (pace == UWC_PACE_STOPPED && uwc_run_restart(run)));
}

void uwc_walk_chain(struct uwc_walk *walk, const struct uwc_state *from, struct uwc_chain *chain)
{
	struct uwc_run run;

	run.walk = walk;
	run.chain = chain;
	run.state = *from;
	if (uwc_run_start(&run))
		uwc_run_finish(&run);
}
