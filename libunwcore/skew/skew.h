/* SPDX-License-Identifier: MIT */
/* Undoing the skew between a precise sample's pc and its other registers. */
#pragma once

#include "walk/walk.h"

/*
 * `state` comes with the sampled registers. Appends the first user frames as they were at the
 * sampled pc, and sets the result's `repair` and `skid`. Returns true if the rest of the chain is
 * to be walked from `state`. Otherwise the chain has its end, and any rivals lie beyond its count.
 */
bool uwc_skew_repair(struct uwc_walk *walk, struct uwc_frame_state *state, struct uwc_chain *chain,
		     struct unwcore_result *result);
/*
 * Starts to load what that reads first into the CPU's cache, which saves about 3% of a replay. The
 * walk need only be initialised.
 */
void uwc_skew_prefetch(struct uwc_walk *walk);
