/* SPDX-License-Identifier: MIT */
/* outer calls middle, which calls leaf, which spins. As a library it needs no relocation. */
#ifndef LEAF
#define LEAF leaf
#endif

static __attribute__((noinline)) long LEAF(long turns)
{
	volatile long cells[5] = { 0 };

	for (long i = 0; i < turns; i++)
		cells[i & 3] += i;
	return cells[1];
}

static __attribute__((noinline)) long middle(long turns)
{
	volatile long cells[11] = { turns };

	return LEAF(cells[0]) + cells[1];
}

long outer(long turns);

__attribute__((noinline)) long outer(long turns)
{
	volatile long cells[23] = { turns };

	return middle(cells[0]) + cells[1];
}
