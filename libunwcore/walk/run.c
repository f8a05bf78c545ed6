/* SPDX-License-Identifier: MIT */
/* Beginning and ending a run of plain frames, and the rare cases of its steps. */
#include "walk/run.h"

/* A run on its own would wait for each word of the dump, so it asks for this many bytes. */
#define FETCH_AHEAD 3072
/* Higher up, a CFA could wrap past the top, or UWC_NO_SLOT lead back into the dump. */
#define PLAIN_STACK_LIMIT (UINT64_C(1) << 61)

static size_t length_of(const struct uwc_run *run)
{
	return (size_t)(run->note - run->notes);
}

/* The sp of the last frame that was entered. */
static uint64_t last_sp(const struct uwc_run *run)
{
	return length_of(run) > 1 ? run->frame[-2].cfa : run->state.regs.value[run->walk->arch->sp];
}

static enum uwc_pace end_chain(struct uwc_run *run, enum unwcore_end end)
{
	run->chain->count += length_of(run);
	uwc_walk_end(run->walk, run->chain, end);
	return UWC_PACE_ENDED;
}

enum uwc_pace uwc_run_take_back(struct uwc_run *run)
{
	run->cfa = last_sp(run);
	run->next_pc = run->pc;
	run->method = (--run->frame)->method;
	run->note--;
	return UWC_PACE_STOPPED;
}

enum uwc_pace uwc_run_find_next_pc(struct uwc_run *run)
{
	const struct uwc_walk *walk = run->walk;
	const struct uwc_pooled *rule = uwc_sites_rule(&walk->worker->sites, run->note[-1]);
	const struct uwc_state *state = &run->state;
	uint64_t slot = run->cfa + rule->ra_offset;
	bool is_first = length_of(run) == 1;
	uint64_t ra;

	if (rule->shape == UWC_SHAPE_ROOT)
		return end_chain(run, UNWCORE_END_COMPLETE);
	if (rule->ra_offset == UWC_NO_SLOT) {
		if (!is_first || !(state->regs.known & UWC_BIT(walk->arch->link)))
			return uwc_run_take_back(run);
		ra = state->regs.value[walk->arch->link];
	} else if (!uwc_stack_word(&walk->stack, slot, &ra)) {
		if (run->method != UNWCORE_METHOD_CFI || slot < walk->stack.start)
			return uwc_run_take_back(run);
		return end_chain(run, UNWCORE_END_TRUNCATED);
	}
	/* Only a leaf can have no frame at all. */
	if (run->cfa < last_sp(run) ||
	    (run->cfa == last_sp(run) && (!is_first || state->is_return)))
		return uwc_run_take_back(run);
	run->next_pc = ra & run->pointer_mask;
	return UWC_PACE_GOING;
}

bool uwc_run_read_fp(const struct uwc_run *run, uint64_t *fp)
{
	const struct uwc_walk *walk = run->walk;

	if (run->fp_at != UWC_FP_UNSAVED)
		return uwc_stack_word(&walk->stack, walk->stack.start + run->fp_at, fp);
	*fp = run->state.regs.value[walk->arch->fp];
	return run->state.regs.known & UWC_BIT(walk->arch->fp);
}

static bool can_lead_here(const struct uwc_run *run, const struct uwc_site *caller)
{
	struct uwc_walk *walk = run->walk;
	const struct uwc_site *callee = &run->callee;
	struct uwc_pair pair = { caller->key, callee->key, caller->serial, callee->serial, 0 };
	struct uwc_spot from;
	struct uwc_spot to;

	if (!uwc_sites_find_verdict(&walk->worker->sites, &pair)) {
		uwc_site_spot(walk, caller, run->module, 0, &from);
		uwc_site_spot(walk, callee, run->frame[-1].module, 0, &to);
		pair.verdict = uwc_walk_check(walk, &from, &to);
	}
	return pair.verdict >= UWC_CALL_UNSEEN;
}

static bool follows_call(struct uwc_walk *walk, struct uwc_site *caller)
{
	if (caller->traits & UWC_SITE_CALL_ASKED)
		return caller->traits & UWC_SITE_FOLLOWS_CALL;
	return uwc_site_ask_call(walk, caller);
}

const struct uwc_site *uwc_run_find_caller(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	struct uwc_site *caller = uwc_sites_find(&walk->worker->sites, run->key, run->serial);

	if (!caller)
		caller = uwc_walk_learn(walk, walk->recent, run->next_pc, true);
	if (run->checks & UWC_SITE_CHECK_TARGET)
		return can_lead_here(run, caller) ? caller : NULL;
	return !(run->checks & UWC_SITE_CHECK_CALL) || follows_call(walk, caller) ? caller : NULL;
}

/* Adds the run's frames to the chain, and brings its state up to the next frame. */
static void catch_up(struct uwc_run *run)
{
	const struct uwc_walk *walk = run->walk;
	const struct uwc_arch *arch = walk->arch;
	size_t length = length_of(run);
	const struct unwcore_frame *frames = run->frame - length;
	struct uwc_regs *regs = &run->state.regs;

	if (!length)
		return;
	for (size_t i = 0; i < length; i++) {
		const struct uwc_rule *rule =
			&uwc_sites_rule(&walk->worker->sites, run->notes[i])->rule;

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
	regs->value[arch->sp] = run->cfa;
	regs->value[arch->pc] = run->next_pc;
	run->state.method = run->method;
	run->state.is_return = true;
	run->chain->count += length;
}

static bool enter_first(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	const struct uwc_chain *chain = run->chain;
	const struct uwc_state *state = &run->state;

	run->frame = chain->frames + chain->count;
	run->note = run->notes;
	run->last_note = run->notes + UWC_MIN(chain->capacity - chain->count, UWC_MAX_RUN);
	run->next_pc = state->regs.value[walk->arch->pc];
	run->cfa = state->regs.value[walk->arch->sp];
	run->fp_at = UWC_FP_UNSAVED;
	run->method = state->method;
	if (UWC_RARELY((run->cfa | run->dump_start) >= PLAIN_STACK_LIMIT))
		return false;

	/* Only careful steps are explained. */
	const struct uwc_site *site =
		walk->note ? NULL : uwc_walk_site(walk, run->next_pc, state->is_return);

	uwc_run_mirror_mapping(run);
	return site && uwc_run_enter(run, &walk->worker->sites, site) == UWC_PACE_GOING;
}

bool uwc_run_restart(struct uwc_run *run)
{
	catch_up(run);
	while (uwc_walk_step(run->walk, &run->state, run->chain))
		if (enter_first(run))
			return true;
	return false;
}

bool uwc_run_start(struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	const struct uwc_stack *stack = &walk->stack;

	walk->left_stack = false;
	run->dump = stack->bytes;
	run->dump_start = stack->start;
	run->word_count = stack->size - UWC_MIN(stack->size, sizeof(uint64_t) - 1);
	run->word_mask = stack->word_size == 8 ? UINT64_MAX : UINT32_MAX;
	run->pointer_mask = walk->arch->pointer_mask & ~stack->signature_bits & run->word_mask;
	run->addr_mask = ~(uint64_t)walk->arch->mode_mask;
	return enter_first(run) || uwc_run_restart(run);
}

/* Offsets in the dump: it has been asked for up to `fetched`, which is returned anew. */
static UWC_ALWAYS_INLINE uint64_t fetch_ahead(const struct uwc_stack *stack, uint64_t fetched,
					      uint64_t cfa)
{
	if (cfa >= stack->size)
		return fetched;

	uint64_t end = UWC_MIN(cfa + FETCH_AHEAD, stack->size);

	for (fetched = UWC_MAX(fetched, cfa); fetched < end; fetched += UWC_CACHE_LINE)
		__builtin_prefetch(stack->bytes + fetched);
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
