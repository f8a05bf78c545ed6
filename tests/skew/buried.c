/* SPDX-License-Identifier: MIT */
/* Runs a program's main below $DEPTH more frames. Link with -Wl,--wrap=main. */
#include <stdlib.h>

int wrapper(int argc, char **argv) __asm__("__wrap_main");
int wrapped(int argc, char **argv) __asm__("__real_main");

static __attribute__((noinline)) int descend(long depth, int argc, char **argv)
{
	volatile int status = depth ? descend(depth - 1, argc, argv) : wrapped(argc, argv);

	return status;
}

int wrapper(int argc, char **argv)
{
	const char *depth = getenv("DEPTH");

	return descend(depth ? strtol(depth, NULL, 10) : 0, argc, argv);
}
