/* SPDX-License-Identifier: MIT */
/* Aliases, hand-written code, imports and inlined functions. It is never run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline, used))

volatile int sink;

static inline __attribute__((always_inline)) void inner(int value)
{
	sink += value * 7;
}

static inline __attribute__((always_inline)) void outer(int value)
{
	for (int i = 0; i < value; i++)
		inner(i ^ sink);
	sink ^= value;
}

KEPT int __fetch_internal(int value)
{
	outer(value);
	return sink;
}

int fetch(int value) __attribute__((weak, alias("__fetch_internal")));
int fetch64(int value) __attribute__((weak, alias("__fetch_internal")));
static int fetch_locally_by_a_long_name(int value) __attribute__((used, alias("__fetch_internal")));

#ifdef __x86_64__
__asm__(".text\n"
	".globl bare\n"
	"bare:\n"
	"	nop; nop; nop; ret\n"
	".globl described\n"
	".type described, @function\n"
	"described: .cfi_startproc\n"
	"	nop\n"
	"described_loop:\n"
	"	dec %edi; jnz described_loop; ret\n"
	"	.cfi_endproc\n"
	".type wide, @function\n"
	".type within, @function\n"
	"wide: nop; nop\n"
	"within: nop; nop\n"
	".size within, . - within\n"
	"	nop; ret\n"
	".size wide, . - wide\n");
#endif

static KEPT int hidden(int value)
{
	outer(value + 1);
	return puts(getenv("A"));
}

/* Large, and unused: with --gc-sections its debug information is left lying over real code. */
#define TEN(x) x x x x x x x x x x
__attribute__((visibility("hidden"))) void discarded(int value)
{
#ifdef BULKY
	TEN(TEN(TEN(inner(value);)))
#endif
	inner(value);
}

int (*taken)(const char *);

int main(int argc, char **argv)
{
	taken = atoi;
	if (strlen(argv[0]) == 3)
		abort();
	return hidden(argc) + fetch(rand());
}
