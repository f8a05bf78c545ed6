/* SPDX-License-Identifier: MIT */
/* The notes of unwcore_explain(). */
#pragma once

#include "walk/full_step.h"

/* `outcome` is NULL if the step found no caller. */
void uwc_explain_step(struct uwc_walk *walk, size_t frame, const struct uwc_frame_state *callee,
		      const struct uwc_address_info *info, const struct uwc_step_outcome *outcome);
void uwc_explain_end(const struct uwc_walk *walk, const struct uwc_chain *chain);
