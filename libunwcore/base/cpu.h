/* SPDX-License-Identifier: MIT */
/* Hints for the host's CPU and compiler. */
#pragma once

#define UWC_CACHE_LINE 64
/* For the step loop, and for a function that only prefetches, which gcc would otherwise drop. */
#define UWC_ALWAYS_INLINE inline __attribute__((always_inline))
#define UWC_RARELY(condition) __builtin_expect(!!(condition), 0)
