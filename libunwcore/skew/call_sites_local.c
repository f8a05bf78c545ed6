/* SPDX-License-Identifier: MIT */
/*
 * Finding the caller of a function that has returned, and whose return address is therefore gone.
 * A return address that is still in the dump names two functions, which have few calls to search:
 * the one that holds it, and the one that it called.
 *
 *             | return address |  in g, after `call f`
 *     sp      | f's frame      |  f has a `call leaf`, after which its frame has this size
 *     sp - 8  |     (gone)     |
 */
#include "code/call_sites.h"
#include "skew/site_sources.h"

/* The work of reading a list of calls, in instructions followed. */
#define LIST_WORK 8
#define CALLS_PER_WORK 8

#define BEST_CHAIN_FRAMES 2
#define MAX_TAIL_CALLS 4
#define MAX_CALLEES 48
/* Of one function. */
#define MAX_SITES 32
#define MAX_UNLIKELY_SITES 8
/* Unlikely calls are tried only in the functions that so many return addresses name. */
#define MAX_UNLIKELY_RETURNS 6

static bool leads_to(struct uwc_code *code, const struct uwc_pc *in, const struct uwc_call *call,
		     const struct uwc_pc *entry)
{
	uint64_t targets[UWC_MAX_TARGETS + 1];

	if (!call->slot)
		return call->target && call->target == entry->vaddr && in->module == entry->module;
	for (size_t i = uwc_code_call_targets(code, in, call, entry->module, targets); i > 0; i--)
		if (targets[i - 1] == entry->vaddr)
			return true;
	return false;
}

/* The prior of a call that a source has found. */
static uwc_score weigh_site(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
			    const struct uwc_pc *site, enum uwc_site_source source)
{
	struct uwc_code *code = search->walk.code;

	if (source != UWC_SITES_POINTERS && source != UWC_SITES_TAIL_CALLS)
		return uwc_weights->site_direct;
	search->work += LIST_WORK;
	/* Bytes within other instructions often look like a call. */
	if (!uwc_code_ends_call(code, site))
		return UWC_IMPOSSIBLE;
	if (source == UWC_SITES_POINTERS)
		return uwc_weights->site_pointer;
	search->work += LIST_WORK;
	switch (uwc_code_check_tail_call(code, site, &from->inner.last.info.pc)) {
	case UWC_CALL_REACHES:
		return uwc_weights->site_direct;
	case UWC_CALL_POSSIBLE:
		return uwc_weights->site_tail_pointer;
	case UWC_CALL_UNKNOWN:
		return uwc_weights->site_unseen;
	default:
		return UWC_IMPOSSIBLE;
	}
}

/* Tries those of a function's calls that are the source's, backwards from the named pc. */
static void try_calls(struct uwc_skew_search *search, struct uwc_returned_frame *from,
		      const struct uwc_search_origin *function, const struct uwc_call *calls,
		      size_t total, enum uwc_site_source source)
{
	bool is_unlikely = source == UWC_SITES_POINTERS || source == UWC_SITES_TAIL_CALLS;
	size_t at = uwc_count_up_to(calls, total, sizeof(*calls), function->pc.vaddr);
	size_t last = from->tried_count + (is_unlikely ? MAX_UNLIKELY_SITES : MAX_SITES);
	struct uwc_pc site = function->pc;
	uint64_t vaddrs[MAX_SITES];
	size_t count = 0;

	for (size_t left = total; left > 0 && count < MAX_SITES; left--) {
		const struct uwc_call *call = &calls[at = (at ? at : total) - 1];
		bool by_pointer = !call->target && !call->slot;

		if (is_unlikely ? by_pointer == (source == UWC_SITES_POINTERS)
				: leads_to(search->walk.code, &site, call, &from->inner.last.start))
			vaddrs[count++] = call->return_vaddr;
	}
	search->work += LIST_WORK + total / CALLS_PER_WORK;
	site.is_return = true;
	for (size_t i = 0; i < count; i++) {
		site.vaddr = vaddrs[i];

		uwc_score prior = weigh_site(search, from, &site, source);

		if (from->tried_count < last || prior >= uwc_weights->site_direct)
			uwc_try_call_site(search, from, function->bias + site.vaddr, prior,
					  UNWCORE_METHOD_INFERRED);
	}
}

static void try_function(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			 const struct uwc_search_origin *function, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = uwc_code_calls_in(search->walk.code, &function->pc, &calls);

	try_calls(search, from, function, calls, count, source);
}

/* For the target of what may only look like a call or a jump. */
static void try_start(struct uwc_skew_search *search, struct uwc_returned_frame *from,
		      const struct uwc_search_origin *start, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = uwc_code_calls_from(search->walk.code, &start->pc, &calls);

	search->work += LIST_WORK;
	try_calls(search, from, start, calls, count, source);
}

/* The caller has gone on to this pc since the return, so its call is not far away. */
static void try_before(struct uwc_skew_search *search, struct uwc_returned_frame *from,
		       const struct uwc_search_origin *pc, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = (from->skid.max <= UWC_SHORT_SKID ? uwc_code_calls_near : uwc_code_calls_in)(
		search->walk.code, &pc->pc, &calls);

	try_calls(search, from, pc, calls, count, source);
}

/* The function of a module, given by any pc in it, that a call goes to; or 0. */
static uint64_t target_in(struct uwc_code *code, const struct uwc_pc *caller,
			  const struct uwc_call *call, const struct uwc_pc *module)
{
	uint64_t targets[UWC_MAX_TARGETS + 1];

	if (!call->slot)
		return module->module == caller->module ? call->target : 0;
	return module->module && uwc_code_slot_targets(code, caller, call->slot, module->module,
						       targets)
		       ? targets[0]
		       : 0;
}

bool uwc_find_called(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
		     const struct uwc_search_origin *caller, struct uwc_search_origin *called)
{
	struct uwc_code *code = search->walk.code;
	const struct uwc_return_address *found;
	struct uwc_call call;
	uint64_t target;

	if (!caller->pc.is_return || !uwc_code_call_at(code, &caller->pc, &call))
		return false;
	*called = *caller;
	target = target_in(code, &caller->pc, &call, &called->pc);
	if (!target && call.slot) {
		*called = uwc_origin_from_info(&from->inner.last.info);
		target = target_in(code, &caller->pc, &call, &called->pc);
	}
	for (size_t i = 0; !target && call.slot && i < UWC_FIRST_RETURN_ADDRESSES &&
			   (found = uwc_nth_return_address(search, i));
	     i++) {
		*called = uwc_origin_from_dump(found);
		target = target_in(code, &caller->pc, &call, &called->pc);
	}
	called->pc.vaddr = target;
	called->pc.is_return = false;
	return target;
}

/* The caller may have returned too. Then it is one of the functions that this one calls. */
static void try_callees(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			const struct uwc_search_origin *outer, bool only_near)
{
	const struct uwc_call *calls;
	size_t total = (only_near ? uwc_code_calls_near : uwc_code_calls_in)(search->walk.code,
									     &outer->pc, &calls);
	uint64_t targets[MAX_CALLEES];
	struct uwc_search_origin inner = *outer;
	size_t count = 0;

	for (const struct uwc_call *call = calls; call < calls + total && count < MAX_CALLEES;
	     call++) {
		uint64_t target = target_in(search->walk.code, &outer->pc, call, &outer->pc);
		size_t known = 0;

		while (known < count && targets[known] != target)
			known++;
		if (known == count && target)
			targets[count++] = target;
	}
	inner.pc.is_return = false;
	for (size_t i = 0; i < count; i++) {
		inner.pc.vaddr = targets[i];
		try_start(search, from, &inner, UWC_SITES_CALLEES);
	}
}

/* Tries the function that holds a return address, the one that it called, and its tail calls. */
static void try_sites_around(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			     struct uwc_search_origin holder, enum uwc_site_source source)
{
	uint64_t targets[MAX_TAIL_CALLS];
	struct uwc_search_origin called;
	size_t count;

	if (!holder.pc.module)
		return;
	if (source == UWC_SITES_CALLEES) {
		try_callees(search, from, &holder, true);
		if (uwc_find_called(search, from, &holder, &called))
			try_callees(search, from, &called, false);
		return;
	}
	try_before(search, from, &holder, source);
	if (!uwc_find_called(search, from, &holder, &called) ||
	    (source == UWC_SITES_BEST_CHAIN && called.pc.vaddr == from->inner.last.start.vaddr))
		return;
	try_function(search, from, &called, source);
	count = source != UWC_SITES_BEST_CHAIN ? uwc_code_tail_calls(search->walk.code, &called.pc,
								     targets, MAX_TAIL_CALLS)
					       : 0;
	for (size_t i = 0; i < count; i++) {
		called.pc.vaddr = targets[i];
		try_start(search, from, &called, source);
	}
}

/*
 * A return slot's word that does not prove its match may be from the caller's next call. The true
 * call is then mostly the one before it, whatever its kind.
 */
static void try_previous_call(struct uwc_skew_search *search, struct uwc_returned_frame *from)
{
	uint64_t word = from->caller.regs.value[search->walk.arch->pc];
	const struct uwc_call *calls;
	struct uwc_pc pc;

	if (!word || !uwc_walk_locate(&search->walk, word, &pc) || !pc.module ||
	    uwc_match_call(&search->walk, word, &from->inner.last) == UWC_MATCH_DIRECT)
		return;

	size_t count = uwc_code_calls_near(search->walk.code, &pc, &calls);
	size_t before = uwc_count_up_to(calls, count, sizeof(*calls), pc.vaddr - 1);

	if (before) {
		const struct uwc_call *call = &calls[before - 1];

		try_calls(search, from, &(struct uwc_search_origin){ pc, word - pc.vaddr }, call, 1,
			  call->target || call->slot ? UWC_SITES_TAIL_CALLS : UWC_SITES_POINTERS);
	}
}

/* The best chain may be what a return and a new call, or a recursion, have made of the true one. */
void uwc_try_sites_in_best_chain(struct uwc_skew_search *search, struct uwc_returned_frame *from)
{
	struct uwc_live_frame *frame = search->best ? search->best->caller : NULL;
	struct uwc_address_info last;

	if (!search->best)
		return;
	last = search->best->inner.last.info;
	try_previous_call(search, from);
	if (last.pc.is_return)
		try_sites_around(search, from, uwc_origin_from_info(&last), UWC_SITES_BEST_CHAIN);
	for (unsigned i = 0; frame && i < BEST_CHAIN_FRAMES; i++) {
		struct uwc_search_origin caller = uwc_origin_from_info(&frame->at.info);

		if (uwc_same_function(&frame->at.info, &from->inner.last.info))
			try_function(search, from, &caller, UWC_SITES_BEST_CHAIN);
		try_sites_around(search, from, caller, UWC_SITES_BEST_CHAIN);
		frame = i + 1 < BEST_CHAIN_FRAMES ? uwc_live_caller(search, frame) : NULL;
	}
}

void uwc_try_sites_near_dump(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			     enum uwc_site_source source)
{
	size_t most = source == UWC_SITES_DIRECT ? UWC_MAX_RETURN_ADDRESSES : MAX_UNLIKELY_RETURNS;
	const struct uwc_return_address *found;

	for (size_t i = 0; i < most && uwc_is_worth_trying(search, from, source, i) &&
			   (found = uwc_nth_return_address(search, i));
	     i++)
		try_sites_around(search, from, uwc_origin_from_dump(found), source);
}
