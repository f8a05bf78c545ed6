/* SPDX-License-Identifier: MIT */
/* The notes of unwcore_explain(). */
#pragma once

#include "walk/guess.h"

/* `outcome` is NULL if the step found no caller. */
void uwc_explain_step(struct uwc_walk *walk, size_t frame, const struct uwc_state *callee,
		      const struct uwc_spot *spot, const struct uwc_outcome *outcome);
void uwc_explain_end(const struct uwc_walk *walk, const struct uwc_chain *chain);
