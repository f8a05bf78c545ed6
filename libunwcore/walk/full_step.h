/* SPDX-License-Identifier: MIT */
/* The order of methods: which rule an address gets first, and what to try if it fails. */
#pragma once

#include "tables/rules.h"
#include "walk/walk.h"

/* An address's first choice. It is cached, so it depends on the pc alone. */
struct uwc_first_rule {
	bool has_rule;
	struct uwc_row row; /* the function's start is 0 where it is not known */
	uint16_t frame_flags;
	uint8_t checks; /* UWC_ADDRESS_CHECK_CALL, UWC_ADDRESS_CHECK_TARGET or neither */
};

/* `choice` comes with what the module's tables say, and leaves with the rule to use first. */
void uwc_choose_first_rule(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_first_rule *choice);

struct uwc_step_outcome {
	uint32_t end; /* without a caller: enum unwcore_end */
	uint64_t cfa; /* of the callee, or 0 */
	struct uwc_frame_state caller;
	struct uwc_rule rule; /* that was used, for unwcore_explain() */
};

/*
 * One step by every method. Returns whether there is a caller.
 *
 * The fast path comes here only when it must, so the two have to agree. For a first rule that
 * restores registers from slots near a CFA based on sp or fp, the fast path itself
 *  - takes a caller that is mapped, above the callee, and passes the entry's checks;
 *  - ends as complete at a root;
 *  - ends as truncated if the return address is above the dump and the method is CFI.
 */
bool uwc_full_step(struct uwc_walk *walk, const struct uwc_frame_state *callee,
		   const struct uwc_address_info *info, struct uwc_step_outcome *outcome);
