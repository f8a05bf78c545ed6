/* SPDX-License-Identifier: MIT */
/* The sources of calls that may have made a frame which has since returned. */
#pragma once

#include "skew/repair.h"

/* The lowest so many return addresses of the dump say which modules and parts to search. */
#define UWC_FIRST_RETURN_ADDRESSES 4

/*
 * An address of code at which a search for calls starts: a return address of the dump, the target
 * of its call, or a frame's pc. The search covers the code around it, or the function that holds
 * it.
 */
struct uwc_search_origin {
	struct uwc_pc pc;
	uint64_t bias; /* from its vaddrs to run-time addresses */
};

static inline struct uwc_search_origin uwc_origin_from_info(const struct uwc_address_info *info)
{
	return (struct uwc_search_origin){ info->pc, uwc_runtime_addr(info, 0) };
}

static inline struct uwc_search_origin uwc_origin_from_dump(const struct uwc_return_address *found)
{
	return (struct uwc_search_origin){ found->pc, found->addr - found->pc.vaddr };
}

/* returned_frames.c */

/* Whether a source can still beat the best candidate, after `rank` of its functions were tried. */
bool uwc_is_worth_trying(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
			 enum uwc_site_source source, size_t rank);

/* call_sites_local.c and call_sites_indexed.c pass what they find to uwc_try_call_site(). */

void uwc_try_sites_in_best_chain(struct uwc_skew_search *search, struct uwc_returned_frame *from);
void uwc_try_sites_near_dump(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			     enum uwc_site_source source);
void uwc_try_sites_in_index(struct uwc_skew_search *search, struct uwc_returned_frame *from);
/* The function that a call went to. An import is sought in the modules that the sample names. */
bool uwc_find_called(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
		     const struct uwc_search_origin *caller, struct uwc_search_origin *called);
