/* SPDX-License-Identifier: MIT */
/* Which of the symbols without a size names an address. The symbol tables must be indexed. */
#pragma once

#include "names/function.h"

/* How the range that is searched for labels is known. */
enum uwc_extent_kind {
	UWC_EXTENT_TABLE,    /* it is an entry of an unwind table */
	UWC_EXTENT_INFERRED, /* the instructions show it to be one function */
	UWC_EXTENT_UNKNOWN   /* it may hold many functions, and the instructions cannot be read */
};

/* Chooses among the labels from `start` up to `vaddr`. The name is NULL if none applies. */
struct uwc_function uwc_label_at(struct uwc_linkage *linkage, uint64_t start,
				 enum uwc_extent_kind kind, uint64_t vaddr);
