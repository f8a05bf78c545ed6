/* SPDX-License-Identifier: MIT */
/* bad_call [altstack] ADDRESS: calls the address, and spins in the handler of the fault. */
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
	static char other_stack[1 << 16];
	const stack_t stack = { .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	const struct sigaction action = { .sa_handler = handler,
					  .sa_flags = argc > 2 ? SA_ONSTACK : 0 };

	if (sigaltstack(&stack, NULL) || sigaction(SIGSEGV, &action, NULL))
		return 1;
	return caller((int (*)(void))(uintptr_t)strtoull(argv[argc - 1], NULL, 0)) + 1;
}
