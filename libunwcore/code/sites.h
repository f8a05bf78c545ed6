/* SPDX-License-Identifier: MIT */
/* Functions and who calls them. Call these with no module locked. */
#pragma once

#include "code/code.h"
#include "rules/rules.h"

/* The PLT stub that holds a place. */
bool uwc_code_stub(const struct uwc_place *place, struct uwc_range *range);
/* The function, or the part of one, that holds a place: by tables, symbols or analysis. */
bool uwc_code_function(struct uwc_code *code, const struct uwc_place *place,
		       struct uwc_range *range);
/* The vaddr of the first call in it, or 0. */
uint64_t uwc_code_first_call(struct uwc_code *code, const struct uwc_place *place);

/* The rest is for architectures with a `fixup` hook. */

enum uwc_call_kind {
	UWC_CALLS_FUNCTION, /* of the same module */
	UWC_CALLS_IMPORT,   /* by a PLT stub or a GOT slot */
	UWC_CALLS_POINTER
};

struct uwc_call {
	uint64_t return_vaddr;
	int32_t reach; /* with FUNCTION: from the return address to the callee */
	uint32_t kind; /* enum uwc_call_kind */
};

/* The call that ends at a return address. */
bool uwc_code_call_at(struct uwc_code *code, const struct uwc_place *place, struct uwc_call *call);
/*
 * The calls in the function that holds a place, in ascending order. They are found without decoding
 * it, so some are only bytes that look like a call. They last until the next call into `code`.
 */
size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_place *place,
			 const struct uwc_call **calls);
/* Whether decoding the bytes before a place comes to an instruction that starts there. */
bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_place *place);
/*
 * The calls in module `in` that lead to the function or stub that holds `callee`: directly, through
 * the PLT or the GOT, by IFUNCs and by jumps. Fills at most `capacity` with their vaddrs, and returns
 * how many there are. The first use indexes the callee's module, and `in` if that imports it.
 */
size_t uwc_code_callers(struct uwc_code *code, unwcore_module *in, const struct uwc_place *callee,
			uint64_t *vaddrs, size_t capacity);
