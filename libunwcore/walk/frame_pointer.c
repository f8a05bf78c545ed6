/* SPDX-License-Identifier: MIT */
/*
 * Code that keeps no frame pointer often leaves the register alone. It then points at an ancestor's
 * record, and a step by it skips callers while everything that it finds looks right:
 *
 *      fp + 8 | return into main |  <- what the step finds
 *      fp     | main's fp        |     the record of f
 *             | return into f    |  <- the true caller
 *      sp     | locals of g      |
 *
 * So the words between sp and fp are searched for signs of that.
 */
#include "walk/frame_pointer.h"

/* In a larger frame, a return address is more likely stale than a sign of a skipped caller. */
#define MAX_STUB_FRAME_BYTES 64
#define MAX_SEARCHED_BYTES 8192
#define MAX_PROLOGUE_BYTES 24

/* Words below fp in a frame of HotSpot's interpreter, on x86_64 and AArch64. */
#define HOTSPOT_LAST_SP_SLOT 2
#define HOTSPOT_FIXED_SLOTS 7
/* An adapter copies the arguments of a compiled method below that sp. */
#define MAX_ADAPTER_BYTES 256

static bool read_fp(const struct uwc_step_context *step, uint64_t *fp)
{
	const struct uwc_regs *regs = &step->callee->regs;

	*fp = regs->value[step->walk->arch->fp];
	return regs->known & UWC_BIT(step->walk->arch->fp);
}

/* Once a function has called another, the link register points into the function itself. */
static bool link_leads_out(const struct uwc_step_context *step)
{
	struct uwc_walk *walk = step->walk;
	const struct uwc_regs *regs = &step->callee->regs;
	struct uwc_address_info link;
	uint64_t fp;
	uint64_t saved;

	return step->info->function && regs->known & UWC_BIT(walk->arch->link) &&
	       uwc_walk_find(walk, regs->value[walk->arch->link], true, &link) &&
	       (link.pc.module != step->info->pc.module ||
		(link.function && link.function != step->info->function)) &&
	       read_fp(step, &fp) &&
	       !(uwc_stack_word(&walk->stack, fp + walk->arch->word_size, &saved) &&
		 saved == regs->value[walk->arch->link]);
}

static bool is_near_start(const struct uwc_address_info *info)
{
	return info->function && info->pc.vaddr - info->function <= MAX_PROLOGUE_BYTES;
}

/*
 * The word at sp is a return address if the leaf has no frame. Otherwise it may still look like
 * one: a pointer to a function, or a stale word in a slot that has yet to be written.
 */
static bool try_top_of_stack(const struct uwc_step_context *step, enum uwc_caller_check check)
{
	const struct uwc_arch *arch = step->walk->arch;
	const struct uwc_address_info *info = step->info;
	uint64_t sp = uwc_callee_sp(step);
	bool is_aligned_as_at_entry = (sp + arch->call_push) % arch->stack_align == 0;
	bool is_sure =
		info->function == info->pc.vaddr || (is_near_start(info) && is_aligned_as_at_entry);
	struct uwc_address_info caller;
	uint64_t top;

	if (!uwc_stack_word(&step->walk->stack, sp, &top) ||
	    !uwc_walk_find(step->walk, top, false, &caller) || caller.function == caller.pc.vaddr)
		return false;
	if (uwc_has_elf_table(&caller))
		check = UWC_CHECK_REACHES_OR_NEXT;
	uwc_set_entry_rule(step, 0);
	return uwc_try_rule(step, is_sure ? UNWCORE_METHOD_FP : UNWCORE_METHOD_SCAN, check);
}

bool uwc_try_without_record(const struct uwc_step_context *step, enum uwc_caller_check check)
{
	const struct uwc_arch *arch = step->walk->arch;
	uint64_t sp = uwc_callee_sp(step);
	uint64_t fp;
	uint64_t top;
	bool has_fp = read_fp(step, &fp);

	if (step->callee->is_return)
		return false;
	if (arch->link != UWC_NO_REG) {
		uwc_set_entry_rule(step, 0);
		return (step->info->function == step->info->pc.vaddr || link_leads_out(step)) &&
		       uwc_try_rule(step, UNWCORE_METHOD_FP, check);
	}
	/* Between the push of fp and its change, fp and the top of the stack are equal. */
	if (has_fp && uwc_stack_word(&step->walk->stack, sp, &top) && top == fp) {
		uwc_set_entry_rule(step, arch->word_size);
		return uwc_try_rule(step, UNWCORE_METHOD_FP, check);
	}
	return !(has_fp && fp == sp) && try_top_of_stack(step, check);
}

/*
 * The address of the first record between `from` and fp that a callee of fp's owner may have
 * pushed, or else 0. It may well be stale. One that returns to `pc` is of an earlier call from
 * there.
 */
static uint64_t find_pushed_record(struct uwc_walk *walk, uint64_t pc, uint64_t from, uint64_t fp)
{
	const struct uwc_stack *stack = &walk->stack;
	uint64_t word;

	for (uint64_t at = from;
	     at < fp && at - from < MAX_SEARCHED_BYTES && uwc_stack_word(stack, at, &word);
	     at += stack->word_size)
		if (word == fp && uwc_stack_word(stack, at + stack->word_size, &word) &&
		    word != pc && uwc_space_find(walk->space, word))
			return at;
	return 0;
}

/*
 * Where the callees of HotSpot's interpreter begin, if fp is a frame of it that is in a call:
 *
 *      fp      | the interpreter's record |
 *      fp - 16 | last sp                  | --.   0 outside a call; since JDK 21, words from fp
 *              | ...                      | <-'
 *              | copied arguments         |
 *              | return address           |
 *              | fp                       |  <- pushed by compiled code
 */
static uint64_t interpreter_last_sp(const struct uwc_stack *stack, uint64_t fp)
{
	uint64_t last_sp;

	if (!uwc_stack_word(stack, fp - HOTSPOT_LAST_SP_SLOT * stack->word_size, &last_sp))
		return 0;
	if ((int64_t)last_sp < 0)
		last_sp = fp + last_sp * stack->word_size;
	return last_sp < fp - HOTSPOT_FIXED_SLOTS * stack->word_size ? last_sp : 0;
}

static bool returns_to_hotspot(struct uwc_walk *walk, uint64_t fp)
{
	const struct uwc_mapping *mapping;
	uint64_t ra;

	return uwc_stack_word(&walk->stack, fp + walk->stack.word_size, &ra) &&
	       (mapping = uwc_space_find(walk->space, ra)) != NULL &&
	       strstr(uwc_module_identity(mapping->module)->id.path, "/libjvm.so");
}

/*
 * HotSpot's compiled code pushes fp, but sets it only under -XX:+PreserveFramePointer. Otherwise it
 * often still points at a frame of the interpreter, or of the stub by which the VM calls Java.
 */
bool uwc_is_hotspot_ancestor(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
	uint64_t last_sp = interpreter_last_sp(&walk->stack, fp);
	uint64_t record;

	if (last_sp > sp) {
		record = find_pushed_record(walk, pc, UWC_MAX(sp, last_sp - MAX_ADAPTER_BYTES), fp);
		return record && record < last_sp;
	}
	return false;
}

/* A prologue may push fp, and other registers, well before it sets fp. */
static bool try_prologue(const struct uwc_step_context *step, uint64_t fp)
{
	const struct uwc_address_info *info = step->info;
	uint64_t sp = uwc_callee_sp(step);
	uint64_t record;

	if (step->callee->is_return || !step->walk->arch->call_push || !is_near_start(info))
		return false;
	record = find_pushed_record(step->walk, info->addr, sp, fp);
	uwc_set_entry_rule(step, (int32_t)(record - sp) + step->walk->arch->word_size);
	return record && uwc_try_rule(step, UNWCORE_METHOD_SCAN, UWC_CHECK_CALL);
}

/* A function without a record, which compiled code with a record has called through a pointer. */
static bool try_frame_below(const struct uwc_step_context *step, uint64_t fp, uint64_t limit)
{
	const struct uwc_arch *arch = step->walk->arch;
	int32_t bytes = (int32_t)UWC_MIN(fp - uwc_callee_sp(step), limit);

	uwc_rule_init(&step->outcome->rule, uwc_is_reg(arch->sp, 0), uwc_at_cfa(-arch->word_size));
	for (int32_t offset = arch->word_size; offset <= bytes; offset += arch->word_size) {
		struct uwc_address_info caller;
		uint64_t ra;

		step->outcome->rule.cfa.offset = offset;
		if (uwc_stack_word(&step->walk->stack,
				   uwc_callee_sp(step) + offset - arch->word_size, &ra) &&
		    uwc_walk_find(step->walk, ra, true, &caller) && uwc_has_elf_table(&caller) &&
		    uwc_try_rule(step, UNWCORE_METHOD_SCAN, UWC_CHECK_INDIRECT_AND_NEXT))
			return true;
	}
	return false;
}

static bool try_frame_records(const struct uwc_step_context *step)
{
	struct uwc_walk *walk = step->walk;
	struct uwc_step_outcome *outcome = step->outcome;
	uint32_t end = UNWCORE_END_NO_RULE;
	uint64_t cfa = 0;

	for (unsigned choice = 0;
	     uwc_arch_frame_record(walk->arch, choice, step->info->pc.state, &outcome->rule);
	     choice++) {
		if (uwc_try_rule(step, UNWCORE_METHOD_FP, UWC_CHECK_CALL))
			return true;
		if (!cfa && outcome->end == UNWCORE_END_TRUNCATED &&
		    outcome->cfa - uwc_callee_sp(step) < UWC_MAX_FP_DISTANCE) {
			end = UNWCORE_END_TRUNCATED;
			cfa = outcome->cfa;
		}
	}
	outcome->end = end;
	outcome->cfa = cfa;
	return false;
}

bool uwc_step_from_jit_code(const struct uwc_step_context *step)
{
	struct uwc_walk *walk = step->walk;
	uint64_t pc = step->info->addr;
	uint64_t sp = uwc_callee_sp(step);
	struct uwc_address_info caller;
	uint64_t fp;

	if (uwc_try_without_record(step, UWC_CHECK_CALL))
		return true;
	if (!read_fp(step, &fp))
		return try_frame_records(step);
	if (try_prologue(step, fp))
		return true;
	if (uwc_is_hotspot_ancestor(walk, pc, sp, fp) ||
	    (returns_to_hotspot(walk, fp) && find_pushed_record(walk, pc, sp, fp)))
		return uwc_step_ends(step->outcome, UNWCORE_END_NO_RULE);
	if (!try_frame_records(step))
		return false;
	if (!uwc_walk_find(walk, step->outcome->caller.regs.value[walk->arch->pc], true, &caller) ||
	    !uwc_has_elf_table(&caller))
		return true;
	/* Compiled code calls JIT code only through a pointer. */
	if (uwc_walk_check_call(walk, &caller, step->info) == UWC_CALL_ELSEWHERE)
		return try_frame_below(step, fp, MAX_SEARCHED_BYTES) ||
		       uwc_step_ends(step->outcome, UNWCORE_END_NO_RULE);
	return try_frame_below(step, fp, MAX_STUB_FRAME_BYTES) || try_frame_records(step);
}
