/* SPDX-License-Identifier: MIT */
/*
 * A run of plain frames. Nearly every frame needs only sp and fp, so a run tracks those two and
 * notes each rule. The other registers are restored from the notes when a frame needs them.
 *
 * A step waits for memory twice: for a word of the dump, and for the caller's site. So it comes in
 * two halves, each of which asks for what the other will read.
 */
#pragma once

#include "unwind/worker.h"

#define UWC_MAX_RUN 256
#define UWC_HOT static inline __attribute__((always_inline))

enum uwc_pace {
	UWC_PACE_GOING,
	UWC_PACE_STOPPED, /* at a frame that is not plain */
	UWC_PACE_ENDED	  /* the chain has ended */
};

struct uwc_run {
	/* The current frame, which is not yet part of the chain. */
	struct unwcore_frame *frame;
	uint64_t pc;
	uint64_t sp;
	uint64_t fp_addr; /* where a callee saved fp, which is read only if it is needed */
	bool is_fp_saved;
	uint16_t method;
	int32_t ra_offset;
	int32_t fp_offset;
	uint32_t length; /* the frames before it, in this run */
	uint32_t room;
	struct uwc_site site;

	/* Its caller, between the halves of a step. */
	uint64_t ra;
	uint64_t key;

	uint64_t pointer_mask;
	uint64_t addr_mask;
	struct uwc_walk *walk;
	struct uwc_chain *chain;
	struct uwc_state state; /* in the run's first frame */
	uint32_t rules[UWC_MAX_RUN];
};

/* With `walk`, `chain` and `state` set: enters the first plain frame. False if the chain ends. */
bool uwc_run_start(struct uwc_run *run);
/* The same, after UWC_PACE_STOPPED. */
bool uwc_run_restart(struct uwc_run *run);
/* Takes a started run to the end of its chain. */
void uwc_run_finish(struct uwc_run *run);
/* Starts and finishes several runs in step, so that their waits overlap. Reorders the list. */
void uwc_runs_finish_abreast(struct uwc_run **runs, size_t count);
/* Whether the call before `caller` can have made the run's frame. */
bool uwc_run_check_target(const struct uwc_run *run, const struct uwc_site *caller);
/* Ends the chain with the current frame. */
enum uwc_pace uwc_run_end(struct uwc_run *run, enum unwcore_end end);

UWC_HOT bool uwc_run_fp(const struct uwc_run *run, uint64_t *fp)
{
	const struct uwc_walk *walk = run->walk;

	if (run->is_fp_saved)
		return uwc_stack_word(&walk->stack, run->fp_addr, fp);
	*fp = run->state.regs.value[walk->arch->fp];
	return run->state.regs.known & UWC_BIT(walk->arch->fp);
}

/* Writes the frame at `site`, which is in walk->recent, and asks for its return address. */
UWC_HOT enum uwc_pace uwc_run_enter(struct uwc_run *run, const struct uwc_site *site)
{
	const struct uwc_walk *walk = run->walk;
	const struct uwc_pooled *rule = uwc_sites_rule(&walk->worker->sites, site->rule);
	uint64_t base = run->sp;

	if (run->length == run->room || rule->shape < UWC_SHAPE_ROOT ||
	    (rule->shape == UWC_SHAPE_ON_FP && !uwc_run_fp(run, &base)))
		return UWC_PACE_STOPPED;

	uint64_t cfa = base + rule->cfa_offset;
	uint64_t ra_at = cfa + rule->ra_offset - walk->stack.start;

	/* A dump is read once, so it must not push the tables out of the cache. */
	if (ra_at < walk->stack.size)
		__builtin_prefetch(walk->stack.bytes + ra_at, 0, 0);
	run->site = *site;
	run->ra_offset = rule->ra_offset;
	run->fp_offset = rule->fp_offset;
	*run->frame = (struct unwcore_frame){ .ip = run->pc & run->addr_mask,
					      .vaddr = site->vaddr,
					      .function = uwc_site_function(site),
					      .cfa = cfa,
					      .module = walk->recent->module,
					      .method = run->method,
					      .flags = site->frame_flags };
	if (rule->shape == UWC_SHAPE_ROOT)
		return uwc_run_end(run, UNWCORE_END_COMPLETE);
	return UWC_PACE_GOING;
}

/* The first half of a step: reads the return address, and asks for its site. */
UWC_HOT enum uwc_pace uwc_run_leave(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	uint64_t cfa = run->frame->cfa;
	uint64_t ra;

	if (!run->ra_offset) {
		if (run->length || !(run->state.regs.known & UWC_BIT(walk->arch->link)))
			return UWC_PACE_STOPPED;
		ra = run->state.regs.value[walk->arch->link];
	} else if (!uwc_stack_word(&walk->stack, cfa + run->ra_offset, &ra)) {
		if (run->site.method != UNWCORE_METHOD_CFI ||
		    cfa + run->ra_offset < walk->stack.start)
			return UWC_PACE_STOPPED;
		return uwc_run_end(run, UNWCORE_END_TRUNCATED);
	}
	/* Only a leaf can have no frame at all. */
	if (cfa <= run->sp && (cfa < run->sp || run->length || run->state.is_return))
		return UWC_PACE_STOPPED;
	ra &= run->pointer_mask;

	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, ra, true);

	if (!mapping)
		return UWC_PACE_STOPPED;
	run->ra = ra;
	run->key = uwc_site_key(walk->arch, ra + mapping->to_offset, true);
	__builtin_prefetch(uwc_sites_home(&walk->worker->sites, run->key, mapping->serial));
	return UWC_PACE_GOING;
}

UWC_HOT bool uwc_run_accepts(struct uwc_run *run, struct uwc_site *caller)
{
	if (!(run->site.traits & (UWC_SITE_CHECK_TARGET | UWC_SITE_CHECK_CALL)))
		return true;
	if (run->site.traits & UWC_SITE_CHECK_TARGET)
		return uwc_run_check_target(run, caller);
	if (caller->traits & UWC_SITE_CALL_ASKED)
		return caller->traits & UWC_SITE_FOLLOWS_CALL;
	return uwc_site_ask_call(run->walk, caller);
}

/* The second half: checks the caller, adds the current frame to the chain, and enters the next. */
UWC_HOT enum uwc_pace uwc_run_arrive(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	struct uwc_site *caller =
		uwc_sites_find(&walk->worker->sites, run->key, walk->recent->serial);
	uint64_t cfa = run->frame->cfa;

	if (!caller)
		caller = uwc_walk_learn(walk, walk->recent, run->ra, true);
	if (!uwc_run_accepts(run, caller))
		return UWC_PACE_STOPPED;

	uint64_t fp_addr = cfa + run->fp_offset;
	bool saves_fp = (run->fp_offset != 0) & (fp_addr >= walk->stack.start);

	run->fp_addr = saves_fp ? fp_addr : run->fp_addr;
	run->is_fp_saved |= saves_fp;
	run->rules[run->length++] = run->site.rule;
	run->frame++;
	run->pc = run->ra;
	run->sp = cfa;
	run->method = run->site.method;
	return uwc_run_enter(run, caller);
}
