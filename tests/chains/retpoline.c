/* SPDX-License-Identifier: MIT */
/* Calls and jumps through a pointer, for the compilers to turn into retpolines. */
#include <unistd.h>

#define KEEP __attribute__((noinline))

static KEEP long leaf(long n)
{
	return n + 1;
}

static long (*volatile target)(long) = leaf;

static KEEP long calls(long n)
{
	volatile long kept[3] = { n };

	return target(n) + kept[0];
}

static KEEP long jumps(long n)
{
	return target(n);
}

int main(void)
{
	long sum = getppid();

	for (long i = 0; i < 1000; i++)
		sum += calls(i) + jumps(i);
	return sum == 1;
}
