/* SPDX-License-Identifier: MIT */
/* Walking one stack: runs of plain frames, and a careful step for each frame between them. */
#include "walk/explain.h"
#include "walk/guess.h"
#include "walk/run.h"

/* No dump is larger, so an sp this far past its end is on another stack. */
#define OTHER_STACK_DISTANCE 65536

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

void uwc_walk_chain(struct uwc_walk *walk, const struct uwc_state *from, struct uwc_chain *chain)
{
	struct uwc_run run;

	run.walk = walk;
	run.chain = chain;
	run.state = *from;
	if (uwc_run_start(&run))
		uwc_run_finish(&run);
}
