/* SPDX-License-Identifier: MIT */
/* Between DWARF expressions and sums with a multiple of VG. */
#include "tables/cfi/scalable.h"

#include <dwarf.h>
#include <string.h>

#define MAX_DEPTH 5
#define MAX_NUMBER (1 << 28)

struct reducer {
	struct uwc_cursor ops; /* fails also where the expression is no sum */
	struct uwc_scalable_sum stack[MAX_DEPTH];
	size_t depth;
};

static bool is_small(int64_t number)
{
	return number > -MAX_NUMBER && number < MAX_NUMBER;
}

static void push(struct reducer *reducer, uint8_t base, int64_t offset, int64_t vg_factor)
{
	if (reducer->depth == MAX_DEPTH || !is_small(offset) || !is_small(vg_factor))
		reducer->ops.failed = true;
	else
		reducer->stack[reducer->depth++] =
			(struct uwc_scalable_sum){ base, (int32_t)offset, (int32_t)vg_factor };
}

static struct uwc_scalable_sum pop(struct reducer *reducer)
{
	if (reducer->depth)
		return reducer->stack[--reducer->depth];
	reducer->ops.failed = true;
	return (struct uwc_scalable_sum){ .base = UWC_NO_REG };
}

static void add(struct reducer *reducer, int sign)
{
	struct uwc_scalable_sum right = pop(reducer);
	struct uwc_scalable_sum left = pop(reducer);

	reducer->ops.failed |= right.base != UWC_NO_REG && (left.base != UWC_NO_REG || sign < 0);
	push(reducer, left.base == UWC_NO_REG ? right.base : left.base,
	     left.offset + sign * right.offset, left.vg_factor + sign * right.vg_factor);
}

static void multiply(struct reducer *reducer)
{
	struct uwc_scalable_sum right = pop(reducer);
	struct uwc_scalable_sum left = pop(reducer);

	reducer->ops.failed |= left.base != UWC_NO_REG || right.base != UWC_NO_REG ||
			       (left.vg_factor && right.vg_factor);
	push(reducer, UWC_NO_REG, (int64_t)left.offset * right.offset,
	     (int64_t)left.offset * right.vg_factor + (int64_t)left.vg_factor * right.offset);
}

/* The number that an operation pushes. It fails the cursor if it is no such operation. */
static int64_t take_constant(struct uwc_cursor *ops, uint8_t op)
{
	switch (op) {
	case DW_OP_const1u:
		return uwc_take_u8(ops);
	case DW_OP_const1s:
		return uwc_sign_extend(uwc_take_u8(ops), 8);
	case DW_OP_const2u:
		return uwc_take_u16(ops);
	case DW_OP_const2s:
		return uwc_sign_extend(uwc_take_u16(ops), 16);
	case DW_OP_constu:
	case DW_OP_consts:
		return (int64_t)uwc_take_leb128(ops, op == DW_OP_consts);
	default:
		ops->failed |= op < DW_OP_lit0 || op > DW_OP_lit31;
		return op - DW_OP_lit0;
	}
}

static void run_op(struct reducer *reducer, uint8_t op)
{
	struct uwc_cursor *ops = &reducer->ops;

	if (op == DW_OP_plus || op == DW_OP_minus) {
		add(reducer, op == DW_OP_plus ? 1 : -1);
	} else if (op == DW_OP_plus_uconst) {
		push(reducer, UWC_NO_REG, take_constant(ops, DW_OP_constu), 0);
		add(reducer, 1);
	} else if (op == DW_OP_mul) {
		multiply(reducer);
	} else if (op >= DW_OP_breg0 && op <= DW_OP_breg31) {
		push(reducer, op - DW_OP_breg0, take_constant(ops, DW_OP_consts), 0);
	} else if (op == DW_OP_bregx && uwc_take_u8(ops) == UWC_REG_VG) {
		push(reducer, UWC_NO_REG, take_constant(ops, DW_OP_consts), 1);
	} else {
		push(reducer, UWC_NO_REG, take_constant(ops, op), 0);
	}
}

bool uwc_cfi_take_scalable_sum(struct uwc_cursor *ops, bool is_slot, struct uwc_scalable_sum *sum)
{
	uint64_t size = uwc_take_leb128(ops, false);
	const uint8_t *bytes = uwc_take(ops, size);

	if (ops->failed)
		return false;

	struct reducer reducer = { .ops = uwc_cursor_over(bytes, size, false) };

	if (is_slot)
		push(&reducer, UWC_BASE_IS_CFA, 0, 0);
	while (reducer.ops.left && !reducer.ops.failed)
		run_op(&reducer, uwc_take_u8(&reducer.ops));
	*sum = pop(&reducer);
	return !reducer.ops.failed && sum->base != UWC_NO_REG;
}

struct uwc_location uwc_rule_add_scalable_sum(struct uwc_rule *rule, enum uwc_where where,
					      struct uwc_scalable_sum sum)
{
	const struct uwc_location ops[UWC_SCALABLE_SUM_SLOTS] = {
		{ .where = UWC_EXPR_OP,
		  .reg = DW_OP_bregx,
		  .base = sum.base,
		  .offset = sum.offset },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_bregx, .base = UWC_REG_VG },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_consts, .offset = sum.vg_factor },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_mul },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_plus },
	};
	struct uwc_location location = { .where = where,
					 .length = UWC_SCALABLE_SUM_SLOTS,
					 .offset = (int32_t)rule->slot_count };

	memcpy(&rule->slots[rule->slot_count], ops, sizeof(ops));
	rule->slot_count += UWC_SCALABLE_SUM_SLOTS;
	return location;
}
