/* SPDX-License-Identifier: MIT */
/* A binary's unwind tables, each opened when it is first needed. */
#pragma once

#include "binary/binary.h"

struct uwc_row {
	struct uwc_range function;
	uint32_t method;   /* enum unwcore_method */
	bool has_epilogue; /* the table is seen to follow the function out of its frame */
	struct uwc_rule rule;
};

/* The rule at `vaddr`. False if no table has one. */
bool uwc_rules_find(struct uwc_binary *binary, uint64_t vaddr, struct uwc_row *row);
/*
 * The code that one table entry covers. If none covers `vaddr`, returns false with the gap between
 * entries that holds it, which is all addresses where there are no tables.
 */
bool uwc_rules_function(struct uwc_binary *binary, uint64_t vaddr, struct uwc_range *function);
