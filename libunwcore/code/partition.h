/* SPDX-License-Identifier: MIT */
/* Dividing code that has neither sized symbols nor unwind tables into functions. */
#pragma once

#include "code/control_flow.h"

typedef UWC_ARRAY(struct uwc_range) uwc_ranges;

/*
 * Narrows a range around the pc to the nearest places on either side where a function starts for
 * certain, as a glance shows. LLVM's linker leaves such a place after most functions on x86.
 */
struct uwc_range uwc_narrow_by_padding(struct uwc_code *code, const struct uwc_pc *pc,
				       struct uwc_range range);

/*
 * Adds the functions of the flow's range, in ascending order, without the padding between them. The
 * flow has no jumps yet, and only the marks that symbols give. `whole` is all the code of which the
 * range is a part.
 */
void uwc_partition_code(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range whole,
			struct uwc_control_flow *flow, uwc_ranges *functions);
