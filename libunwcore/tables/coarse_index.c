/* SPDX-License-Identifier: MIT */
/* Binary searches of a table. One that is not sorted gives wrong entries, but valid ones. */
#include "tables/coarse_index.h"

#include "base/array.h"

#define ENTRIES_PER_STEP 4

static size_t search(const struct uwc_table *table, size_t low, size_t high, uint64_t vaddr)
{
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->ops->start(table, middle) <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t uwc_table_count_up_to(const struct uwc_table *table, uint64_t vaddr)
{
	return search(table, 0, table->count, vaddr);
}

static size_t step_of(const struct uwc_coarse_index *index, uint64_t vaddr)
{
	uint64_t step = vaddr < index->first ? 0 : (vaddr - index->first) >> index->shift;

	return UWC_MIN(step, index->step_count - 1);
}

struct uwc_coarse_index *uwc_coarse_index_new(struct uwc_account *account,
					      const struct uwc_table *table)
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
		return NULL;
	index->first = first;
	index->shift = shift;
	index->step_count = step_count;
	for (size_t entry = 0; entry < table->count; entry++)
		index->before[step_of(index, table->ops->start(table, entry)) + 1]++;
	for (size_t step = 0; step < step_count; step++)
		index->before[step + 1] += index->before[step];
	return index;
}

size_t uwc_coarse_count_up_to(const struct uwc_coarse_index *index, const struct uwc_table *table,
			      uint64_t vaddr)
{
	size_t step = step_of(index, vaddr);

	return search(table, index->before[step], index->before[step + 1], vaddr);
}
