/* SPDX-License-Identifier: MIT */
/* A walk of frame pointers from leaf passes over inner and middle, and goes on at outer. */
#include <time.h>

#define NO_FRAME_POINTER __attribute__((optimize("omit-frame-pointer")))

static volatile unsigned long sink;

NO_FRAME_POINTER void leaf(void)
{
	for (int i = 0; i < 100000; i++)
		sink += 1;
}

static void (*volatile call_leaf)(void) = leaf;

NO_FRAME_POINTER void inner(void)
{
	call_leaf();
	sink += 1;
}

static void (*volatile call_inner)(void) = inner;

void middle(void)
{
	call_inner();
	sink += 1;
}

void outer(void)
{
	middle();
	sink += 1;
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 40)
		outer();
	return 0;
}
