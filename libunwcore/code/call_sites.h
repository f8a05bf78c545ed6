/* SPDX-License-Identifier: MIT */
/* Functions and who calls them. */
#pragma once

#include "code/code.h"
#include "tables/rules.h"

/* The PLT stub that holds a pc. */
bool uwc_code_stub(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range *range);
/* The function, or the part of one, that holds a pc: by tables, symbols or analysis. */
bool uwc_code_function(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range *range);
/* The vaddr of the first call in it, or 0. */
uint64_t uwc_code_first_call(struct uwc_code *code, const struct uwc_pc *pc);

/* The rest is for architectures with a scanner. */

#define UWC_MAX_TARGETS 32

/* A call through a pointer has neither a target nor a slot. */
struct uwc_call {
	uint64_t return_vaddr;
	uint64_t target; /* of a direct call */
	uint64_t slot;	 /* the GOT slot that it goes through, itself or by a PLT stub */
};

/* The call that ends at a return address. */
bool uwc_code_call_at(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_call *call);
/*
 * The calls in the function that holds a pc, in ascending order. They are found without decoding
 * it, so some are only bytes that look like a call. They last until the next call into `code` other
 * than the two that give targets.
 */
size_t uwc_code_calls_in(struct uwc_code *code, const struct uwc_pc *pc,
			 const struct uwc_call **calls);
/* The same, but only if tables or symbols say that a function starts at the pc. */
size_t uwc_code_calls_from(struct uwc_code *code, const struct uwc_pc *start,
			   const struct uwc_call **calls);
/* The same for the calls within some thirty instructions of a pc. */
size_t uwc_code_calls_near(struct uwc_code *code, const struct uwc_pc *pc,
			   const struct uwc_call **calls);
/* The functions of `exporter` that a slot of the importer's module may be bound to. */
size_t uwc_code_slot_targets(struct uwc_code *code, const struct uwc_pc *importer, uint64_t slot,
			     unwcore_module *exporter, uint64_t targets[UWC_MAX_TARGETS]);
/* The stub and the functions of `module` that a call in the module of `in` may go straight to. */
size_t uwc_code_call_targets(struct uwc_code *code, const struct uwc_pc *in,
			     const struct uwc_call *call, unwcore_module *module,
			     uint64_t targets[UWC_MAX_TARGETS + 1]);

/*
 * Cheaper forms of uwc_code_check_call(). The first is for the function or stub that starts at
 * `entry`. It looks into no function, and so says ELSEWHERE of a call that goes on by a tail call.
 * The second follows the jumps of a few functions, but no paths through them. It says UNKNOWN where
 * a function is too long for all of its jumps to be found that way.
 */
enum uwc_verdict uwc_code_check_direct_call(struct uwc_code *code, const struct uwc_pc *caller,
					    const struct uwc_pc *entry);
enum uwc_verdict uwc_code_check_tail_call(struct uwc_code *code, const struct uwc_pc *caller,
					  const struct uwc_pc *callee);
/* Whether the jumps alone show that the call leads to the callee. */
bool uwc_code_reaches_by_jumps(struct uwc_code *code, const struct uwc_pc *caller,
			       const struct uwc_pc *callee);
/* Where the short function at `start` jumps to in its module. Fills at most `capacity`. */
size_t uwc_code_tail_calls(struct uwc_code *code, const struct uwc_pc *start, uint64_t *targets,
			   size_t capacity);

/* How much of a module to index for the calls near a pc. */
enum uwc_index_extent {
	UWC_INDEX_NEARBY,
	UWC_INDEX_WHOLE_IF_SMALL
};

struct uwc_range uwc_code_index_range(struct uwc_code *code, const struct uwc_pc *pc,
				      enum uwc_index_extent extent);
/*
 * The calls within uwc_code_index_range() of `near` that lead to the function or stub that holds
 * `callee`: directly, through the PLT or the GOT, by IFUNCs and by jumps. Fills at most `capacity`
 * with their vaddrs, and returns how many it filled.
 */
size_t uwc_code_callers(struct uwc_code *code, const struct uwc_pc *near,
			enum uwc_index_extent extent, const struct uwc_pc *callee, uint64_t *vaddrs,
			size_t capacity);
