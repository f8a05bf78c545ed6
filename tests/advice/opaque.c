/* SPDX-License-Identifier: MIT */
/*
 * Without a table nothing finds leaf's caller. It moves the stack pointer by an amount that is
 * known only at run time, keeps no frame pointer, and is called through a pointer.
 */
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void leaf(void)
{
	/* The stack pointer is kept in rbx, in a form that no analysis follows. */
	__asm__ volatile("mov %%rsp, %%rbx\n"
			 "or %1, %%rbx\n"
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
			 ".cfi_remember_state\n"
			 ".cfi_def_cfa_register %%rbx\n"
#endif
			 "sub %0, %%rsp\n"
			 "mov $3000000, %%ecx\n"
			 "1: loop 1b\n"
			 "add %0, %%rsp\n"
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
			 ".cfi_restore_state\n"
#endif
			 :
			 : "r"(sink + 256), "r"(sink)
			 : "rbx", "rcx", "memory");
}

static void (*volatile call)(void) = leaf;

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 40)
		call();
	return 0;
}
