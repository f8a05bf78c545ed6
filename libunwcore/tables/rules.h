/* SPDX-License-Identifier: MIT */
/* A locked module's unwind tables, compiled on demand. */
#pragma once

#include "store/module.h"

struct uwc_range {
	uint64_t start;
	uint64_t end;
};

static inline bool uwc_range_has(struct uwc_range range, uint64_t vaddr)
{
	return vaddr >= range.start && vaddr < range.end;
}

struct uwc_row {
	struct uwc_range function;
	uint32_t method;   /* enum unwcore_method */
	bool has_epilogue; /* the table is seen to follow the function out of its frame */
	struct uwc_rule rule;
};

/* The rule at `vaddr`: 1, 0 if no table has one, or UNWCORE_E_NO_MEMORY. */
int uwc_rules_find(struct uwc_binary *binary, uint64_t vaddr, struct uwc_row *row);
/*
 * The code that one table entry covers. If none covers `vaddr`, returns false with the gap between
 * entries that holds it, which is all addresses where there are no tables.
 */
bool uwc_rules_function(struct uwc_binary *binary, uint64_t vaddr, struct uwc_range *function);
