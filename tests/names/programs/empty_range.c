/* SPDX-License-Identifier: MIT */
/* gcc starts the inlined calls with an empty range, before the unit's first instruction. */
static inline __attribute__((always_inline)) int inner(const int *items, int index)
{
	return items[index] * 7;
}

static inline __attribute__((always_inline)) int outer(const int *items, int index)
{
	return inner(items, index) ^ items[1];
}

int fetch(const int *items, int index, int *count)
{
	int value = outer(items, index + 1);

	return value + ++*count;
}
