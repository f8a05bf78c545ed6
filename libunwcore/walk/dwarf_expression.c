/* SPDX-License-Identifier: MIT */
/* The operations that CFI may use (DWARF 5, 2.5.1 and 6.4.2). */
#include "walk/dwarf_expression.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define MAX_STEPS 1024

struct evaluator {
	const struct uwc_rule_context *context;
	uint64_t values[MAX_DEPTH];
	size_t depth;
	enum uwc_step step; /* the first failure */
};

static uint64_t fail(struct evaluator *evaluator, enum uwc_step step)
{
	if (evaluator->step == UWC_STEP_OK)
		evaluator->step = step;
	return 0;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth == MAX_DEPTH)
		fail(evaluator, UWC_STEP_BAD);
	else
		evaluator->values[evaluator->depth++] =
			evaluator->context->stack->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t pop(struct evaluator *evaluator)
{
	return evaluator->depth ? evaluator->values[--evaluator->depth]
				: fail(evaluator, UWC_STEP_BAD);
}

static uint64_t pick(struct evaluator *evaluator, size_t from_top)
{
	return from_top < evaluator->depth ? evaluator->values[evaluator->depth - 1 - from_top]
					   : fail(evaluator, UWC_STEP_BAD);
}

static int64_t as_signed(const struct evaluator *evaluator, uint64_t value)
{
	return evaluator->context->stack->word_size == 4 ? (int32_t)value : (int64_t)value;
}

static uint64_t load(struct evaluator *evaluator, uint64_t addr, uint32_t size)
{
	const struct uwc_stack *stack = evaluator->context->stack;
	uint64_t word = 0;

	if (size == 0 || size > stack->word_size)
		return fail(evaluator, UWC_STEP_BAD);
	fail(evaluator, uwc_stack_load(stack, addr, &word));
	return size < 8 ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

static uint64_t read_register(struct evaluator *evaluator, uint8_t reg)
{
	uint64_t value;

	if (uwc_read_register(evaluator->context->regs, reg, &value))
		return value;
	return fail(evaluator, UWC_STEP_NO_REGISTER);
}

static uint64_t combine(struct evaluator *evaluator, uint8_t atom)
{
	uint64_t right = pop(evaluator);
	uint64_t left = pop(evaluator);
	int64_t signed_right = as_signed(evaluator, right);
	int64_t signed_left = as_signed(evaluator, left);

	switch (atom) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (signed_right == -1)
			return 0 - left;
		return signed_right ? (uint64_t)(signed_left / signed_right)
				    : fail(evaluator, UWC_STEP_BAD);
	case DW_OP_mod:
		return right ? left % right : fail(evaluator, UWC_STEP_BAD);
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (uint64_t)(signed_left >> (right < 64 ? right : 63));
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return signed_left < signed_right;
	case DW_OP_le:
		return signed_left <= signed_right;
	case DW_OP_gt:
		return signed_left > signed_right;
	case DW_OP_ge:
		return signed_left >= signed_right;
	default:
		return fail(evaluator, UWC_STEP_BAD);
	}
}

/* The value that an operation pushes, after it has popped its operands. */
static uint64_t produce(struct evaluator *evaluator, struct uwc_location op)
{
	uint64_t top;

	switch (op.reg) {
	case DW_OP_const4u:
		return (uint32_t)op.offset;
	case DW_OP_const1u:
	case DW_OP_const1s:
	case DW_OP_const2u:
	case DW_OP_const2s:
	case DW_OP_const4s:
	case DW_OP_const8u:
	case DW_OP_const8s:
	case DW_OP_constu:
	case DW_OP_consts:
		return (uint64_t)(int64_t)op.offset;
	case DW_OP_call_frame_cfa:
		return evaluator->context->cfa;
	case DW_OP_bregx:
		return read_register(evaluator, op.base) + op.offset;
	case DW_OP_dup:
		return pick(evaluator, 0);
	case DW_OP_over:
		return pick(evaluator, 1);
	case DW_OP_pick:
		return pick(evaluator, (uint32_t)op.offset);
	case DW_OP_deref:
		return load(evaluator, pop(evaluator), evaluator->context->stack->word_size);
	case DW_OP_deref_size:
		return load(evaluator, pop(evaluator), (uint32_t)op.offset);
	case DW_OP_plus_uconst:
		return pop(evaluator) + op.offset;
	case DW_OP_neg:
		return 0 - pop(evaluator);
	case DW_OP_not:
		return ~pop(evaluator);
	case DW_OP_abs:
		top = pop(evaluator);
		return as_signed(evaluator, top) < 0 ? 0 - top : top;
	default:
		if (op.reg >= DW_OP_lit0 && op.reg <= DW_OP_lit31)
			return op.reg - DW_OP_lit0;
		return combine(evaluator, op.reg);
	}
}

/* Moves the top value down, below the next `count`. */
static void sink(struct evaluator *evaluator, size_t count)
{
	if (evaluator->depth <= count) {
		fail(evaluator, UWC_STEP_BAD);
		return;
	}

	uint64_t *lowest = &evaluator->values[evaluator->depth - 1 - count];
	uint64_t top = lowest[count];

	memmove(lowest + 1, lowest, count * sizeof(top));
	*lowest = top;
}

enum uwc_step uwc_expr_evaluate(const struct uwc_rule_context *context,
				struct uwc_location expression, uint64_t *result)
{
	const struct uwc_rule *rule = context->rule;
	struct evaluator evaluator = { .context = context };
	size_t first = (uint32_t)expression.offset;
	size_t next = 0;

	if (first > rule->slot_count || expression.length > rule->slot_count - first)
		return UWC_STEP_BAD;
	for (unsigned steps = 0; next < expression.length && evaluator.step == UWC_STEP_OK;
	     steps++) {
		struct uwc_location op = rule->slots[first + next++];

		if (steps == MAX_STEPS)
			return UWC_STEP_BAD;
		if (op.reg == DW_OP_skip || op.reg == DW_OP_bra) {
			if (op.reg == DW_OP_skip || pop(&evaluator))
				next = (uint32_t)op.offset;
		} else if (op.reg == DW_OP_swap || op.reg == DW_OP_rot) {
			sink(&evaluator, op.reg == DW_OP_swap ? 1 : 2);
		} else if (op.reg == DW_OP_drop) {
			pop(&evaluator);
		} else if (op.reg != DW_OP_nop) {
			push(&evaluator, produce(&evaluator, op));
		}
	}
	*result = pop(&evaluator);
	return evaluator.step;
}
