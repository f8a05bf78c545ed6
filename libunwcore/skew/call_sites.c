/* SPDX-License-Identifier: MIT */
/*
 * Finding the caller of a function that has returned, and whose return address is therefore gone.
 * A return address that is still in the dump names two functions, whose few calls are soon read:
 * the one that holds it, and the one that it called.
 *
 *             | return address |  in g, after `call f`
 *     sp      | f's frame      |  f has a `call leaf`, after which its frame has this size
 *     sp - 8  |     (gone)     |
 */
#include "code/sites.h"
#include "skew/repair.h"
#include "unwind/worker.h"

#define NEAR_FRAMES 3
/* Of one function, or of one module's index. */
#define MAX_SITES 32
#define MAX_UNLIKELY_SITES 8
#define MAX_INDEXED_CALLERS 1024
#define MAX_INDEXED_MODULES 3
/* Unlikely calls are tried only in the functions that so many return addresses name. */
#define MAX_UNLIKELY_RETURNS 6

/* An instruction that stands for the function that holds it. */
struct named {
	struct uwc_place place;
	uint64_t bias; /* from its vaddrs to run-time addresses */
};

struct uwc_return *uwc_return_add(struct uwc_skew_search *search, const struct uwc_origin *origin,
				  const struct uwc_paths *paths, uwc_site_visitor *visit)
{
	uwc_score weight =
		origin->own.score + uwc_score_of_probability(uwc_law_from(&paths->after_return, 0));
	struct uwc_return *added = &search->returns[search->return_count];

	if (weight + uwc_weights->promise_near < uwc_weights->least_score ||
	    search->return_count == UWC_MAX_RETURNS || origin->own.count == UWC_MAX_OWN_FRAMES)
		return NULL;
	search->return_count++;
	search->is_ranked = false;
	added->origin = *origin;
	added->origin.own.steps += paths->return_steps;
	added->law = paths->after_return;
	added->weight = weight;
	added->pops = paths->return_pops;
	added->visit = visit;
	added->is_recorded = false;
	added->next_source = UWC_SITES_NEAR;
	added->tried_count = 0;
	return added;
}

void uwc_return_try(struct uwc_skew_search *search, struct uwc_return *from, uint64_t addr,
		    uwc_score score, uint16_t method)
{
	struct uwc_origin site;

	for (size_t i = 0; i < from->tried_count; i++)
		if (from->tried[i] == addr)
			return;
	if (from->tried_count == UWC_MAX_TRIED_SITES || !search->sites_left ||
	    !uwc_callee_find(&search->walk, addr, true, &site.at))
		return;
	from->tried[from->tried_count++] = addr;
	search->sites_left--;
	site.own = from->origin.own;
	site.own.frames[site.own.count++] = uwc_spot_frame(&site.at.spot, method);
	site.own.score += score;
	from->visit(search, from, &site);
}

void uwc_return_use_branch_record(struct uwc_skew_search *search, struct uwc_return *from)
{
	uint64_t target = search->walk.sample->branch_target;

	if (!from || search->instruction.flow != UWC_FLOW_RETURN ||
	    uwc_link_read(&search->walk, target, &from->origin.at) == UWC_LINK_NONE)
		return;
	from->is_recorded = true;
	from->next_source = UWC_SITE_SOURCES;
	uwc_return_try(search, from, target, uwc_weights->link_direct, UNWCORE_METHOD_RECORDED);
}

static bool leads_to(struct uwc_code *code, const struct uwc_place *in, const struct uwc_call *call,
		     const struct uwc_place *entry)
{
	struct uwc_place caller = *in;

	if (call->kind == UWC_CALLS_POINTER)
		return false;
	if (in->module == entry->module && call->return_vaddr + call->reach == entry->vaddr)
		return true;
	caller.vaddr = call->return_vaddr;
	caller.is_return = true;
	return call->kind == UWC_CALLS_IMPORT &&
	       uwc_code_check_direct_call(code, &caller, entry) == UWC_CALL_LEADS;
}

/* Copies calls of a function, going backwards from the named place and round from the end. */
static size_t copy_calls(struct uwc_code *code, const struct named *function,
			 const struct uwc_place *entry, enum uwc_site_source source,
			 struct uwc_call *copies, size_t capacity)
{
	const struct uwc_call *calls;
	size_t total = uwc_code_calls_in(code, &function->place, &calls);
	size_t at = uwc_count_up_to(calls, total, sizeof(*calls), function->place.vaddr);
	size_t count = 0;

	for (size_t left = total; left > 0 && count < capacity; left--) {
		const struct uwc_call *call = &calls[at = (at ? at : total) - 1];

		if (source == UWC_SITES_POINTERS  ? call->kind == UWC_CALLS_POINTER
		    : source == UWC_SITES_OTHERS ? call->kind != UWC_CALLS_POINTER
						 : leads_to(code, &function->place, call, entry))
			copies[count++] = *call;
	}
	return count;
}

static void try_function(struct uwc_skew_search *search, struct uwc_return *from,
			 const struct named *function, enum uwc_site_source source)
{
	bool is_unlikely = source == UWC_SITES_POINTERS || source == UWC_SITES_OTHERS;
	uwc_score prior = source == UWC_SITES_POINTERS ? uwc_weights->site_pointer
			  : source == UWC_SITES_OTHERS ? uwc_weights->site_other
						       : uwc_weights->site_direct;
	struct uwc_call calls[MAX_SITES];
	size_t count = copy_calls(search->walk.code, function, &from->origin.at.entry, source, calls,
				  is_unlikely ? MAX_UNLIKELY_SITES : MAX_SITES);

	for (size_t i = 0; i < count; i++) {
		struct uwc_place site = function->place;

		/* Bytes within other instructions often look like a call through a register. */
		site.vaddr = calls[i].return_vaddr;
		if (!is_unlikely || uwc_code_starts_insn(search->walk.code, &site))
			uwc_return_try(search, from, function->bias + site.vaddr, prior,
				       UNWCORE_METHOD_INFERRED);
	}
}

/* Tries the function that holds a return address, and the one that it called. */
static void try_named_by(struct uwc_skew_search *search, struct uwc_return *from, uint64_t addr,
			 const struct uwc_place *place, enum uwc_site_source source)
{
	struct named function = { *place, addr - place->vaddr };
	struct uwc_call call;

	if (!place->module)
		return;
	try_function(search, from, &function, source);
	if (!place->is_return || !uwc_code_call_at(search->walk.code, place, &call) ||
	    call.kind != UWC_CALLS_FUNCTION)
		return;
	function.place.vaddr = call.return_vaddr + call.reach;
	function.place.is_return = false;
	if (source != UWC_SITES_NEAR || function.place.vaddr != from->origin.at.entry.vaddr)
		try_function(search, from, &function, source);
}

static uwc_score promise_of(const struct uwc_return *from, enum uwc_site_source source)
{
	const uwc_score promises[UWC_SITE_SOURCES + 1] = {
		[UWC_SITES_NEAR] = uwc_weights->promise_near,
		[UWC_SITES_NAMED] = uwc_weights->promise_named,
		[UWC_SITES_INDEXED] = uwc_weights->promise_indexed,
		[UWC_SITES_POINTERS] = uwc_weights->promise_pointers,
		[UWC_SITES_OTHERS] = uwc_weights->promise_others,
		[UWC_SITE_SOURCES] = UWC_IMPOSSIBLE,
	};

	return from->weight + promises[source];
}

static bool is_worth_trying(struct uwc_skew_search *search, const struct uwc_return *from,
			    enum uwc_site_source source)
{
	uwc_candidates_rank(search);
	return search->sites_left && promise_of(from, source) > search->evidence;
}

/* The best chain may be what a return and a new call, or a recursion, have made of the true one. */
static void try_near(struct uwc_skew_search *search, struct uwc_return *from)
{
	struct uwc_live_frame *frame = search->best ? search->best->caller : NULL;
	struct uwc_spot last;

	if (!search->best)
		return;
	last = search->best->origin.at.spot;
	if (last.place.is_return)
		try_named_by(search, from, last.addr, &last.place, UWC_SITES_NEAR);
	for (unsigned i = 0; frame && i < NEAR_FRAMES; i++) {
		try_named_by(search, from, frame->at.spot.addr, &frame->at.spot.place,
			     UWC_SITES_NEAR);
		frame = i + 1 < NEAR_FRAMES ? uwc_live_caller(search, frame) : NULL;
	}
}

static void try_named(struct uwc_skew_search *search, struct uwc_return *from,
		      enum uwc_site_source source)
{
	size_t count = UWC_MIN(uwc_dump_returns(search), source == UWC_SITES_NAMED
								 ? UWC_MAX_DUMP_RETURNS
								 : MAX_UNLIKELY_RETURNS);

	for (size_t i = 0; i < count && is_worth_trying(search, from, source); i++)
		try_named_by(search, from, search->dump_returns[i].addr,
			     &search->dump_returns[i].place, source);
}

/* How far a call is from the nearest code that the dump names. Callers tend to lie close to that. */
static uint64_t distance_from_dump(struct uwc_skew_search *search, uint64_t addr)
{
	uint64_t least = UINT64_MAX;

	for (size_t i = 0; i < uwc_dump_returns(search); i++) {
		const struct uwc_dump_return *found = &search->dump_returns[i];

		least = UWC_MIN(least, addr > found->addr ? addr - found->addr : found->addr - addr);
		least = UWC_MIN(least, addr > found->callee ? addr - found->callee : found->callee - addr);
	}
	return least;
}

static void try_index_of(struct uwc_skew_search *search, struct uwc_return *from,
			 const struct named *module)
{
	const struct uwc_callee *callee = &from->origin.at;
	uint64_t vaddrs[MAX_INDEXED_CALLERS];
	struct {
		uint64_t distance;
		uint64_t vaddr;
	} calls[MAX_INDEXED_CALLERS];
	size_t count = uwc_code_callers(search->walk.code, module->place.module,
					callee->entry.vaddr ? &callee->entry : &callee->spot.place,
					vaddrs, MAX_INDEXED_CALLERS);

	for (size_t i = 0; i < count; i++) {
		calls[i].distance = distance_from_dump(search, module->bias + vaddrs[i]);
		calls[i].vaddr = vaddrs[i];
	}
	search->walk.worker->out_of_memory |= !uwc_sort_by_key(calls, count, sizeof(calls[0]));
	for (size_t i = 0; i < UWC_MIN(count, MAX_SITES); i++) {
		struct uwc_place place = module->place;
		struct uwc_fixup call;

		place.vaddr = calls[i].vaddr;
		/* That its function has a frame of the right size says less where many have. */
		if (uwc_code_fixup(search->walk.code, &place, &call))
			uwc_return_try(search, from, module->bias + place.vaddr + call.length,
				       uwc_weights->site_direct - uwc_score_of_count(i + 1) / 2,
				       UNWCORE_METHOD_INFERRED);
	}
}

static void try_indexed(struct uwc_skew_search *search, struct uwc_return *from)
{
	const struct uwc_spot *callee = &from->origin.at.spot;
	struct named modules[MAX_INDEXED_MODULES] = { { callee->place, uwc_spot_addr(callee, 0) } };
	size_t count = 1;

	for (size_t i = 0; i < uwc_dump_returns(search) && count < MAX_INDEXED_MODULES; i++) {
		const struct uwc_dump_return *found = &search->dump_returns[i];
		size_t known = 0;

		while (known < count && modules[known].place.module != found->place.module)
			known++;
		if (known == count && found->place.module)
			modules[count++] =
				(struct named){ found->place, found->addr - found->place.vaddr };
	}
	for (size_t i = 0; i < count && is_worth_trying(search, from, UWC_SITES_INDEXED); i++)
		try_index_of(search, from, &modules[i]);
}

void uwc_returns_explore(struct uwc_skew_search *search)
{
	while (search->return_count) {
		struct uwc_return *next = search->returns;
		enum uwc_site_source source;

		for (struct uwc_return *other = next + 1;
		     other < search->returns + search->return_count; other++)
			if (promise_of(other, other->next_source) > promise_of(next, next->next_source))
				next = other;
		if (!is_worth_trying(search, next, next->next_source))
			break;
		source = next->next_source++;
		if (source == UWC_SITES_NEAR)
			try_near(search, next);
		else if (source == UWC_SITES_INDEXED)
			try_indexed(search, next);
		else
			try_named(search, next, source);
	}
	uwc_candidates_rank(search);
}
