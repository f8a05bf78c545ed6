/* SPDX-License-Identifier: MIT */
/* Entering and leaving the fast path, and the rare cases of its steps. */
#include "walk/fast_path.h"

#include "walk/full_step.h"

/* A walk on its own would wait for each word of the dump, so it prefetches this many bytes. */
#define PREFETCH_BYTES 3072
/* Higher up, a CFA could wrap past the top, or UWC_NO_SLOT lead back into the dump. */
#define FAST_STACK_LIMIT (UINT64_C(1) << 61)

static size_t frame_count(const struct uwc_fast_walk *fast)
{
	return (size_t)(fast->next_rule - fast->rules);
}

static enum uwc_fast_status end_chain(struct uwc_fast_walk *fast, enum unwcore_end end)
{
	fast->chain->count += frame_count(fast);
	uwc_walk_end(fast->walk, fast->chain, end);
	return UWC_FAST_ENDED;
}

enum uwc_fast_status uwc_fast_undo_frame(struct uwc_fast_walk *fast)
{
	fast->cfa = fast->sp;
	fast->next_pc = fast->pc;
	fast->method = (--fast->frame)->method;
	fast->next_rule--;
	return UWC_FAST_STOPPED;
}

enum uwc_fast_status uwc_fast_find_next_pc(struct uwc_fast_walk *fast)
{
	const struct uwc_walk *walk = fast->walk;
	const struct uwc_cached_rule *rule =
		uwc_addresses_rule(&walk->worker->cache, fast->next_rule[-1]);
	const struct uwc_frame_state *state = &fast->state;
	uint64_t slot = fast->cfa + rule->ra_offset;
	bool is_first = frame_count(fast) == 1;
	uint64_t ra;

	if (rule->shape == UWC_SHAPE_ROOT)
		return end_chain(fast, UNWCORE_END_COMPLETE);
	if (rule->ra_offset == UWC_NO_SLOT) {
		if (!is_first || !(state->regs.known & UWC_BIT(walk->arch->link)))
			return uwc_fast_undo_frame(fast);
		ra = state->regs.value[walk->arch->link];
	} else if (!uwc_dump_word(&walk->stack, slot, &ra)) {
		if (fast->method != UNWCORE_METHOD_CFI ||
		    slot - walk->stack.start >= UWC_OTHER_STACK_DISTANCE)
			return uwc_fast_undo_frame(fast);
		return end_chain(fast, UNWCORE_END_TRUNCATED);
	}
	/* Only a leaf can have no frame at all. */
	if (fast->cfa < fast->sp || (fast->cfa == fast->sp && (!is_first || state->is_return)))
		return uwc_fast_undo_frame(fast);
	fast->next_pc = ra & fast->pointer_mask;
	return UWC_FAST_GOING;
}

bool uwc_fast_read_fp(const struct uwc_fast_walk *fast, uint64_t *fp)
{
	const struct uwc_walk *walk = fast->walk;

	if (fast->fp_at != UWC_FP_UNSAVED)
		return uwc_dump_word(&walk->stack, walk->stack.start + fast->fp_at, fp);
	*fp = fast->state.regs.value[walk->arch->fp];
	return fast->state.regs.known & UWC_BIT(walk->arch->fp);
}

static bool can_lead_here(const struct uwc_fast_walk *fast, struct uwc_address_entry *caller)
{
	struct uwc_walk *walk = fast->walk;
	const struct uwc_address_entry *callee = &fast->callee;
	struct uwc_call_verdict pair = { caller->key, callee->key, caller->serial, callee->serial,
					 0 };
	struct uwc_address_info from;
	struct uwc_address_info to;

	if (!uwc_addresses_find_verdict(&walk->worker->cache, &pair)) {
		uwc_entry_info(walk, caller, fast->module, 0, &from);
		/* V8 often calls through registers. This saves 3% of node's instructions. */
		if (uwc_code_may_call_anything(walk->code, &from.pc)) {
			caller->may_call_anything = !walk->worker->account.out_of_memory;
			return true;
		}
		uwc_entry_info(walk, callee, fast->frame[-1].module, 0, &to);
		pair.verdict = uwc_walk_check_call(walk, &from, &to);
	}
	return pair.verdict >= UWC_CALL_UNKNOWN;
}

/* Whether the full step would look twice at this step from JIT code by its frame pointer. */
static bool doubts_record(const struct uwc_fast_walk *fast, const struct uwc_address_entry *caller)
{
	const struct uwc_cached_rule *rule =
		uwc_addresses_rule(&fast->walk->worker->cache, fast->next_rule[-1]);

	return uwc_fast_borders_on_table(fast, caller) ||
	       (uwc_runs_hotspot(fast->walk) &&
		uwc_is_below_hotspot_interpreter(fast->walk, fast->pc, fast->sp,
						 fast->cfa - rule->cfa_offset));
}

const struct uwc_address_entry *uwc_fast_find_caller(struct uwc_fast_walk *fast)
{
	struct uwc_walk *walk = fast->walk;
	struct uwc_address_entry *caller =
		uwc_addresses_find(&walk->worker->cache, fast->key, fast->serial);

	if (caller)
		walk->worker->counters.hits++;
	else
		caller = uwc_walk_add_entry(walk, walk->recent, fast->next_pc, true);
	if (fast->checks & UWC_ADDRESS_CHECK_RECORD && doubts_record(fast, caller))
		return NULL;
	if (fast->checks & UWC_ADDRESS_CHECK_TARGET)
		return can_lead_here(fast, caller) ? caller : NULL;
	return !(fast->checks & UWC_ADDRESS_CHECK_CALL) || uwc_entry_follows_call(walk, caller)
		       ? caller
		       : NULL;
}

/* Adds the fast path's frames to the chain, and brings all registers up to the next frame. */
static void restore_registers(struct uwc_fast_walk *fast)
{
	const struct uwc_walk *walk = fast->walk;
	const struct uwc_arch *arch = walk->arch;
	size_t length = frame_count(fast);
	const struct unwcore_frame *frames = fast->frame - length;
	struct uwc_regs *regs = &fast->state.regs;

	if (!length)
		return;
	for (size_t i = 0; i < length; i++) {
		const struct uwc_rule *rule =
			&uwc_addresses_rule(&walk->worker->cache, fast->rules[i])->rule;

		regs->known &= arch->callee_saved;
		for (size_t slot = 0; slot < rule->slot_count; slot++) {
			uint8_t reg = rule->slots[slot].reg;
			uint64_t addr = frames[i].cfa + rule->slots[slot].offset;

			if (rule->slots[slot].where == UWC_UNDEFINED)
				regs->known &= ~UWC_BIT(reg);
			else if (uwc_dump_word(&walk->stack, addr, &regs->value[reg]))
				regs->known |= UWC_BIT(reg);
			else if (addr >= walk->stack.start)
				regs->known &= ~UWC_BIT(reg);
		}
	}
	regs->known |= UWC_BIT(arch->sp) | UWC_BIT(arch->pc);
	regs->value[arch->sp] = fast->cfa;
	regs->value[arch->pc] = fast->next_pc;
	fast->state.method = fast->method;
	fast->state.is_return = true;
	fast->chain->count += length;
}

static bool add_first_frame(struct uwc_fast_walk *fast)
{
	struct uwc_walk *walk = fast->walk;
	const struct uwc_chain *chain = fast->chain;
	const struct uwc_frame_state *state = &fast->state;

	fast->frame = chain->frames + chain->count;
	fast->next_rule = fast->rules;
	fast->rules_end =
		fast->rules + UWC_MIN(chain->capacity - chain->count, UWC_MAX_FAST_FRAMES);
	fast->next_pc = state->regs.value[walk->arch->pc];
	fast->cfa = state->regs.value[walk->arch->sp];
	fast->fp_at = UWC_FP_UNSAVED;
	fast->method = state->method;
	if (UWC_RARELY((fast->cfa | fast->dump_start) >= FAST_STACK_LIMIT))
		return false;

	/* Only careful steps are explained. */
	const struct uwc_address_entry *entry =
		walk->explain ? NULL : uwc_walk_entry(walk, fast->next_pc, state->is_return);

	uwc_fast_copy_mapping(fast);
	return entry && uwc_fast_add_frame(fast, &walk->worker->cache, entry) == UWC_FAST_GOING;
}

bool uwc_fast_resume(struct uwc_fast_walk *fast)
{
	restore_registers(fast);
	while (uwc_walk_step(fast->walk, &fast->state, fast->chain))
		if (add_first_frame(fast))
			return true;
	return false;
}

bool uwc_fast_start(struct uwc_fast_walk *fast)
{
	struct uwc_walk *walk = fast->walk;
	const struct uwc_stack *stack = &walk->stack;

	walk->left_stack = false;
	if (UWC_RARELY(stack->memory)) {
		uwc_walk_across_stacks(walk, &fast->state, fast->chain);
		return false;
	}
	fast->hits = &walk->worker->counters.hits;
	fast->dump = stack->bytes;
	fast->dump_start = stack->start;
	fast->word_count = stack->size - UWC_MIN(stack->size, sizeof(uint64_t) - 1);
	fast->word_mask = stack->word_size == 8 ? UINT64_MAX : UINT32_MAX;
	fast->pointer_mask = walk->arch->pointer_mask & ~stack->signature_bits & fast->word_mask;
	fast->addr_mask = ~(uint64_t)walk->arch->mode_mask;
	return add_first_frame(fast) || uwc_fast_resume(fast);
}

/* The dump has been prefetched up to the offset `fetched`. Returns the new such offset. */
static UWC_ALWAYS_INLINE uint64_t prefetch_dump(const struct uwc_stack *stack, uint64_t fetched,
						uint64_t cfa)
{
	if (cfa >= stack->size)
		return fetched;

	uint64_t end = UWC_MIN(cfa + PREFETCH_BYTES, stack->size);

	for (fetched = UWC_MAX(fetched, cfa); fetched < end; fetched += UWC_CACHE_LINE)
		__builtin_prefetch(stack->bytes + fetched);
	return fetched;
}

void uwc_fast_finish(struct uwc_fast_walk *fast)
{
	const struct uwc_stack stack = fast->walk->stack;
	const struct uwc_address_cache *cache = &fast->walk->worker->cache;
	uint64_t fetched = 0;
	enum uwc_fast_status status;

	do {
		fetched = prefetch_dump(&stack, fetched, fast->cfa - stack.start);
		status = uwc_fast_read_return(fast, cache);
		if (status == UWC_FAST_GOING)
			status = uwc_fast_add_caller(fast, cache);
	} while (status == UWC_FAST_GOING || (status == UWC_FAST_STOPPED && uwc_fast_resume(fast)));
}
