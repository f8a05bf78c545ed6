/* SPDX-License-Identifier: MIT */
/*
 * Who calls what, and where jumps go. Call these with no module locked. Those with a `capacity`
 * return how many elements they filled.
 */
#pragma once

#include "code/code.h"
#include "rules/rules.h"

struct uwc_site {
	uint64_t vaddr;	 /* of the instruction; add `length` for the return address */
	uint64_t target; /* if indirect: the word that it goes through, or 0 if that is not fixed */
	uint8_t length;
	uint8_t flow; /* UWC_FLOW_CALL or UWC_FLOW_JUMP */
	bool indirect;
};

/*
 * The calls in module `in` that lead to the function or stub that holds `callee`: directly, through
 * the PLT or the GOT, by IFUNCs and by jumps. The first use indexes the callee's module, and `in`
 * if it imports the function. Finds nothing for an architecture without `find_branch`.
 */
size_t uwc_code_callers(struct uwc_code *code, unwcore_module *in, const struct uwc_place *callee,
			struct uwc_site *sites, size_t capacity);
/* Whether that function, or one that jumps to it, may be called through a pointer. */
bool uwc_code_address_taken(struct uwc_code *code, const struct uwc_place *place);

/* The function, or the part of one, that holds a place: by tables, symbols or analysis. */
bool uwc_code_function(struct uwc_code *code, const struct uwc_place *place,
		       struct uwc_range *range);
/* The calls within it. */
size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_site *sites, size_t capacity);
/* The distinct code pointers in the table that the indirect jump at a place goes through. */
size_t uwc_code_jump_targets(struct uwc_code *code, const struct uwc_place *jump, uint64_t *targets,
			     size_t capacity);
