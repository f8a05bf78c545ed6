/* SPDX-License-Identifier: MIT */
/* Frames that may have returned since the sample, and the order in which callers are sought. */
#include "skew/callers.h"

/* The work of visiting a call site, in instructions followed. */
#define SITE_WORK 10

/* A recursion that has returned to itself explains every word as well as one that has not. */
static uwc_score near_promise(struct uwc_skew_search *search, const struct uwc_origin *origin)
{
	uint64_t cfa = origin->own.count == 1 ? uwc_unrepaired_cfa(search) : 0;

	if (!cfa || !uwc_dump_shows_recursion(search, cfa))
		return uwc_weights->promise_near;
	return uwc_weights->promise_recursion +
	       (search->skid_ip ? uwc_weights->skid_ip_reached : 0);
}

struct uwc_return *uwc_return_add(struct uwc_skew_search *search, const struct uwc_origin *origin,
				  const struct uwc_paths *paths, uwc_site_visitor *visit)
{
	uwc_score weight = origin->own.score - origin->own.slots +
			   uwc_score_of_probability(uwc_law_from(&paths->after_return, 0));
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
	added->near_promise = near_promise(search, origin);
	added->unknown_caller = weight + uwc_weights->site_unknown;
	added->caller.regs.value[search->walk.arch->pc] = 0;
	added->pops = paths->return_pops;
	added->visit = visit;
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
	if (from->tried_count == UWC_MAX_TRIED_SITES || score == UWC_IMPOSSIBLE ||
	    search->work > UWC_MAX_WORK || !uwc_callee_find(&search->walk, addr, true, &site.at))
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
	from->unknown_caller = UWC_IMPOSSIBLE;
	from->tried_sources = UWC_BIT(UWC_SITE_SOURCES) - 1;
	uwc_return_try(search, from, target, uwc_weights->link_direct, UNWCORE_METHOD_RECORDED);
}

static uwc_score promise_of(const struct uwc_return *from, enum uwc_site_source source)
{
	const uwc_score promises[UWC_SITE_SOURCES] = {
		[UWC_SITES_NEAR] = from->near_promise,
		[UWC_SITES_NAMED] = uwc_weights->promise_named,
		[UWC_SITES_POINTERS] = uwc_weights->promise_pointers,
		[UWC_SITES_OTHERS] = uwc_weights->promise_others,
		[UWC_SITES_INDEXED] = uwc_weights->promise_indexed,
		[UWC_SITES_INNER] = uwc_weights->promise_inner,
	};

	return from->weight + promises[source] +
	       (uwc_score)(from->origin.own.count - 1) * uwc_weights->promise_deeper;
}

bool uwc_is_worth_trying(struct uwc_skew_search *search, const struct uwc_return *from,
			 enum uwc_site_source source, size_t rank)
{
	uwc_candidates_rank(search);
	return search->work <= UWC_MAX_WORK &&
	       promise_of(from, source) +
			       uwc_score_of_count(rank + 1) * uwc_weights->promise_further / 10 >
		       search->evidence;
}

/* The return whose untried source promises most, or NULL. */
static struct uwc_return *most_promising(struct uwc_skew_search *search, enum uwc_site_source *best)
{
	struct uwc_return *next = NULL;
	uwc_score most = UWC_IMPOSSIBLE;

	for (struct uwc_return *from = search->returns;
	     from < search->returns + search->return_count; from++) {
		for (enum uwc_site_source source = 0; source < UWC_SITE_SOURCES; source++) {
			if (!(from->tried_sources & UWC_BIT(source)) &&
			    promise_of(from, source) > most) {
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

	while ((next = most_promising(search, &source)) &&
	       uwc_is_worth_trying(search, next, source, 0)) {
		next->tried_sources |= UWC_BIT(source);
		if (source == UWC_SITES_NEAR)
			uwc_try_near(search, next);
		else if (source == UWC_SITES_INDEXED)
			uwc_try_indexed(search, next);
		else
			uwc_try_named(search, next, source);
	}
	uwc_candidates_rank(search);
}
