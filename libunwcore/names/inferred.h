/* SPDX-License-Identifier: MIT */
/* The functions that a binary's instructions show, where symbols and unwind tables give no bounds.
 */
#pragma once

#include "binary/linkage_tables.h"

/*
 * Finds the function that holds `vaddr`. `gap` is all the code around it that has no known bounds.
 * The answer does not depend on what was asked before, so functions never overlap. Its start is the
 * true one, but a long function may be cut off after `vaddr`, and go on in the next answer.
 *
 * If there is none, returns false with a range around `vaddr` that has none.
 */
bool uwc_infer_function(struct uwc_linkage *linkage, struct uwc_range gap, uint64_t vaddr,
			struct uwc_range *function);
