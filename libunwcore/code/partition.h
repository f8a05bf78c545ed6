/* SPDX-License-Identifier: MIT */
/* Dividing code that has neither sized symbols nor unwind tables into functions. */
#pragma once

#include "code/control_flow.h"

typedef UWC_ARRAY(struct uwc_range) uwc_ranges;

/*
 * Adds the functions of the flow's range, in ascending order, without the padding between them. The
 * flow has no jumps yet, and only the marks that symbols give. `whole` is all the code of which the
 * range is a part.
 */
void uwc_partition_code(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range whole,
			struct uwc_control_flow *flow, uwc_ranges *functions);
