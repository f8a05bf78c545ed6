/* SPDX-License-Identifier: MIT */
/* Steps in code that may have no frame record of its own, so that fp is an ancestor's. */
#pragma once

#include "walk/try_rule.h"

/* Tries a leaf that has yet to point fp at its frame record, or has popped it. */
bool uwc_try_without_record(const struct uwc_step_context *step, enum uwc_caller_check check);

/* Whether the address is in compiled code with CFI. A step from JIT code to it is checked more. */
static inline bool uwc_has_elf_table(const struct uwc_address_info *info)
{
	return info->rule && info->method == UNWCORE_METHOD_CFI &&
	       uwc_pc_kind(&info->pc) != UNWCORE_MODULE_JIT;
}

/* The step out of JIT code that has no table. Without a caller, the outcome has the end. */
bool uwc_step_from_jit_code(const struct uwc_step_context *step);

/*
 * The address of the first record between `from` and fp that a callee of fp's owner may have
 * pushed, or else 0. It may well be stale. One that returns to `pc` is of an earlier call from
 * there.
 */
uint64_t uwc_find_pushed_record(struct uwc_walk *walk, uint64_t pc, uint64_t from, uint64_t fp);
