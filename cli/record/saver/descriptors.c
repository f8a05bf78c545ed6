/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/descriptors.h"

#include <stdatomic.h>
#include <sys/resource.h>

#include "base/array.h"

#define MAX_HELD_DESCRIPTORS 2048
#define SHARE_OF_DESCRIPTORS 8

static atomic_size_t held_descriptors;

bool reserve_descriptor(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	if (held_descriptors++ <
	    UWC_MIN(limit.rlim_cur / SHARE_OF_DESCRIPTORS, MAX_HELD_DESCRIPTORS))
		return true;
	held_descriptors--;
	return false;
}

void release_descriptor(void)
{
	held_descriptors--;
}
