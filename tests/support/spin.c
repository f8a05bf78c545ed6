/* SPDX-License-Identifier: MIT */
/* main calls mid, which calls leaf, which spins. PAD changes mid's frame; VDSO reads the clock. */
#include <stdlib.h>
#include <time.h>

#ifndef PAD
#define PAD 64
#endif

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void churn(void)
{
	for (int i = 0; i < 100000; i++)
		sink += i;
}

static __attribute__((noinline)) void leaf(void)
{
#ifdef VDSO
	struct timespec now;

	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	/* perf archive packs only the files that have a sample, and chains lead through libc. */
	for (int i = 0; i < 20000; i++)
		sink += rand();
#endif
	churn();
}

static __attribute__((noinline)) void mid(void)
{
	volatile char pad[PAD];

	pad[0] = 1;
	leaf();
	sink += pad[0];
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 25)
		mid();
	return 0;
}
