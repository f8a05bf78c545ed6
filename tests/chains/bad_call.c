/* SPDX-License-Identifier: MIT */
/* Calls the address that its argument gives, and spins in the handler of the fault. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static void handler(int number)
{
	for (volatile long i = 0; i < 100000000; i++)
		continue;
	_exit(number != SIGSEGV);
}

static __attribute__((noinline)) int caller(int (*volatile target)(void))
{
	return target() + 1;
}

int main(int argc, char **argv)
{
	signal(SIGSEGV, handler);
	return caller((int (*)(void))(uintptr_t)strtoull(argv[argc - 1], NULL, 0)) + 1;
}
