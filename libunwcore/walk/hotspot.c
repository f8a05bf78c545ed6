/* SPDX-License-Identifier: MIT */
#include "walk/hotspot.h"

#include "walk/frame_pointer.h"

/* Words below fp in a frame of HotSpot's interpreter, on x86_64 and AArch64. */
#define HOTSPOT_LAST_SP_SLOT 2
#define HOTSPOT_FIXED_SLOTS 7
/* An adapter copies the arguments of a compiled method below that sp. */
#define MAX_ADAPTER_BYTES 256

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

bool uwc_hotspot_has_just_called(const struct uwc_stack *stack, uint64_t sp, uint64_t fp)
{
	return interpreter_last_sp(stack, fp) == sp + stack->word_size;
}

bool uwc_is_below_hotspot_interpreter(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
	uint64_t last_sp = interpreter_last_sp(&walk->stack, fp);
	uint64_t record;

	if (last_sp <= sp)
		return false;
	record = uwc_find_pushed_record(walk, pc, UWC_MAX(sp, last_sp - MAX_ADAPTER_BYTES), fp);
	return record && record < last_sp;
}

bool uwc_is_below_hotspot_call_stub(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
	const struct uwc_mapping *mapping;
	uint64_t ra;

	return uwc_stack_word(&walk->stack, fp + walk->stack.word_size, &ra) &&
	       (mapping = uwc_space_find(walk->space, ra)) != NULL &&
	       uwc_module_identity(mapping->module)->jit_runtime == UWC_JIT_HOTSPOT &&
	       uwc_find_pushed_record(walk, pc, sp, fp);
}
