/* SPDX-License-Identifier: MIT */
/*
 * What a module's instructions tell: rules where there is no table, and whether a call can lead to
 * a callee. Every answer is a function of the modules' files alone, never of earlier questions.
 */
#pragma once

#include "store/queries.h"

/* One worker's caches and scratch space. */
struct uwc_code;

/*
 * Its memory is bounded by about `bytes`, and taken only when it is first needed. A failed
 * allocation marks `account`, and any answer may then be wrong until uwc_code_settle().
 */
struct uwc_code *uwc_code_new(struct uwc_account *account, size_t bytes);
void uwc_code_free(struct uwc_code *code);
/*
 * Call it between pieces of work. If the account is marked, this drops what has been learnt since
 * the previous call, keeps all the rest, and clears the mark.
 */
void uwc_code_settle(struct uwc_code *code);
/* Drops everything that is cached. */
void uwc_code_forget(struct uwc_code *code);

/* A pc: the address of an instruction in a module, and how to decode there. */
struct uwc_pc {
	const struct uwc_arch *arch;
	unwcore_module *module;
	uint64_t vaddr; /* without mode bits */
	uint16_t state; /* the decoder's, if `state_known` */
	bool state_known;
	bool is_return; /* a return address: the frame is that of the call before it */
};

static inline uint32_t uwc_pc_kind(const struct uwc_pc *pc)
{
	return uwc_module_identity(pc->module)->id.kind;
}

/* uwc_module_layout(), cached so that the commonest questions about an address take no lock. */
const struct uwc_module_layout *uwc_code_layout(struct uwc_code *code, unwcore_module *module);
/* Copies bytes of the module's image through the worker's cache. Returns how many there were. */
size_t uwc_code_read(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, void *buffer,
		     size_t size);
/* Starts to load the first instructions at a pc into the CPU's cache. */
void uwc_code_prefetch(struct uwc_code *code, const struct uwc_pc *pc);
bool uwc_code_decode(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_insn *insn);
/* The decoder state at a pc, or the likeliest one if it is not known. */
uint16_t uwc_code_mode(struct uwc_code *code, const struct uwc_pc *pc);

/* From worst to best. */
enum uwc_trust {
	UWC_TRUST_GUESS,    /* it rests on an assumption that is often false */
	UWC_TRUST_DOUBTFUL, /* something on the path is unusual for compiled code */
	UWC_TRUST_SURE
};

/* A rule that the instructions give: a root, a signal frame or an ordinary one. */
struct uwc_candidate_rule {
	uint32_t trust;	   /* enum uwc_trust */
	uint64_t function; /* its start, or 0 if that is not known */
	struct uwc_rule rule;
};

/* The likeliest candidate. The search ends as soon as one is sure. */
bool uwc_code_best_rule(struct uwc_code *code, const struct uwc_pc *pc,
			struct uwc_candidate_rule *candidate);
/* `choice` counts from 0 through all candidate rules, likeliest first; false after the last. */
bool uwc_code_candidate_rule(struct uwc_code *code, const struct uwc_pc *pc, unsigned choice,
			     struct uwc_candidate_rule *candidate);
/* Sets the rule, and returns true, only in a signal trampoline or a root. */
bool uwc_code_signal_or_root_rule(struct uwc_code *code, const struct uwc_pc *pc,
				  struct uwc_rule *rule);

/* In a pc thunk, the register that it loads; or else UWC_NO_REG. */
uint8_t uwc_code_pc_thunk_register(struct uwc_code *code, const struct uwc_pc *pc);
/* Gives a rule, and returns true, only in a pc thunk. It keeps even the scratch registers. */
bool uwc_code_pc_thunk_rule(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_rule *rule,
			    uint64_t *start);

/*
 * Replaces a table's rule where the instructions show that it is out of step with a prologue or an
 * epilogue, or where it cannot be true of a call. Returns whether it did.
 */
bool uwc_code_correct_rule(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_rule *rule);
/*
 * Whether a call has overwritten the link register that a table's rule returns by. In a function
 * that never returns, clang does not save it, and the CFI does not say so.
 */
bool uwc_code_link_is_overwritten(struct uwc_code *code, const struct uwc_pc *pc,
				  const struct uwc_rule *rule);

/* What a function has done to sp, on its way to a pc, without its table saying so. */
enum uwc_sp_state {
	UWC_SP_DESCRIBED, /* nothing */
	UWC_SP_REALIGNED, /* moved it by a varying amount */
	UWC_SP_SWITCHED	  /* moved it to another stack */
};

/* `function` is the table's entry that holds the pc. */
enum uwc_sp_state uwc_code_sp_state(struct uwc_code *code, const struct uwc_pc *pc,
				    struct uwc_range function);
/* Whether that state is SWITCHED, or may be, by the module's own tables. The answer is cached. */
bool uwc_code_has_switched_stacks(struct uwc_code *code, const struct uwc_pc *pc);
/*
 * Whether the pc lies between a system call and the branch by which a new thread, whose result is
 * 0, leaves for its root.
 */
bool uwc_code_is_after_clone(struct uwc_code *code, const struct uwc_pc *pc);

/*
 * Whether the function that holds the pc pushes fp and at once points fp there, somewhere before
 * the pc. It tries every byte, and so works with a partial decoder.
 */
bool uwc_code_has_made_record(struct uwc_code *code, const struct uwc_pc *pc);

/* Whether the frame at a pc, which has this rule, is being rewritten to deliver an exception. */
bool uwc_code_delivers_exception(struct uwc_code *code, const struct uwc_pc *pc,
				 const struct uwc_rule *rule);

/* From worst to best. */
enum uwc_verdict {
	UWC_CALL_NONE,	    /* no call ends at the address */
	UWC_CALL_ELSEWHERE, /* a call that cannot lead to the callee */
	UWC_CALL_UNKNOWN,   /* the bytes, or those of an import on the way, are not available */
	UWC_CALL_POSSIBLE,  /* an indirect call, or one that may go on by an indirect jump */
	UWC_CALL_REACHES    /* directly, through the PLT or by tail calls */
};

/* Whether a call ends at `caller`: NONE, UNKNOWN or POSSIBLE. Cheap. */
enum uwc_verdict uwc_code_follows_call(struct uwc_code *code, const struct uwc_pc *caller);
/* Whether no callee's verdict is worse than UNKNOWN, as for a call through a register. Cheap. */
bool uwc_code_may_call_anything(struct uwc_code *code, const struct uwc_pc *caller);
/* Whether the call that ends at `caller` can have made the frame that is at `callee`. */
enum uwc_verdict uwc_code_check_call(struct uwc_code *code, const struct uwc_pc *caller,
				     const struct uwc_pc *callee);
