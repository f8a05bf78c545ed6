/* SPDX-License-Identifier: MIT */
/* Comparing what a name index was made from with other files of the same build. */
#pragma once

#include "tables/cache/index_file.h"

/* Raise it when the same files would now give other names. */
#define UWC_NAMING_REVISION 2

/* What this code would make names from. Each file may be NULL. Their DWARF is taken to be whole. */
struct uwc_index_inputs uwc_measure_inputs(const struct uwc_elf *file, const struct uwc_elf *debug);

/* Whether names from `inputs` say all that those from `other` do, with one naming code. */
bool uwc_inputs_cover(const struct uwc_index_inputs *inputs, const struct uwc_index_inputs *other);
/* Whether they were read by the same naming code. */
bool uwc_inputs_are_read_alike(const struct uwc_index_inputs *left,
			       const struct uwc_index_inputs *right);
/* Above 0 if `left` is the better source of names, below 0 if `right` is, or else 0. */
int uwc_compare_inputs(const struct uwc_index_inputs *left, const struct uwc_index_inputs *right);
/* Whether `inputs` have something that is gone from `other`. */
bool uwc_inputs_have_more(const struct uwc_index_inputs *inputs,
			  const struct uwc_index_inputs *other);
