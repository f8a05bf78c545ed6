/* SPDX-License-Identifier: MIT */
/* Finding the entry of a table that an address falls into. */
#pragma once

#include "tables/table.h"

/* Cuts a table's addresses into equal steps, so that a search touches few cache lines. */
struct uwc_coarse_index {
	uint64_t first;
	unsigned shift;
	size_t step_count;
	uint32_t before[]; /* how many entries start before each step, and before the end */
};

/* Returns a malloc'd index, or NULL. */
struct uwc_coarse_index *uwc_coarse_index_new(struct uwc_account *account,
					      const struct uwc_table *table);
/* As uwc_table_count_up_to(). */
size_t uwc_coarse_count_up_to(const struct uwc_coarse_index *index, const struct uwc_table *table,
			      uint64_t vaddr);
