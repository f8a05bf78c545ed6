/* SPDX-License-Identifier: MIT */
/*
 * The call frame instructions that say whether and how the return address is signed (DWARF for the
 * Arm 64-bit Architecture, 4.4). A signature is stripped from every return address, so they change
 * no rule.
 */
#pragma once

#include "base/bytes.h"

/* If `op` is one of them: takes its operands, and returns true. */
bool uwc_cfi_skip_signing_op(uint8_t op, struct uwc_cursor *operands);
/* Overwrites each with DW_CFA_nop, for a libdw that is older than they are. */
void uwc_cfi_erase_signing_ops(uint8_t *ops, size_t size);
