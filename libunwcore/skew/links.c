/* SPDX-License-Identifier: MIT */
/* Turning the verdicts of code/ on calls into links and their scores. */
#include "skew/links.h"

#include "code/sites.h"
#include "skew/weights.h"

bool uwc_callee_find(struct uwc_walk *walk, uint64_t addr, bool is_return,
		     struct uwc_callee *callee)
{
	const struct uwc_spot *spot = &callee->spot;
	struct uwc_range stub;

	if (!uwc_walk_find(walk, addr, is_return, &callee->spot))
		return false;
	callee->entry = spot->place;
	callee->entry.is_return = false;
	callee->entry.vaddr = spot->function;
	/* To the tables, a whole PLT is one function. A stub makes no call and saves nothing. */
	if (!is_return && (!spot->rule || !spot->rule->slot_count) &&
	    uwc_code_stub(walk->code, &spot->place, &stub))
		callee->entry.vaddr = stub.start;
	return true;
}

bool uwc_is_in_function(struct uwc_walk *walk, uint64_t addr, bool is_return,
			const struct uwc_spot *other)
{
	struct uwc_spot spot;

	return other->function && addr >= uwc_spot_addr(other, other->function) &&
	       uwc_walk_find(walk, addr, is_return, &spot) && uwc_same_function(&spot, other);
}

/* The kernel makes a signal handler return to a trampoline, which follows no call. */
static bool is_trampoline(struct uwc_walk *walk, const struct uwc_place *place)
{
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	struct uwc_bytes code = { bytes, 0, place->vaddr };
	struct uwc_rule rule;

	code.size = uwc_code_read(walk->code, place->module, place->vaddr, bytes, sizeof(bytes));
	return place->arch->signal_rule(code, place->vaddr, &rule);
}

enum uwc_link uwc_link_read(struct uwc_walk *walk, uint64_t word, const struct uwc_callee *callee)
{
	struct uwc_place caller;

	if (!uwc_walk_locate(walk, word, &caller))
		return UWC_LINK_NONE;
	if (!caller.module)
		return UWC_LINK_UNSEEN;
	switch (uwc_code_check_direct_call(walk->code, &caller, &callee->entry)) {
	case UWC_CALL_LEADS:
		return UWC_LINK_DIRECT;
	case UWC_CALL_POSSIBLE:
		return UWC_LINK_POINTER;
	case UWC_CALL_UNSEEN:
		return UWC_LINK_UNSEEN;
	case UWC_CALL_ELSEWHERE:
		return UWC_LINK_UNCHECKED;
	default:
		return is_trampoline(walk, &caller) ? UWC_LINK_POINTER : UWC_LINK_NONE;
	}
}

enum uwc_link uwc_link_check(struct uwc_walk *walk, const struct uwc_spot *caller,
			     const struct uwc_callee *callee)
{
	switch (uwc_code_check_tail_call(walk->code, &caller->place, &callee->spot.place)) {
	case UWC_CALL_LEADS:
		return UWC_LINK_TAIL;
	case UWC_CALL_POSSIBLE:
		return UWC_LINK_OPEN;
	case UWC_CALL_UNSEEN:
		return UWC_LINK_UNSEEN;
	default:
		return UWC_LINK_ELSEWHERE;
	}
}

uwc_score uwc_link_score(enum uwc_link link)
{
	switch (link) {
	case UWC_LINK_DIRECT:
		return uwc_weights->link_direct;
	case UWC_LINK_TAIL:
		return uwc_weights->link_tail;
	case UWC_LINK_POINTER:
		return uwc_weights->link_pointer;
	case UWC_LINK_OPEN:
		return uwc_weights->link_open;
	case UWC_LINK_UNSEEN:
		return uwc_weights->link_unseen;
	case UWC_LINK_ELSEWHERE:
		return uwc_weights->link_elsewhere;
	case UWC_LINK_UNCHECKED:
		return uwc_weights->link_unchecked;
	default:
		return uwc_weights->chain_broken;
	}
}
