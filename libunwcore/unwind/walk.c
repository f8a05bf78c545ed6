/* SPDX-License-Identifier: MIT */
/* The step loop: runs of plain frames, and a careful step for each frame between them. */
#include "unwind/explain.h"
#include "unwind/guess.h"
#include "unwind/run.h"

/* Each step waits for a word of the dump, which is seldom in the cache. */
#define FETCH_AHEAD 3072
#define CACHE_LINE 64
/* No dump is larger, so an sp this far past its end is on another stack. */
#define OTHER_STACK_DISTANCE 65536

bool uwc_run_check_target(const struct uwc_run *run, const struct uwc_site *caller)
{
	struct uwc_walk *walk = run->walk;
	const struct uwc_site *callee = &run->site;
	struct uwc_pair pair = { caller->key, callee->key, caller->serial, callee->serial, 0 };
	struct uwc_spot from;
	struct uwc_spot to;

	if (!uwc_sites_find_verdict(&walk->worker->sites, &pair)) {
		uwc_site_spot(walk, caller, walk->recent->module, 0, &from);
		uwc_site_spot(walk, callee, run->frame->module, 0, &to);
		pair.verdict = uwc_walk_check(walk, &from, &to);
	}
	return pair.verdict >= UWC_CALL_UNSEEN;
}

static void end_chain(const struct uwc_walk *walk, struct uwc_chain *chain, uint32_t end)
{
	bool is_explained = end == UNWCORE_END_COMPLETE || end == UNWCORE_END_TOO_DEEP;

	chain->end = walk->left_stack && !is_explained ? UNWCORE_END_OTHER_STACK : end;
}

enum uwc_pace uwc_run_end(struct uwc_run *run, enum unwcore_end end)
{
	run->chain->count += run->length + 1;
	end_chain(run->walk, run->chain, end);
	return UWC_PACE_ENDED;
}

/* Adds the run's frames to the chain, and brings its state up to the current frame. */
static void catch_up(struct uwc_run *run)
{
	const struct uwc_walk *walk = run->walk;
	const struct uwc_arch *arch = walk->arch;
	const struct unwcore_frame *frames = run->frame - run->length;
	struct uwc_regs *regs = &run->state.regs;

	if (!run->length)
		return;
	for (size_t i = 0; i < run->length; i++) {
		const struct uwc_rule *rule =
			&uwc_sites_rule(&walk->worker->sites, run->rules[i])->rule;

		regs->known &= arch->callee_saved;
		for (size_t slot = 0; slot < rule->slot_count; slot++) {
			uint8_t reg = rule->slots[slot].reg;
			uint64_t addr = frames[i].cfa + rule->slots[slot].offset;

			if (rule->slots[slot].where == UWC_UNDEFINED)
				regs->known &= ~UWC_BIT(reg);
			else if (uwc_stack_word(&walk->stack, addr, &regs->value[reg]))
				regs->known |= UWC_BIT(reg);
			else if (addr >= walk->stack.start)
				regs->known &= ~UWC_BIT(reg);
		}
	}
	regs->known |= UWC_BIT(arch->sp) | UWC_BIT(arch->pc);
	regs->value[arch->sp] = run->sp;
	regs->value[arch->pc] = run->pc;
	run->state.method = run->method;
	run->state.is_return = true;
	run->chain->count += run->length;
}

static bool has_left_stack(const struct uwc_walk *walk, const struct uwc_state *state)
{
	uint64_t sp = state->regs.value[walk->arch->sp];

	return sp - walk->stack.start > walk->stack.size + OTHER_STACK_DISTANCE;
}

/* Returns whether the chain has ended. */
static bool take_step(struct uwc_walk *walk, struct uwc_state *state, struct uwc_chain *chain)
{
	uint64_t pc = state->regs.value[walk->arch->pc];
	struct uwc_outcome outcome;
	struct uwc_spot spot;

	if (chain->count == chain->capacity) {
		chain->end = UNWCORE_END_TOO_DEEP;
		return true;
	}

	struct unwcore_frame *frame = &chain->frames[chain->count];

	if (!uwc_walk_find(walk, pc, state->is_return, &spot)) {
		/* A leaf is where the thread was, whatever is known of the place. */
		*frame = (struct unwcore_frame){ .ip = pc, .vaddr = pc, .method = state->method };
		chain->count += state->method == UNWCORE_METHOD_SAMPLE;
		end_chain(walk, chain, UNWCORE_END_NO_MAPPING);
		return true;
	}

	bool goes_on = uwc_step_carefully(walk, state, &spot, &outcome);

	*frame = uwc_spot_frame(&spot, state->method);
	frame->cfa = outcome.cfa;
	if (walk->note)
		uwc_explain_step(walk, chain->count, state, &spot, goes_on ? &outcome : NULL);
	chain->count++;
	if (!goes_on) {
		end_chain(walk, chain, outcome.end);
		return true;
	}
	if (outcome.rule.flags & UWC_RULE_SIGNAL) {
		frame->flags =
			(frame->flags | UNWCORE_FRAME_SIGNAL) & ~UNWCORE_FRAME_RETURN_ADDRESS;
		walk->left_stack = has_left_stack(walk, &outcome.caller);
	}
	*state = outcome.caller;
	return false;
}

static enum uwc_pace enter_first(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	const struct uwc_arch *arch = walk->arch;
	const struct uwc_state *state = &run->state;

	run->frame = run->chain->frames + run->chain->count;
	run->room = UWC_MIN(run->chain->capacity - run->chain->count, UWC_MAX_RUN);
	run->length = 0;
	run->pc = state->regs.value[arch->pc];
	run->sp = state->regs.value[arch->sp];
	run->fp_addr = 0;
	run->is_fp_saved = false;
	run->method = state->method;

	/* Only careful steps are explained. */
	const struct uwc_site *site =
		walk->note ? NULL : uwc_walk_site(walk, run->pc, state->is_return);

	return site ? uwc_run_enter(run, site) : UWC_PACE_STOPPED;
}

bool uwc_run_restart(struct uwc_run *run)
{
	enum uwc_pace pace;

	do {
		catch_up(run);
		if (take_step(run->walk, &run->state, run->chain))
			return false;
		pace = enter_first(run);
	} while (pace == UWC_PACE_STOPPED);
	return pace == UWC_PACE_GOING;
}

bool uwc_run_start(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;

	walk->left_stack = false;
	run->pointer_mask = walk->arch->pointer_mask & ~walk->stack.signature_bits;
	run->addr_mask = ~(uint64_t)walk->arch->mode_mask;

	enum uwc_pace pace = enter_first(run);

	return pace == UWC_PACE_GOING || (pace == UWC_PACE_STOPPED && uwc_run_restart(run));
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
	uint64_t fetched = 0;
	enum uwc_pace pace;

	do {
		fetched = fetch_ahead(&stack, fetched, run->frame->cfa - stack.start);
		pace = uwc_run_leave(run);
		if (pace == UWC_PACE_GOING)
			pace = uwc_run_arrive(run);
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
