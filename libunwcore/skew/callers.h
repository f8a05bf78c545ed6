/* SPDX-License-Identifier: MIT */
/* The sources of calls that may have made a frame which has since returned. */
#pragma once

#include "skew/repair.h"

/* The lowest so many return addresses of the dump say which modules and parts to search. */
#define UWC_FIRST_RETURNS 4

/*
 * An address of code at which a search for calls starts: a return address of the dump, the target
 * of its call, or a frame's pc. The search covers the code around it, or the function that holds
 * it.
 */
struct uwc_landmark {
	struct uwc_place place;
	uint64_t bias; /* from its vaddrs to run-time addresses */
};

static inline struct uwc_landmark uwc_landmark_of_spot(const struct uwc_spot *spot)
{
	return (struct uwc_landmark){ spot->place, uwc_spot_addr(spot, 0) };
}

static inline struct uwc_landmark uwc_landmark_of_word(const struct uwc_dump_return *found)
{
	return (struct uwc_landmark){ found->place, found->addr - found->place.vaddr };
}

/* returns.c */

/* Whether a source can still better the best candidate, after `rank` of its places were tried. */
bool uwc_is_worth_trying(struct uwc_skew_search *search, const struct uwc_return *from,
			 enum uwc_site_source source, size_t rank);

/* named_callers.c and indexed_callers.c pass the calls that they find to uwc_return_try(). */

void uwc_try_near(struct uwc_skew_search *search, struct uwc_return *from);
void uwc_try_named(struct uwc_skew_search *search, struct uwc_return *from,
		   enum uwc_site_source source);
void uwc_try_indexed(struct uwc_skew_search *search, struct uwc_return *from);
/* The function that a call went to. An import is sought in the modules that the sample names. */
bool uwc_find_called(struct uwc_skew_search *search, const struct uwc_return *from,
		     const struct uwc_landmark *caller, struct uwc_landmark *called);
