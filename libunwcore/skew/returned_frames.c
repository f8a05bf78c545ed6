/* SPDX-License-Identifier: MIT */
/* Frames that may have returned since the sample, and the order in which callers are sought. */
#include "skew/site_sources.h"

/* The work of visiting a call site, in instructions followed. */
#define SITE_WORK 10

/* A recursion that has returned to itself explains every word as well as one that has not. */
static uwc_score best_chain_gain(struct uwc_skew_search *search,
				 const struct uwc_inner_frames *inner)
{
	uint64_t cfa = inner->count == 1 ? uwc_unrepaired_cfa(search) : 0;

	if (!cfa || !uwc_dump_shows_recursion(search, cfa))
		return uwc_weights->gain_best_chain;
	return uwc_weights->gain_recursion + (search->regs_ip ? uwc_weights->skid_ip_reached : 0);
}

struct uwc_returned_frame *uwc_returned_add(struct uwc_skew_search *search,
					    const struct uwc_inner_frames *inner,
					    const struct uwc_paths *paths, uwc_site_visitor *visit)
{
	uwc_score weight = inner->score - inner->slots_score +
			   uwc_score_of_probability(uwc_skid_at_least(&paths->after_return, 0));
	struct uwc_returned_frame *added = &search->returned[search->returned_count];

	if (weight + uwc_weights->gain_best_chain < uwc_weights->least_score ||
	    search->returned_count == UWC_MAX_RETURNED_FRAMES ||
	    inner->count == UWC_MAX_INNER_FRAMES)
		return NULL;
	search->returned_count++;
	search->is_ranked = false;
	added->inner = *inner;
	added->inner.steps += paths->return_steps;
	added->skid = paths->after_return;
	added->weight = weight;
	added->best_chain_gain = best_chain_gain(search, inner);
	added->unknown_caller = weight + uwc_weights->site_unknown;
	added->caller.regs.value[search->walk.arch->pc] = 0;
	added->pops = paths->return_pops;
	added->visit = visit;
	added->tried_sources = 0;
	added->tried_count = 0;
	return added;
}

void uwc_try_call_site(struct uwc_skew_search *search, struct uwc_returned_frame *from,
		       uint64_t addr, uwc_score score, uint16_t method)
{
	struct uwc_inner_frames site = from->inner;

	for (size_t i = 0; i < from->tried_count; i++)
		if (from->tried[i] == addr)
			return;
	if (from->tried_count == UWC_MAX_TRIED_SITES || score == UWC_IMPOSSIBLE ||
	    search->work > UWC_MAX_WORK || !uwc_callee_find(&search->walk, addr, true, &site.last))
		return;
	/* Without a rule the frame could only be scanned, which is slow and confirms no guess. */
	if (method == UNWCORE_METHOD_INFERRED && !site.last.info.rule)
		return;
	from->tried[from->tried_count++] = addr;
	search->work += SITE_WORK;
	site.frames[site.count++] = uwc_info_frame(&site.last.info, method);
	site.score += score;
	from->visit(search, from, &site);
}

static void try_only(struct uwc_skew_search *search, struct uwc_returned_frame *from, uint64_t addr,
		     uint16_t method)
{
	from->unknown_caller = UWC_IMPOSSIBLE;
	from->tried_sources = UWC_BIT(UWC_SITE_SOURCES) - 1;
	uwc_try_call_site(search, from, addr, uwc_weights->match_direct, method);
}

void uwc_try_known_return(struct uwc_skew_search *search, struct uwc_returned_frame *from)
{
	struct uwc_walk *walk = &search->walk;
	uint64_t target = walk->sample->branch_target;

	if (!from)
		return;
	if (search->instruction.flow == UWC_FLOW_RETURN &&
	    uwc_match_call(walk, target, &from->inner.last) != UWC_MATCH_NONE) {
		try_only(search, from, target, UNWCORE_METHOD_RECORDED);
		return;
	}

	/* A pc thunk leaves its return address in a register, until its caller adds to it. */
	uint8_t reg = uwc_code_pc_thunk_register(walk->code, &from->inner.last.info.pc);

	if (reg != UWC_NO_REG && search->sampled.known & UWC_BIT(reg) &&
	    uwc_match_call(walk, search->sampled.value[reg], &from->inner.last) == UWC_MATCH_DIRECT)
		try_only(search, from, search->sampled.value[reg], UNWCORE_METHOD_CODE);
}

static uwc_score expected_gain(const struct uwc_returned_frame *from, enum uwc_site_source source)
{
	const uwc_score gains[UWC_SITE_SOURCES] = {
		[UWC_SITES_BEST_CHAIN] = from->best_chain_gain,
		[UWC_SITES_DIRECT] = uwc_weights->gain_direct,
		[UWC_SITES_POINTERS] = uwc_weights->gain_pointers,
		[UWC_SITES_TAIL_CALLS] = uwc_weights->gain_tail_calls,
		[UWC_SITES_INDEXED] = uwc_weights->gain_indexed,
		[UWC_SITES_CALLEES] = uwc_weights->gain_callees,
	};

	return from->weight + gains[source] +
	       (uwc_score)(from->inner.count - 1) * uwc_weights->gain_deeper;
}

bool uwc_is_worth_trying(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
			 enum uwc_site_source source, size_t rank)
{
	uwc_candidates_rank(search);
	return search->work <= UWC_MAX_WORK &&
	       expected_gain(from, source) +
			       uwc_score_of_count(rank + 1) * uwc_weights->gain_further / 10 >
		       search->evidence;
}

/* The returned frame whose untried source has the highest expected gain, or NULL. */
static struct uwc_returned_frame *next_source(struct uwc_skew_search *search,
					      enum uwc_site_source *best)
{
	struct uwc_returned_frame *next = NULL;
	uwc_score most = UWC_IMPOSSIBLE;

	for (struct uwc_returned_frame *from = search->returned;
	     from < search->returned + search->returned_count; from++) {
		for (enum uwc_site_source source = 0; source < UWC_SITE_SOURCES; source++) {
			if (!(from->tried_sources & UWC_BIT(source)) &&
			    expected_gain(from, source) > most) {
				most = expected_gain(from, source);
				next = from;
				*best = source;
			}
		}
	}
	return next;
}

void uwc_search_call_sites(struct uwc_skew_search *search)
{
	enum uwc_site_source source = 0;
	struct uwc_returned_frame *next;

	while ((next = next_source(search, &source)) &&
	       uwc_is_worth_trying(search, next, source, 0)) {
		next->tried_sources |= UWC_BIT(source);
		if (source == UWC_SITES_BEST_CHAIN)
			uwc_try_sites_in_best_chain(search, next);
		else if (source == UWC_SITES_INDEXED)
			uwc_try_sites_in_index(search, next);
		else
			uwc_try_sites_near_dump(search, next, source);
	}
	uwc_candidates_rank(search);
}
