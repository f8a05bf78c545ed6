/* SPDX-License-Identifier: MIT */
/* Reading clocks, in nanoseconds. */
#pragma once

#include "base/io.h"

#define NANOSECONDS 1000000000 /* in a second */

static inline int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return uwc_nanoseconds(now);
}

static inline int64_t monotonic_nanoseconds(void)
{
	return read_clock(CLOCK_MONOTONIC);
}
