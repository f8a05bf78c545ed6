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

#include "base/array.h"
#include "walk/hotspot.h"

/* In a larger frame, a return address is more likely stale than a sign of a skipped caller. */
#define MAX_STUB_FRAME_BYTES 128
#define MAX_SEARCHED_BYTES 8192
#define MAX_PROLOGUE_BYTES 24
#define MAX_V8_ARGUMENTS 65535

static bool read_fp(const struct uwc_step_context *step, uint64_t *fp)
{
	const struct uwc_regs *regs = &step->callee->regs;

	*fp = regs->value[step->walk->arch->fp];
	return regs->known & UWC_BIT(step->walk->arch->fp);
}

/* Once a function has called another, the link register points into the function itself. */
static bool link_leads_out(const struct uwc_step_context *step, uint64_t link)
{
	struct uwc_address_info caller;

	return step->info->function && uwc_walk_find(step->walk, link, true, &caller) &&
	       (caller.pc.module != step->info->pc.module ||
		(caller.function && caller.function != step->info->function));
}

/* A record's return address is in the word after fp, unless fp points above the record. */
static int return_address_offset(const struct uwc_arch *arch)
{
	int8_t offset = arch->frame_records[0].return_address;

	return offset < 0 ? offset : arch->word_size;
}

static bool try_link_register(const struct uwc_step_context *step, enum uwc_caller_check check)
{
	const struct uwc_arch *arch = step->walk->arch;
	uint64_t link = step->callee->regs.value[arch->link];
	uint64_t fp;
	uint64_t saved;

	uwc_set_entry_rule(step, 0);
	if (step->info->function == step->info->pc.vaddr)
		return uwc_try_rule(step, UNWCORE_METHOD_FP, check);
	/* A record that holds the link register is the leaf's own. */
	if (!(step->callee->regs.known & UWC_BIT(arch->link)) || !read_fp(step, &fp) ||
	    (uwc_stack_word(&step->walk->stack, fp + return_address_offset(arch), &saved) &&
	     saved == link))
		return false;
	return link_leads_out(step, link)
		       ? uwc_try_rule(step, UNWCORE_METHOD_FP, check)
		       : uwc_try_rule(step, UNWCORE_METHOD_SCAN, UWC_CHECK_REACHES_AND_NEXT);
}

static bool is_near_start(const struct uwc_address_info *info)
{
	return info->function && info->pc.vaddr - info->function <= MAX_PROLOGUE_BYTES;
}

static bool is_aligned_as_at_entry(const struct uwc_step_context *step)
{
	const struct uwc_arch *arch = step->walk->arch;

	return (uwc_callee_sp(step) + arch->call_push) % arch->stack_align == 0;
}

/*
 * Whether sp shows that the leaf has made its frame. HotSpot and .NET align sp for each call of
 * compiled code. Only HotSpot's interpreter calls with any alignment, so its calls are left out.
 */
static bool has_aligned_frame(const struct uwc_step_context *step)
{
	uint64_t fp;

	return step->walk->space->jit_runtimes &&
	       uwc_pc_kind(&step->info->pc) == UNWCORE_MODULE_JIT && !is_near_start(step->info) &&
	       !is_aligned_as_at_entry(step) &&
	       !(uwc_runs_hotspot(step->walk) && read_fp(step, &fp) &&
		 uwc_hotspot_has_just_called(&step->walk->stack, uwc_callee_sp(step), fp));
}

/*
 * The word at sp is a return address if the leaf has no frame. Otherwise it may still look like
 * one: a pointer to a function, or a stale word in a slot that has yet to be written.
 */
static bool try_top_of_stack(const struct uwc_step_context *step, enum uwc_caller_check check)
{
	const struct uwc_address_info *info = step->info;
	bool is_sure = info->function == info->pc.vaddr ||
		       (is_near_start(info) && is_aligned_as_at_entry(step));
	struct uwc_address_info caller;
	uint64_t top;

	if (has_aligned_frame(step) ||
	    !uwc_stack_word(&step->walk->stack, uwc_callee_sp(step), &top) ||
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
	if (arch->link != UWC_NO_REG)
		return try_link_register(step, check);
	/* Between the push of fp and its change, fp and the top of the stack are equal. */
	if (has_fp && uwc_stack_word(&step->walk->stack, sp, &top) && top == fp) {
		uwc_set_entry_rule(step, arch->word_size);
		return uwc_try_rule(
			step, is_near_start(step->info) ? UNWCORE_METHOD_FP : UNWCORE_METHOD_SCAN,
			check);
	}
	return !(has_fp && fp == sp) && try_top_of_stack(step, check);
}

uint64_t uwc_find_pushed_record(struct uwc_walk *walk, uint64_t pc, uint64_t from, uint64_t fp)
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

/* A prologue may push fp, and other registers, well before it sets fp. */
static bool try_prologue(const struct uwc_step_context *step, uint64_t fp)
{
	const struct uwc_address_info *info = step->info;
	uint64_t sp = uwc_callee_sp(step);
	uint64_t record;

	if (!step->walk->arch->call_push)
		return false;
	record = uwc_find_pushed_record(step->walk, info->addr, sp, fp);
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

static bool try_frame_records(const struct uwc_step_context *step, uint16_t method)
{
	struct uwc_walk *walk = step->walk;
	struct uwc_step_outcome *outcome = step->outcome;
	uint32_t end = UNWCORE_END_NO_RULE;
	uint64_t cfa = 0;

	for (unsigned choice = 0;
	     uwc_arch_frame_record(walk->arch, choice, step->info->pc.state, &outcome->rule);
	     choice++) {
		if (uwc_try_rule(step, method, UWC_CHECK_CALL))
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

/*
 * Whether the innermost of several JIT frames holds what may be its true return address, into other
 * JIT code. Where all code keeps records, a stale one still has a saved fp below it.
 */
static bool may_skip_jit_caller(const struct uwc_step_context *step, uint64_t fp)
{
	struct uwc_walk *walk = step->walk;
	const struct uwc_arch *arch = walk->arch;
	uint64_t sp = uwc_callee_sp(step);
	uint64_t end = UWC_MIN(fp, sp + MAX_STUB_FRAME_BYTES);

	/* The known runtimes' frames have many stale words, and where they keep records is known.
	 */
	if (walk->space->jit_runtimes ||
	    (step->callee->is_return && step->callee->method != UNWCORE_METHOD_CFI) ||
	    !arch->call_push || sp % arch->stack_align != 0)
		return false;
	for (uint64_t at = sp + arch->call_push; at < end; at += arch->stack_align) {
		struct uwc_address_info caller;
		uint64_t below;
		uint64_t ra;

		if (uwc_stack_word(&walk->stack, at - arch->word_size, &below) &&
		    below - sp >= UWC_MAX_FP_DISTANCE && uwc_stack_word(&walk->stack, at, &ra) &&
		    uwc_walk_find(walk, ra, false, &caller) &&
		    uwc_pc_kind(&caller.pc) == UNWCORE_MODULE_JIT &&
		    caller.function != caller.pc.vaddr)
			return true;
	}
	return false;
}

static bool is_below_hotspot_frame(const struct uwc_step_context *step, uint64_t fp)
{
	struct uwc_walk *walk = step->walk;
	uint64_t pc = step->info->addr;
	/* A record at a leaf's sp may be its own, which fp is about to point at. */
	uint64_t sp = uwc_callee_sp(step) + (step->callee->is_return ? 0 : walk->arch->word_size);

	return uwc_runs_hotspot(walk) && (uwc_is_below_hotspot_interpreter(walk, pc, sp, fp) ||
					  uwc_is_below_hotspot_call_stub(walk, pc, sp, fp));
}

/*
 * Whether the leaf is past its prologue, and fp is the frame of one of V8's JavaScript functions:
 *
 *      fp      | the caller's fp     |
 *      fp - 8  | context             |  an object's address has its lowest bit set
 *      fp - 16 | function            |  likewise
 *      fp - 24 | number of arguments |
 *
 * Every such function makes a frame, so only in its last few instructions is fp its caller's. A
 * return address at sp is nearly always one that an earlier call has left in an unused slot.
 */
static bool is_in_body_of_v8_function(const struct uwc_step_context *step, uint64_t fp)
{
	const struct uwc_stack *stack = &step->walk->stack;
	uint64_t context, function, argument_count;

	/* In HotSpot and .NET, spilled numbers could look the same, and sp has already decided. */
	return step->walk->arch->call_push && !step->walk->space->jit_runtimes &&
	       step->info->function && !is_near_start(step->info) &&
	       uwc_stack_word(stack, fp - stack->word_size, &context) &&
	       uwc_stack_word(stack, fp - 2 * (uint64_t)stack->word_size, &function) &&
	       uwc_stack_word(stack, fp - 3 * (uint64_t)stack->word_size, &argument_count) &&
	       context & function & 1 && UWC_MIN(context, function) > MAX_V8_ARGUMENTS &&
	       argument_count <= MAX_V8_ARGUMENTS;
}

bool uwc_step_from_jit_code(const struct uwc_step_context *step)
{
	struct uwc_walk *walk = step->walk;
	struct uwc_address_info caller;
	uint16_t method;
	uint64_t fp;

	if (!read_fp(step, &fp))
		return uwc_try_without_record(step, UWC_CHECK_CALL) ||
		       try_frame_records(step, UNWCORE_METHOD_FP);
	if (!step->callee->is_return && is_near_start(step->info) &&
	    (uwc_try_without_record(step, UWC_CHECK_CALL) || try_prologue(step, fp)))
		return true;
	if (is_below_hotspot_frame(step, fp))
		return uwc_step_ends(step->outcome, UNWCORE_END_NO_RULE);

	bool may_lack_record = uwc_try_without_record(step, UWC_CHECK_CALL);

	if (may_lack_record && !is_in_body_of_v8_function(step, fp))
		return true;
	method = may_lack_record || may_skip_jit_caller(step, fp) ? UNWCORE_METHOD_SCAN
								  : UNWCORE_METHOD_FP;
	if (!try_frame_records(step, method))
		return false;
	if (!uwc_walk_find(walk, step->outcome->caller.regs.value[walk->arch->pc], true, &caller) ||
	    !uwc_has_elf_table(&caller))
		return true;
	/* Compiled code calls JIT code only through a pointer. */
	if (uwc_walk_check_call(walk, &caller, step->info) == UWC_CALL_ELSEWHERE)
		return try_frame_below(step, fp, MAX_SEARCHED_BYTES) ||
		       uwc_step_ends(step->outcome, UNWCORE_END_NO_RULE);
	return try_frame_below(step, fp, MAX_STUB_FRAME_BYTES) || try_frame_records(step, method);
}
