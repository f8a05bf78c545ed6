// SPDX-License-Identifier: MIT
// Frames whose size is a multiple of RISC-V's vlenb, for stepping.
#include <signal.h>

// Linters read this file as one for their own CPU.
#ifdef __riscv_vector
#define APART __attribute__((noinline))

// The intrinsics have changed their names between releases, while this type has not.
typedef __rvv_int64m2_t vector;

static volatile long sink = 1;
static long (*volatile by_pointer)(long);

APART long plain(long x)
{
	return sink += x;
}

APART long vector_in_leaf(long x)
{
	vector slot;

	__asm__ volatile("" : : "r"(&slot) : "memory");
	return x + 1;
}

APART long lends_its_slot(long x)
{
	vector slot;

	__asm__ volatile("" : : "r"(&slot) : "memory");
	return plain(vector_in_leaf(x)) + x;
}

APART long recursive(long depth)
{
	vector a, b, c, d, e;

	__asm__ volatile("" : : "r"(&a), "r"(&b), "r"(&c), "r"(&d), "r"(&e) : "memory");
	sink = by_pointer(depth);
	if (depth)
		sink = recursive(depth - 1);
	return sink + depth;
}

static void handle(int signal)
{
	sink += lends_its_slot(signal);
}

int main(void)
{
	struct sigaction action = { .sa_handler = handle };

	by_pointer = lends_its_slot;
	sigaction(SIGALRM, &action, 0);
	for (long round = 1; round < 4; round++)
		sink = recursive(round);
	return 0;
}
#endif
