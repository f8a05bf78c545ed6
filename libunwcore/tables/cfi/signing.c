/* SPDX-License-Identifier: MIT */
/* Passing over the CFI of pointer authentication. */
#include "tables/cfi/signing.h"

#include <dwarf.h>
#include <string.h>

#include "base/array.h"

/* Each is DW_CFA_AARCH64_ and this name. Most releases of dwarf.h have only the last. */
enum {
	SET_RA_STATE = 0x2b,
	NEGATE_RA_STATE_WITH_PC = 0x2c,
	NEGATE_RA_STATE = 0x2d
};

#define PRIMARY_MASK 0xc0

/* A letter for each operand: a LEB128 number, a block that follows its length, or a fixed size. */
static const char *const operands_of[] = {
	[DW_CFA_nop] = "",
	[DW_CFA_advance_loc1] = "1",
	[DW_CFA_advance_loc2] = "2",
	[DW_CFA_advance_loc4] = "4",
	[DW_CFA_offset_extended] = "nn",
	[DW_CFA_restore_extended] = "n",
	[DW_CFA_undefined] = "n",
	[DW_CFA_same_value] = "n",
	[DW_CFA_register] = "nn",
	[DW_CFA_remember_state] = "",
	[DW_CFA_restore_state] = "",
	[DW_CFA_def_cfa] = "nn",
	[DW_CFA_def_cfa_register] = "n",
	[DW_CFA_def_cfa_offset] = "n",
	[DW_CFA_def_cfa_expression] = "b",
	[DW_CFA_expression] = "nb",
	[DW_CFA_offset_extended_sf] = "nn",
	[DW_CFA_def_cfa_sf] = "nn",
	[DW_CFA_def_cfa_offset_sf] = "n",
	[DW_CFA_val_offset] = "nn",
	[DW_CFA_val_offset_sf] = "nn",
	[DW_CFA_val_expression] = "nb",
	[SET_RA_STATE] = "nn",
	[NEGATE_RA_STATE_WITH_PC] = "",
	[NEGATE_RA_STATE] = "",
	[DW_CFA_GNU_args_size] = "n",
	[DW_CFA_GNU_negative_offset_extended] = "nn",
};

/* Fails the cursor at an operation whose length is not known. */
static void skip_operands(uint8_t op, struct uwc_cursor *cursor)
{
	const char *operand = op < UWC_COUNT(operands_of) ? operands_of[op] : NULL;

	if (op & PRIMARY_MASK)
		operand = (op & PRIMARY_MASK) == DW_CFA_offset ? "n" : "";
	cursor->failed |= !operand;
	for (; !cursor->failed && *operand; operand++) {
		if (*operand == 'n')
			uwc_take_leb128(cursor, false);
		else if (*operand == 'b')
			uwc_take(cursor, uwc_take_leb128(cursor, false));
		else
			uwc_take(cursor, *operand - '0');
	}
}

bool uwc_cfi_skip_signing_op(uint8_t op, struct uwc_cursor *operands)
{
	if (op < SET_RA_STATE || op > NEGATE_RA_STATE)
		return false;
	skip_operands(op, operands);
	return true;
}

void uwc_cfi_erase_signing_ops(uint8_t *ops, size_t size)
{
	struct uwc_cursor cursor = uwc_cursor_over(ops, size, false);

	while (cursor.left && !cursor.failed) {
		size_t start = size - cursor.left;
		uint8_t op = uwc_take_u8(&cursor);

		if (!uwc_cfi_skip_signing_op(op, &cursor))
			skip_operands(op, &cursor);
		else if (!cursor.failed)
			memset(ops + start, DW_CFA_nop, size - cursor.left - start);
	}
}
