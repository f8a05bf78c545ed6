/* SPDX-License-Identifier: MIT */
/* Describing the frames that a repair makes, for unwcore_explain(). */
#pragma once

#include "unwind/walk.h"

/* Notes the leaf's instruction and, unless `cfa` is 0, its rule and slots as repaired. */
void uwc_skew_note_leaf(struct uwc_walk *walk, size_t frame, const struct uwc_spot *leaf,
			const struct uwc_regs *sampled, uint64_t cfa);
