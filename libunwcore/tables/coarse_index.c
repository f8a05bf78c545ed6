/* SPDX-License-Identifier: MIT */
/* Binary searches of a table. One that is not sorted gives wrong entries, but valid ones. */
#include "base/array.h"
#include "tables/table.h"

#define ENTRIES_PER_STEP 4

/* Cuts a table's addresses into equal steps, so that a search touches few cache lines. */
struct uwc_coarse_index {
	uint64_t first;
	unsigned shift;
	size_t step_count;
	uint32_t before[]; /* how many entries start before each step, and before the end */
};

static size_t step_of(const struct uwc_coarse_index *index, uint64_t vaddr)
{
	uint64_t step = vaddr < index->first ? 0 : (vaddr - index->first) >> index->shift;

	return UWC_MIN(step, index->step_count - 1);
}

void uwc_table_add_index(struct uwc_table *table, struct uwc_account *account)
{
	uint64_t first = table->count ? table->ops->start(table, 0) : 0;
	uint64_t span = table->count ? table->ops->start(table, table->count - 1) - first : 0;
	unsigned shift = 0;

	while (span >> shift > table->count / ENTRIES_PER_STEP + 1)
		shift++;

	size_t step_count = (span >> shift) + 1;
	struct uwc_coarse_index *index = uwc_account_alloc(
		account, sizeof(*index) + (step_count + 1) * sizeof(index->before[0]));

	if (!index)
		return;
	index->first = first;
	index->shift = shift;
	index->step_count = step_count;
	for (size_t entry = 0; entry < table->count; entry++)
		index->before[step_of(index, table->ops->start(table, entry)) + 1]++;
	for (size_t step = 0; step < step_count; step++)
		index->before[step + 1] += index->before[step];
	table->index = index;
}

size_t uwc_table_count_up_to(const struct uwc_table *table, uint64_t vaddr)
{
	const struct uwc_coarse_index *index = table->index;
	const uint32_t *bounds = index ? &index->before[step_of(index, vaddr)] : NULL;
	size_t low = bounds ? bounds[0] : 0;

	for (size_t high = bounds ? bounds[1] : table->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (table->ops->start(table, middle) <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
