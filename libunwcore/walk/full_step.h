/* SPDX-License-Identifier: MIT */
/* The order of methods: what to try if an address's first rule fails. */
#pragma once

#include "walk/walk.h"

/* Stacks are rarely even half as large, so a frame this far from sp is on another one. */
#define UWC_OTHER_STACK_DISTANCE (16 << 20)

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
 *  - ends as truncated if the return address is not far above the dump and the method is CFI.
 */
bool uwc_full_step(struct uwc_walk *walk, const struct uwc_frame_state *callee,
		   const struct uwc_address_info *info, struct uwc_step_outcome *outcome);
/*
 * The step from a pc in no mapping. A call through a bad pointer faults at once, so its return
 * address is still where the call left it. Returns whether there is such a caller.
 */
bool uwc_step_from_unmapped(struct uwc_walk *walk, const struct uwc_frame_state *callee,
			    struct uwc_step_outcome *outcome);
