/* SPDX-License-Identifier: MIT */
/* The instructions that refer to a pc. Those that fill `vaddrs` return how many they filled. */
#pragma once

#include "code/context.h"

#define UWC_ANYWHERE ((struct uwc_range){ 0, UINT64_MAX })

/*
 * Those with a far reach, in ascending order. The code `within` a range, and some to either side,
 * is indexed at the first use, for all workers.
 */
size_t uwc_code_references(struct uwc_code *code, const struct uwc_pc *target,
			   enum uwc_reference_kind kind, struct uwc_range within, uint64_t *vaddrs,
			   size_t capacity);
/* The jumps that are too short for the index. */
size_t uwc_code_short_jumps(struct uwc_code *code, const struct uwc_pc *target, uint64_t *vaddrs,
			    size_t capacity);
