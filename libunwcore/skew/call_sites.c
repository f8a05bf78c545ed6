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
#include "code/imports.h"
#include "skew/repair.h"
#include "unwind/worker.h"

/* The work of a step of the search, in instructions followed. */
#define SITE_WORK 10
#define LIST_WORK 8
#define CALLS_PER_WORK 8
#define INDEX_WORK 200

#define NEAR_FRAMES 2
/* So many return addresses of the dump are used as hints of where code lies. */
#define FIRST_RETURNS 4
#define MAX_TAIL_CALLS 4
/* Up to this skid, a caller has not got far from its call. */
#define SHORT_REACH 16
#define MAX_INNER_FUNCTIONS 48
/* Of one function, or of one module's index. */
#define MAX_SITES 32
#define MAX_UNLIKELY_SITES 8
#define MAX_INDEXED_CALLERS 1024
#define MAX_NEIGHBOURHOODS 4
/* Unlikely calls are tried only in the functions that so many return addresses name. */
#define MAX_UNLIKELY_RETURNS 6

/* An instruction that stands for the function that holds it. */
struct named {
	struct uwc_place place;
	uint64_t bias; /* from its vaddrs to run-time addresses */
};

static struct named named_by_spot(const struct uwc_spot *spot)
{
	return (struct named){ spot->place, uwc_spot_addr(spot, 0) };
}

static struct named named_by_word(const struct uwc_dump_return *found)
{
	return (struct named){ found->place, found->addr - found->place.vaddr };
}

struct uwc_return *uwc_return_add(struct uwc_skew_search *search, const struct uwc_origin *origin,
				  const struct uwc_paths *paths, uwc_site_visitor *visit)
{
	uwc_score weight =
		origin->own.score - origin->own.slots + uwc_score_of_probability(uwc_law_from(&paths->after_return, 0));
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
	added->tried_sources = 0;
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
	if (from->tried_count == UWC_MAX_TRIED_SITES || score == UWC_IMPOSSIBLE || search->work > UWC_MAX_WORK ||
	    !uwc_callee_find(&search->walk, addr, true, &site.at))
		return;
	from->tried[from->tried_count++] = addr;
	search->work += SITE_WORK;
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
	from->tried_sources = UWC_BIT(UWC_SITE_SOURCES) - 1;
	uwc_return_try(search, from, target, uwc_weights->link_direct, UNWCORE_METHOD_RECORDED);
}

static bool leads_to(struct uwc_code *code, const struct uwc_place *in, const struct uwc_call *call,
		     const struct uwc_place *entry)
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
static uwc_score weigh_site(struct uwc_skew_search *search, const struct uwc_return *from,
			    const struct uwc_place *site, enum uwc_site_source source)
{
	struct uwc_code *code = search->walk.code;

	if (source != UWC_SITES_POINTERS && source != UWC_SITES_OTHERS)
		return uwc_weights->site_direct;
	search->work += LIST_WORK;
	/* Bytes within other instructions often look like a call. */
	if (!uwc_code_starts_insn(code, site))
		return UWC_IMPOSSIBLE;
	if (source == UWC_SITES_POINTERS)
		return uwc_weights->site_pointer;
	search->work += LIST_WORK;
	switch (uwc_code_check_tail_call(code, site, &from->origin.at.spot.place)) {
	case UWC_CALL_LEADS:
		return uwc_weights->site_direct;
	case UWC_CALL_POSSIBLE:
		return uwc_weights->site_open;
	case UWC_CALL_UNSEEN:
		return uwc_weights->site_unseen;
	default:
		return UWC_IMPOSSIBLE;
	}
}

/* Tries those of a function's calls that are the source's, backwards from the named place. */
static void try_calls(struct uwc_skew_search *search, struct uwc_return *from,
		      const struct named *function, const struct uwc_call *calls, size_t total,
		      enum uwc_site_source source)
{
	bool is_unlikely = source == UWC_SITES_POINTERS || source == UWC_SITES_OTHERS;
	size_t at = uwc_count_up_to(calls, total, sizeof(*calls), function->place.vaddr);
	size_t last = from->tried_count + (is_unlikely ? MAX_UNLIKELY_SITES : MAX_SITES);
	struct uwc_place site = function->place;
	uint64_t vaddrs[MAX_SITES];
	size_t count = 0;

	for (size_t left = total; left > 0 && count < MAX_SITES; left--) {
		const struct uwc_call *call = &calls[at = (at ? at : total) - 1];
		bool by_pointer = !call->target && !call->slot;

		if (is_unlikely ? by_pointer == (source == UWC_SITES_POINTERS)
				: leads_to(search->walk.code, &site, call, &from->origin.at.entry))
			vaddrs[count++] = call->return_vaddr;
	}
	search->work += LIST_WORK + total / CALLS_PER_WORK;
	site.is_return = true;
	for (size_t i = 0; i < count; i++) {
		site.vaddr = vaddrs[i];

		uwc_score prior = weigh_site(search, from, &site, source);

		if (from->tried_count < last || prior >= uwc_weights->site_direct)
			uwc_return_try(search, from, function->bias + site.vaddr, prior, UNWCORE_METHOD_INFERRED);
	}
}

static void try_function(struct uwc_skew_search *search, struct uwc_return *from,
			 const struct named *function, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = uwc_code_calls_in(search->walk.code, &function->place, &calls);

	try_calls(search, from, function, calls, count, source);
}

/* For the target of what may only look like a call or a jump. */
static void try_start(struct uwc_skew_search *search, struct uwc_return *from,
		      const struct named *start, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = uwc_code_calls_from(search->walk.code, &start->place, &calls);

	search->work += LIST_WORK;
	try_calls(search, from, start, calls, count, source);
}

/* The caller has gone on to this place since the return, so its call is not far away. */
static void try_before(struct uwc_skew_search *search, struct uwc_return *from,
		       const struct named *place, enum uwc_site_source source)
{
	const struct uwc_call *calls;
	size_t count = (from->law.reach <= SHORT_REACH ? uwc_code_calls_near : uwc_code_calls_in)(search->walk.code, &place->place, &calls);

	try_calls(search, from, place, calls, count, source);
}

/* The function of a module, given by any place in it, that a call goes to; or 0. */
static uint64_t target_in(struct uwc_code *code, const struct uwc_place *caller, const struct uwc_call *call, const struct uwc_place *module)
{
	uint64_t targets[UWC_MAX_TARGETS + 1];

	if (!call->slot)
		return module->module == caller->module ? call->target : 0;
	return module->module && uwc_code_slot_targets(code, caller, call->slot, module->module, targets) ? targets[0] : 0;
}

/* The function that a call went to. An import is sought in the modules that the sample names. */
static bool find_called(struct uwc_skew_search *search, const struct uwc_return *from,
			const struct named *caller, struct named *called)
{
	struct uwc_code *code = search->walk.code;
	const struct uwc_dump_return *found;
	struct uwc_call call;
	uint64_t target;

	if (!caller->place.is_return || !uwc_code_call_at(code, &caller->place, &call))
		return false;
	*called = *caller;
	target = target_in(code, &caller->place, &call, &called->place);
	if (!target && call.slot) {
		*called = named_by_spot(&from->origin.at.spot);
		target = target_in(code, &caller->place, &call, &called->place);
	}
	for (size_t i = 0; !target && call.slot && i < FIRST_RETURNS && (found = uwc_dump_return(search, i)); i++) {
		*called = named_by_word(found);
		target = target_in(code, &caller->place, &call, &called->place);
	}
	called->place.vaddr = target;
	called->place.is_return = false;
	return target;
}

/* The caller may have returned too. Then it is one of the functions that this one calls. */
static void try_inner(struct uwc_skew_search *search, struct uwc_return *from,
		      const struct named *outer, bool only_near)
{
	const struct uwc_call *calls;
	size_t total = (only_near ? uwc_code_calls_near : uwc_code_calls_in)(search->walk.code, &outer->place, &calls);
	uint64_t targets[MAX_INNER_FUNCTIONS];
	struct named inner = *outer;
	size_t count = 0;

	for (const struct uwc_call *call = calls; call < calls + total && count < MAX_INNER_FUNCTIONS; call++) {
		uint64_t target = target_in(search->walk.code, &outer->place, call, &outer->place);
		size_t known = 0;

		while (known < count && targets[known] != target)
			known++;
		if (known == count && target)
			targets[count++] = target;
	}
	inner.place.is_return = false;
	for (size_t i = 0; i < count; i++) {
		inner.place.vaddr = targets[i];
		try_start(search, from, &inner, UWC_SITES_INNER);
	}
}

/* Tries the function that holds a return address, the one that it called, and its tail calls. */
static void try_named_by(struct uwc_skew_search *search, struct uwc_return *from, struct named holder, enum uwc_site_source source)
{
	uint64_t targets[MAX_TAIL_CALLS];
	struct named called;
	size_t count;

	if (!holder.place.module)
		return;
	if (source == UWC_SITES_INNER) {
		try_inner(search, from, &holder, true);
		if (find_called(search, from, &holder, &called))
			try_inner(search, from, &called, false);
		return;
	}
	try_before(search, from, &holder, source);
	if (!find_called(search, from, &holder, &called) ||
	    (source == UWC_SITES_NEAR && called.place.vaddr == from->origin.at.entry.vaddr))
		return;
	try_function(search, from, &called, source);
	count = source != UWC_SITES_NEAR ? uwc_code_tail_calls(search->walk.code, &called.place, targets, MAX_TAIL_CALLS) : 0;
	for (size_t i = 0; i < count; i++) {
		called.place.vaddr = targets[i];
		try_start(search, from, &called, source);
	}
}

static uwc_score promise_of(const struct uwc_return *from, enum uwc_site_source source)
{
	const uwc_score promises[UWC_SITE_SOURCES] = {
		[UWC_SITES_NEAR] = uwc_weights->promise_near,
		[UWC_SITES_NAMED] = uwc_weights->promise_named,
		[UWC_SITES_POINTERS] = uwc_weights->promise_pointers,
		[UWC_SITES_OTHERS] = uwc_weights->promise_others,
		[UWC_SITES_INDEXED] = uwc_weights->promise_indexed,
		[UWC_SITES_INNER] = uwc_weights->promise_inner,
	};

	return from->weight + promises[source] +
 (uwc_score)(from->origin.own.count - 1) * uwc_weights->promise_deeper;
}

static bool is_worth_trying(struct uwc_skew_search *search, const struct uwc_return *from,
			    enum uwc_site_source source, size_t rank)
{
	uwc_candidates_rank(search);
	return search->work <= UWC_MAX_WORK && promise_of(from, source) + uwc_score_of_count(rank + 1) * uwc_weights->promise_further / 10 > search->evidence;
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
		try_named_by(search, from, named_by_spot(&last), UWC_SITES_NEAR);
	for (unsigned i = 0; frame && i < NEAR_FRAMES; i++) {
		const struct uwc_spot *spot = &frame->at.spot;

		if (uwc_same_function(spot, &from->origin.at.spot))
			try_function(search, from, &(struct named){ spot->place, uwc_spot_addr(spot, 0) }, UWC_SITES_NEAR);
		try_named_by(search, from, named_by_spot(spot), UWC_SITES_NEAR);
		frame = i + 1 < NEAR_FRAMES ? uwc_live_caller(search, frame) : NULL;
	}
}

static void try_named(struct uwc_skew_search *search, struct uwc_return *from,
		      enum uwc_site_source source)
{
	size_t most = source == UWC_SITES_NAMED ? UWC_MAX_DUMP_RETURNS : MAX_UNLIKELY_RETURNS;
	const struct uwc_dump_return *found;

	for (size_t i = 0; i < most && is_worth_trying(search, from, source, i) && (found = uwc_dump_return(search, i)); i++)
		try_named_by(search, from, named_by_word(found), source);
}

/* Places near which a caller is likely to lie. */
struct landmarks {
	size_t count;
	struct named places[1 + 2 * FIRST_RETURNS];
};

static uint64_t addr_of(const struct named *named)
{
	return named->bias + named->place.vaddr;
}

static uint64_t distance_from(const struct landmarks *landmarks, uint64_t addr)
{
	uint64_t least = UINT64_MAX;

	/* The first is the callee, which is no nearer to its true caller than to the others. */
	for (size_t i = 1; i < landmarks->count; i++) {
		uint64_t other = addr_of(&landmarks->places[i]);

		least = UWC_MIN(least, addr > other ? addr - other : other - addr);
	}
	return least;
}

static void try_index_of(struct uwc_skew_search *search, struct uwc_return *from,
			 const struct landmarks *landmarks, const struct named *module)
{
	const struct uwc_callee *callee = &from->origin.at;
	uint64_t vaddrs[MAX_INDEXED_CALLERS];
	struct {
		uint64_t distance;
		uint64_t vaddr;
	} calls[MAX_INDEXED_CALLERS];
	size_t count = uwc_code_callers(search->walk.code, &module->place,
					callee->entry.vaddr ? &callee->entry : &callee->spot.place,
					vaddrs, MAX_INDEXED_CALLERS);

	search->work += INDEX_WORK + count;
	for (size_t i = 0; i < count; i++) {
		calls[i].distance = distance_from(landmarks, module->bias + vaddrs[i]);
		calls[i].vaddr = vaddrs[i];
	}
	search->walk.worker->out_of_memory |= !uwc_sort_by_key(calls, count, sizeof(calls[0]));
	for (size_t i = 0; i < UWC_MIN(count, MAX_SITES) && is_worth_trying(search, from, UWC_SITES_INDEXED, i); i++) {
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

/* Searches the neighbourhood of the callee, and those of the first places that the dump names. */
static void try_indexed(struct uwc_skew_search *search, struct uwc_return *from)
{
	struct landmarks landmarks = { 1, { named_by_spot(&from->origin.at.spot) } };
	struct uwc_range searched[MAX_NEIGHBOURHOODS];
	const struct uwc_dump_return *found;
	size_t count = 0;

	for (size_t i = 0; i < FIRST_RETURNS && (found = uwc_dump_return(search, i)); i++) {
		struct named holder = named_by_word(found);

		if (!holder.place.module)
			continue;
		landmarks.count += find_called(search, from, &holder, &landmarks.places[landmarks.count]);
		landmarks.places[landmarks.count++] = holder;
	}
	for (const struct named *near = landmarks.places; near < landmarks.places + landmarks.count && count < MAX_NEIGHBOURHOODS && is_worth_trying(search, from, UWC_SITES_INDEXED, count); near++) {
		size_t known = 0;

		while (known < count && !uwc_range_has(searched[known], addr_of(near)))
			known++;
		if (known < count)
			continue;
		searched[count] = uwc_code_neighbourhood(&near->place);
		searched[count].start += near->bias;
		searched[count++].end += near->bias;
		try_index_of(search, from, &landmarks, near);
	}
}

/* The return whose untried source promises most, or NULL. */
static struct uwc_return *most_promising(struct uwc_skew_search *search, enum uwc_site_source *best)
{
	struct uwc_return *next = NULL;
	uwc_score most = UWC_IMPOSSIBLE;

	for (struct uwc_return *from = search->returns; from < search->returns + search->return_count; from++) {
		for (enum uwc_site_source source = 0; source < UWC_SITE_SOURCES; source++) {
			if (!(from->tried_sources & UWC_BIT(source)) && promise_of(from, source) > most) {
				most = promise_of(from, source);
				next = from;
				*best = source;
			}
		}
	}
	return next;
}

void uwc_returns_explore(struct uwc_skew_search *search)
{
	enum uwc_site_source source = 0;
	struct uwc_return *next;

	while ((next = most_promising(search, &source)) && is_worth_trying(search, next, source, 0)) {
		next->tried_sources |= UWC_BIT(source);
		if (source == UWC_SITES_NEAR)
			try_near(search, next);
		else if (source == UWC_SITES_INDEXED)
			try_indexed(search, next);
		else
			try_named(search, next, source);
	}
	uwc_candidates_rank(search);
}
