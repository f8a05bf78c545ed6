/* SPDX-License-Identifier: MIT */
/* A large frame under a function that never returns. */
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;

static APART long leaf(long x)
{
	return sink += x;
}

static APART long large(long index)
{
	volatile char bytes[9000];

	bytes[index] = 1;
	return leaf(bytes[index]) + bytes[index];
}

int main(void)
{
	for (int round = 0; round < 3; round++) {
		sink = getppid() & 7;
		sink = large(sink);
		sink = leaf(getpid());
	}
	_exit(0);
}
