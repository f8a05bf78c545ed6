/* SPDX-License-Identifier: MIT */
/* What a JIT compiler says of its code, in a perf map or a jitdump. */
#pragma once

#include "tables/rules.h"

/* Pointers last until the next look-up. */
struct uwc_jit_function {
	struct uwc_range range;
	uint64_t first_time; /* inclusive; 0 and UINT64_MAX where the address had no other use */
	uint64_t last_time;
	const char *name;
	const char *file; /* of the address that was asked for, or NULL */
	uint32_t line;
};

/* The function at `addr` at that time, or with time 0 the latest. */
bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function);
/* Whether any function, at any time, overlaps the range. It looks at all of them. */
bool uwc_jit_has_code(struct uwc_binary *binary, struct uwc_range range);
/*
 * As uwc_rules_find(), from the jitdump's unwind data; `row->function` is set, or zero, even where
 * there is no rule. *timeless tells whether the answer is the same at every time.
 */
bool uwc_jit_rule(struct uwc_binary *binary, uint64_t addr, uint64_t time, struct uwc_row *row,
		  bool *timeless);
