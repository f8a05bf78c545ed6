/* SPDX-License-Identifier: MIT */
/* Reading a module's index of references. The first use builds it. */
#pragma once

#include "code/context.h"
#include "code/sites.h"

#define UWC_SITE_BATCH 32

struct uwc_site_cursor {
	struct uwc_place in;
	struct uwc_range targets;
	struct uwc_range undecoded; /* sites in here come with no length or flow */
	size_t seen;
	size_t count; /* in the batch */
	size_t next;
	struct uwc_site batch[UWC_SITE_BATCH];
};

/* The references from the module of a place to a range of its addresses. */
static inline struct uwc_site_cursor uwc_sites_into(const struct uwc_place *in,
						    struct uwc_range targets)
{
	return (struct uwc_site_cursor){ .in = *in, .targets = targets };
}

/*
 * A site that only takes the address has UWC_FLOW_NEXT, and no length if the address is spelt out
 * in data or in an instruction. Short jumps are not among them.
 */
bool uwc_sites_next(struct uwc_code *code, struct uwc_site_cursor *cursor, struct uwc_site *site);
/* Whether a site really is a jump. An instruction before it starts at `known`. */
bool uwc_site_is_jump(struct uwc_code *code, const struct uwc_place *in,
		      const struct uwc_site *site, uint64_t known);
/* Finds and counts the jumps to a function's start from outside, too short for the index. */
size_t uwc_short_jumps_to(struct uwc_code *code, const struct uwc_place *in,
			  struct uwc_range function, struct uwc_site *sites, size_t capacity);
