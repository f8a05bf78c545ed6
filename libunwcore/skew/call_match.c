/* SPDX-License-Identifier: MIT */
/* Turning the verdicts of code/ on calls into matches and their scores. */
#include "skew/call_match.h"

#include "code/call_sites.h"
#include "skew/weights.h"

bool uwc_callee_find(struct uwc_walk *walk, uint64_t addr, bool is_return,
		     struct uwc_callee *callee)
{
	const struct uwc_address_info *info = &callee->info;
	struct uwc_range stub;

	if (!uwc_walk_find(walk, addr, is_return, &callee->info))
		return false;
	callee->start = info->pc;
	callee->start.is_return = false;
	callee->start.vaddr = info->function;
	/* To the tables, a whole PLT is one function. A stub makes no call and saves nothing. */
	if (!is_return && (!info->rule || !info->rule->slot_count) &&
	    uwc_code_stub(walk->code, &info->pc, &stub))
		callee->start.vaddr = stub.start;
	return true;
}

bool uwc_is_in_function(struct uwc_walk *walk, uint64_t addr, bool is_return,
			const struct uwc_address_info *other)
{
	struct uwc_address_info info;

	return other->function && addr >= uwc_runtime_addr(other, other->function) &&
	       uwc_walk_find(walk, addr, is_return, &info) && uwc_same_function(&info, other);
}

/* The kernel makes a signal handler return to a trampoline, which follows no call. */
static bool is_trampoline(struct uwc_walk *walk, const struct uwc_pc *pc)
{
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	struct uwc_bytes code = { bytes, 0, pc->vaddr };
	struct uwc_rule rule;

	code.size = uwc_code_read(walk->code, pc->module, pc->vaddr, bytes, sizeof(bytes));
	return pc->arch->signal_rule(code, pc->vaddr, &rule);
}

enum uwc_call_match uwc_match_call(struct uwc_walk *walk, uint64_t word,
				   const struct uwc_callee *callee)
{
	struct uwc_pc caller;

	if (!uwc_walk_locate(walk, word, &caller))
		return UWC_MATCH_NONE;
	if (!caller.module)
		return UWC_MATCH_UNKNOWN;
	switch (uwc_code_check_direct_call(walk->code, &caller, &callee->start)) {
	case UWC_CALL_REACHES:
		return UWC_MATCH_DIRECT;
	case UWC_CALL_POSSIBLE:
		return UWC_MATCH_POINTER;
	case UWC_CALL_UNKNOWN:
		return UWC_MATCH_UNKNOWN;
	case UWC_CALL_ELSEWHERE:
		return UWC_MATCH_UNCHECKED;
	default:
		return is_trampoline(walk, &caller) ? UWC_MATCH_POINTER : UWC_MATCH_NONE;
	}
}

enum uwc_call_match uwc_match_tail_call(struct uwc_walk *walk,
					const struct uwc_address_info *caller,
					const struct uwc_callee *callee)
{
	switch (uwc_code_check_tail_call(walk->code, &caller->pc, &callee->info.pc)) {
	case UWC_CALL_REACHES:
		return UWC_MATCH_TAIL;
	case UWC_CALL_POSSIBLE:
		return UWC_MATCH_TAIL_POINTER;
	case UWC_CALL_UNKNOWN:
		return UWC_MATCH_UNKNOWN;
	default:
		return UWC_MATCH_ELSEWHERE;
	}
}

uwc_score uwc_match_score(enum uwc_call_match match)
{
	switch (match) {
	case UWC_MATCH_DIRECT:
		return uwc_weights->match_direct;
	case UWC_MATCH_TAIL:
		return uwc_weights->match_tail;
	case UWC_MATCH_POINTER:
		return uwc_weights->match_pointer;
	case UWC_MATCH_TAIL_POINTER:
		return uwc_weights->match_tail_pointer;
	case UWC_MATCH_UNKNOWN:
		return uwc_weights->match_unseen;
	case UWC_MATCH_ELSEWHERE:
		return uwc_weights->match_elsewhere;
	case UWC_MATCH_UNCHECKED:
		return uwc_weights->match_unchecked;
	default:
		return uwc_weights->chain_broken;
	}
}
