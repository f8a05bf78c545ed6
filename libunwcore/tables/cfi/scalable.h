/* SPDX-License-Identifier: MIT */
/*
 * The expressions that describe a frame with SVE vectors in it. libdw could compile them, but would
 * take GCC at its word, which is wrong in two ways:
 *
 *     stp   x29, x30, [sp]     DW_CFA_expression: x30 is at sp + 8
 *     addvl sp, sp, #-18       GCC gives the new CFA, but not the new place of x30
 *     ...
 *     addvl sp, sp, #19        DW_CFA_def_cfa_offset, which DWARF forbids after an expression
 *
 * So the interpreter reduces each expression to a sum, and keeps a slot's distance from the CFA.
 */
#pragma once

#include "arch/rule.h"
#include "base/bytes.h"

#define UWC_BASE_IS_CFA UWC_MAX_REGS

/* base + offset + vg_factor * VG */
struct uwc_scalable_sum {
	uint8_t base; /* a register, UWC_BASE_IS_CFA, or UWC_NO_REG */
	int32_t offset;
	int32_t vg_factor;
};

/*
 * Takes an expression and its length. That of a slot starts with the CFA on the stack. False unless
 * it is such a sum, with a base, and with numbers that are small enough to be added.
 */
bool uwc_cfi_take_scalable_sum(struct uwc_cursor *ops, bool is_slot, struct uwc_scalable_sum *sum);

#define UWC_SCALABLE_SUM_SLOTS 5

/* Appends the expression for a sum on a register, for which the rule must have room. */
struct uwc_location uwc_rule_add_scalable_sum(struct uwc_rule *rule, enum uwc_where where,
					      struct uwc_scalable_sum sum);
