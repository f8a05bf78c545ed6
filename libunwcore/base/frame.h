/* SPDX-License-Identifier: MIT */
/* What the method of a frame says about it. */
#pragma once

#include <stdbool.h>

#include "unwcore.h"

/* Whether the frame is only likely, so that strict mode leaves it out. */
static inline bool uwc_frame_is_guess(const struct unwcore_frame *frame)
{
	return frame->method == UNWCORE_METHOD_SCAN || frame->method == UNWCORE_METHOD_INFERRED ||
	       frame->method == UNWCORE_METHOD_STITCHED;
}

/* How many frames come before the first guess or gap. A strict chain ends there. */
static inline size_t uwc_count_before_guess(const struct unwcore_frame *frames, size_t count)
{
	size_t sure = 0;

	while (sure < count && !uwc_frame_is_guess(&frames[sure]) &&
	       !(frames[sure].flags & UNWCORE_FRAME_AFTER_GAP))
		sure++;
	return sure;
}
