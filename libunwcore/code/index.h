/* SPDX-License-Identifier: MIT */
/* The instructions that refer to a place. Both functions return how many vaddrs they filled. */
#pragma once

#include "code/context.h"

/* Those with a far reach, in ascending order. The first use indexes the module, for all workers. */
size_t uwc_code_references(const struct uwc_place *target, enum uwc_reference_kind kind,
			   uint64_t *vaddrs, size_t capacity);
/* The jumps that are too short for the index. */
size_t uwc_code_short_jumps(struct uwc_code *code, const struct uwc_place *target, uint64_t *vaddrs,
			    size_t capacity);
