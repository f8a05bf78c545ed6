/* SPDX-License-Identifier: MIT */
/* Accepting a sample's first return addresses as they are, which spares half of all searches. */
#include "code/call_sites.h"
#include "skew/repair.h"

/* Few functions are so short that more than this many return in a skid, and another is called. */
#define INTACT_CALLERS 2

/* Whether the call before a return address is the only one near it that goes to its target. */
static bool is_only_call(struct uwc_code *code, const struct uwc_pc *site)
{
	const struct uwc_call *calls;
	size_t count = uwc_code_calls_near(code, site, &calls);
	size_t at = uwc_count_up_to(calls, count, sizeof(*calls), site->vaddr);

	for (size_t i = 0; at && i < count; i++)
		if (i != at - 1 && calls[i].target == calls[at - 1].target &&
		    calls[i].slot == calls[at - 1].slot)
			return false;
	return at;
}

/*
 * If each of the first return addresses follows a call of the function below it, none has been
 * overwritten, short of a second call of the same function.
 */
static bool has_sound_callers(struct uwc_skew_search *search, const struct uwc_candidate *candidate)
{
	struct uwc_live_frame *frame = candidate->caller;

	if (candidate->match != UWC_MATCH_DIRECT)
		return false;
	for (unsigned i = 1; i < INTACT_CALLERS; i++, frame = frame->caller)
		if (!uwc_live_caller(search, frame) ||
		    (frame->match != UWC_MATCH_DIRECT && frame->match != UWC_MATCH_POINTER))
			return false;
	return is_only_call(search->walk.code, &candidate->caller->at.info.pc);
}

/* Whether the shortest path to the interrupt's pc is one that can be followed. Sets its steps. */
static bool reaches_skid_ip(struct uwc_skew_search *search, struct uwc_candidate *candidate,
			    const struct uwc_skid_distribution *skid)
{
	struct uwc_path_start start = uwc_path_start_of(search, &candidate->inner, skid);
	struct uwc_paths paths;

	start.stops_at_first = true;
	search->work += uwc_paths_follow(search->walk.code, &start, &paths);
	if (!paths.endpoint_count || paths.endpoints[0].is_lost)
		return false;
	candidate->inner.steps = paths.endpoints[0].steps;
	candidate->reaches_skid_ip = true;
	return true;
}

bool uwc_try_intact(struct uwc_skew_search *search, const struct uwc_inner_frames *leaf,
		    const struct uwc_frame_state *caller, const struct uwc_skid_distribution *skid)
{
	struct uwc_candidate *candidate =
		search->candidate_count || !caller->regs.value[search->walk.arch->pc]
			? NULL
			: uwc_candidate_add(search, leaf, leaf->frames[0].cfa, caller, 0);

	if (!candidate)
		return false;
	if (has_sound_callers(search, candidate) &&
	    (!search->dump_ip || reaches_skid_ip(search, candidate, skid)))
		return true;
	search->candidate_count = 0;
	return false;
}
