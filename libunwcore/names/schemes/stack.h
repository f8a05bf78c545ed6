/* SPDX-License-Identifier: MIT */
/*
 * libiberty recurses as deep as a name nests, and keeps arrays of the name's size on the stack. So
 * a long name is demangled on a temporary stack of its own.
 */
#pragma once

#include <stdint.h>

/* The most that libiberty's recursion takes for each byte of a symbol. */
#define UWC_STACK_PER_BYTE 400

/*
 * Calls `work` on a stack with room for `need` bytes. It is not called if that is over 64 MiB, or
 * if memory runs out.
 */
void uwc_call_with_stack(uint64_t need, void (*work)(void *context), void *context);
