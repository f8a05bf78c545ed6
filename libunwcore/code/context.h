/* SPDX-License-Identifier: MIT */
/* The inside of struct uwc_code, and what a module's tables and symbols say of its layout. */
#pragma once

#include "base/memo.h"
#include "code/byte_cache.h"
#include "code/call_sites.h"
#include "code/code.h"
#include "code/insn_cache.h"

/* Of the functions that an optimising compiler writes. */
#define UWC_USUAL_ALIGNMENT 16

/* What the memo is asked about an address in a module. */
enum uwc_question {
	UWC_ASK_LAYOUT,
	UWC_ASK_BINDING,
	UWC_ASK_RETURNS,
	UWC_ASK_CALLEE_POPS,
	UWC_ASK_CALL_POPS,
	UWC_ASK_KEEPS_ALIGNMENT,
	UWC_ASK_REPLACES_SP,
	UWC_ASK_SWITCHED,
	UWC_ASK_RECORD_MADE,
	UWC_ASK_REACHABLE,
	UWC_ASK_FUNCTION_STARTS,
	UWC_ASK_FUNCTION_RULES,
	UWC_ASK_FUNCTION,
	UWC_ASK_CALLS,
	UWC_ASK_ANALYSED_CALLS,
	UWC_ASK_NEAR_CALLS,
	UWC_ASK_ENDS_CALL,
	UWC_ASK_EXITS,
	UWC_ASK_ENTRIES,
	UWC_ASK_CALLERS,
	UWC_ASK_CALL_OF,
	UWC_ASK_TARGETS,
	UWC_ASK_IFUNC_TARGETS,
	UWC_ASK_STUBS,
	UWC_ASK_RESOLVED_SLOTS,
	UWC_ASK_RULES,
	UWC_ASK_RULES_AT_RETURN,
	UWC_ASK_RULES_IN_ANY_MODE
};

static inline struct uwc_memo_key uwc_question_key(enum uwc_question question,
						   const unwcore_module *module, uint64_t vaddr)
{
	return (struct uwc_memo_key){ vaddr, uwc_module_identity(module)->serial, question };
}

/* Folds a second module into the `vaddr` of a key, for a question about two modules. */
static inline uint64_t uwc_memo_key_with(uint64_t vaddr, const unwcore_module *other)
{
	return vaddr ^ (uint64_t)uwc_module_identity(other)->serial << 40;
}

/* Exploring a frame stops at each call to explore the callee, so there is an explorer for each. */
enum uwc_explorer_use {
	UWC_EXPLORER_FRAME,
	UWC_EXPLORER_CALLEE,
	UWC_EXPLORER_USES
};

struct uwc_code {
	struct uwc_account *account; /* the worker's */
	struct uwc_byte_cache bytes;
	struct uwc_insn_cache insns;
	struct uwc_memo memo;
	struct uwc_memo paths; /* of skids; apart, since they are many and soon found again */
	struct uwc_explorer *explorers[UWC_EXPLORER_USES];
};

/* Another instruction of the same module, named by a code pointer with its mode bits. */
static inline struct uwc_pc uwc_pc_at(const struct uwc_pc *other, uint64_t pointer)
{
	uint64_t mode_mask = other->arch->mode_mask;

	return (struct uwc_pc){ .arch = other->arch,
				.module = other->module,
				.vaddr = pointer & ~mode_mask,
				.state = pointer & mode_mask,
				.state_known = true };
}

static inline struct uwc_pc uwc_pc_with_mode(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_pc known = *pc;

	known.state = uwc_code_mode(code, pc);
	known.state_known = true;
	return known;
}

static inline uint64_t uwc_pc_pointer(const struct uwc_pc *pc)
{
	return pc->vaddr | (pc->state & pc->arch->mode_mask);
}

/* The address to look up: the pc, or the byte before a return address. */
static inline uint64_t uwc_pc_lookup_vaddr(const struct uwc_pc *pc)
{
	return pc->vaddr - pc->is_return;
}

static inline uint64_t uwc_insn_target(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	return insn->target | (insn->target_state & arch->mode_mask);
}

/* The fixed word that an indirect call or jump goes through, or 0. */
static inline uint64_t uwc_insn_slot(const struct uwc_insn *insn)
{
	const struct uwc_op *op = &insn->ops[0];
	bool is_fixed = insn->op_count == 1 && op->kind == UWC_OP_LOAD && op->base == UWC_NO_REG &&
			op->index == UWC_NO_REG;

	return is_fixed ? (uint64_t)op->imm : 0;
}

/* Whether the operation loads from a fixed vaddr, which is its `imm`. */
static inline bool uwc_op_loads_literal(const struct uwc_op *op)
{
	return op->kind == UWC_OP_LOAD && (op->flags & UWC_OP_VADDR) && op->base == UWC_NO_REG &&
	       op->index == UWC_NO_REG;
}

static inline bool uwc_code_executable(struct uwc_code *code, unwcore_module *module,
				       uint64_t vaddr)
{
	return uwc_byte_cache_access(&code->bytes, module, vaddr) & UWC_ACCESS_EXECUTE;
}

/* An unsigned number of `width` bytes from the image. */
bool uwc_code_number(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, size_t width,
		     uint64_t *number);
/* Up to `before` bytes that end at the pc, and up to `after` from it on. */
struct uwc_bytes uwc_code_around(struct uwc_code *code, const struct uwc_pc *pc, uint8_t *buffer,
				 size_t before, size_t after);
/* Counts through the ways to read a call that ends at the pc. */
bool uwc_code_call_before(struct uwc_code *code, const struct uwc_pc *pc, unsigned choice,
			  struct uwc_insn *call);

/*
 * If the instruction, which ends at `end`, calls a pc thunk: replaces it by one that sets the
 * thunk's register, and returns true. Only with the idiom `has_pc_thunks`.
 */
bool uwc_code_inline_pc_thunk(struct uwc_code *code, const struct uwc_pc *in, uint64_t end,
			      struct uwc_insn *insn);

/* The bytes of arguments that a callee pops. The two differ where that rests on a guess. */
struct uwc_pops {
	int32_t likely;
	int32_t possible;
};

/* For a call that ends at `after`. Only with the idiom `callees_pop_arguments`. */
struct uwc_pops uwc_code_call_pops(struct uwc_code *code, const struct uwc_pc *after,
				   const struct uwc_insn *call);

/* The bytes that a return instruction pops besides its address. */
static inline int32_t uwc_return_pops(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	return arch->idioms.callees_pop_arguments && insn->flow == UWC_FLOW_RETURN
		       ? (int32_t)insn->ops[insn->op_count - 1].imm - arch->call_push
		       : 0;
}

/* For a pc between the two parts of a far jump, that of the first; any other pc as it is. */
struct uwc_pc uwc_before_far_jump(struct uwc_code *code, const struct uwc_pc *pc);

struct uwc_bounds {
	struct uwc_range range;
	bool exact;	/* the range is one function or one part of it; else it may hold many */
	uint64_t first; /* range.start with its mode bits, if a function starts there; or 0 */
};

struct uwc_bounds uwc_code_bounds(struct uwc_code *code, const struct uwc_pc *pc);

/*
 * Whether the pc is in a function, by the tables, whose bytes are all alike. Such a copy of a
 * binary has had its code wiped, and says nothing of it.
 */
bool uwc_code_is_blank(struct uwc_code *code, const struct uwc_pc *pc);

/* perf inject --jit makes a file of each function, so direct calls lead from file to file. */
bool uwc_is_jit_injected(const struct uwc_pc *pc);

/* False if only the look of the code can tell the mode. */
bool uwc_code_certain_mode(struct uwc_code *code, const struct uwc_pc *pc, uint16_t *mode);
/* The GOT slot that the PLT stub at a pc jumps through, or 0 if there is no stub. */
uint64_t uwc_code_stub_slot(struct uwc_code *code, const struct uwc_pc *pc);

/* What the loader puts in a word that code calls or jumps through. */
struct uwc_binding {
	bool bound;	  /* false for a plain variable */
	bool ifunc;	  /* `target` is its resolver */
	bool returns;	  /* false for an import that is known not to */
	uint64_t target;  /* or else the function of that name in the same module, or 0 */
	const char *name; /* of an import, or empty */
};

/* NULL if out of memory. It lasts as long as the memo's entries do. */
const struct uwc_binding *uwc_code_binding(struct uwc_code *code, unwcore_module *module,
					   uint64_t slot);
/* The module's PLT stubs, by address. They last as long as the memo's entries do. */
size_t uwc_code_stubs(struct uwc_code *code, unwcore_module *module,
		      const struct uwc_plt_stub **stubs);
/* Where an unbound PLT stub goes, or 0. */
uint64_t uwc_code_lazy_entry(struct uwc_code *code, const struct uwc_pc *pc);
