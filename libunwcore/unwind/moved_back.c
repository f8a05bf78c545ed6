/* SPDX-License-Identifier: MIT */
/*
 * Recognises a chain of call sites that came as if the kernel had walked it. perf inject
 * --convert-callchain stores each return address less one, and leaves no mark in the recording.
 */
#include "unwind/unwind.h"

static enum uwc_verdict follows_call(struct uwc_walk *walk, uint64_t pointer)
{
	struct uwc_address_info info;

	return uwc_walk_find(walk, pointer, true, &info)
		       ? uwc_code_follows_call(walk->code, &info.pc)
		       : UWC_CALL_UNKNOWN;
}

/* The unwinder has dropped the mode bits, so a call in any mode will do. */
bool uwc_is_last_byte_of_call(struct uwc_walk *walk, uint64_t addr)
{
	for (uint64_t mode = 0; mode <= walk->arch->mode_mask; mode++)
		if (follows_call(walk, (addr + 1) | mode) == UWC_CALL_POSSIBLE)
			return true;
	return false;
}

bool uwc_callers_are_moved_back(struct uwc_walk *walk)
{
	const struct unwcore_sample *sample = walk->sample;
	size_t callers = 0, moved = 0;

	/* Junk is seldom one byte short of a return address, and hardly ever twice. */
	for (size_t i = 1; i < sample->user_chain_count && moved < 2; i++) {
		uint64_t entry = sample->user_chain[i];

		/* perf repeats some entries in inlined code, the leaf included. */
		if (entry == sample->user_chain[i - 1])
			continue;
		callers++;
		if (uwc_is_last_byte_of_call(walk, entry))
			moved++;
		else if (follows_call(walk, entry) == UWC_CALL_POSSIBLE)
			return false;
	}
	return moved == 2 || (moved == 1 && callers == 1);
}
