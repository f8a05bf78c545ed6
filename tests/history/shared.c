/* SPDX-License-Identifier: MIT */
/*
 * Two handlers share `respond` at one stack address. Only the exports go on to `compress`, from
 * where a dump of 1 KiB does not reach the handler. Starts at getppid. Macros choose the variant.
 */
#include <unistd.h>

#ifndef DEPTHS /* with many, the samples alone give no reason for doubt */
#define DEPTHS 28
#endif

#define KEPT_APART __attribute__((noipa))
#define USE_STACK(bytes)                                                                           \
	char buffer[bytes];                                                                        \
	__asm__ volatile("" : : "r"(buffer) : "memory")

#ifdef PADDED
__asm__(".text; .skip 5 << 20");
#endif

static volatile int sink;

KEPT_APART static void spin(int depth)
{
	if (depth)
		spin(depth - 1);
	else
		for (int i = 0; i < 8; i++)
			sink++;
	sink++;
}

KEPT_APART static void compress(int depth)
{
	USE_STACK(512);
	spin(depth);
	sink++;
}

KEPT_APART static void respond(void (*work)(int), int depth)
{
	USE_STACK(512);
	work(depth);
	sink++;
}

#ifdef INDIRECT
static void (*volatile entry)(void (*)(int), int) = respond;
#else
#define entry respond
#endif

KEPT_APART static void handle_export(void (*work)(int), int depth)
{
	entry(work, depth);
	sink++;
}

#ifndef ONE_CALLER
KEPT_APART static void handle_ping(void (*work)(int), int depth)
{
#ifdef SPLIT /* as large as the frames of check_export and handle_export together */
	volatile char locals[16];

	locals[0] = 0;
#endif
	entry(work, depth);
	sink++;
}
#endif

#ifdef SPLIT
KEPT_APART static void check_export(void (*work)(int), int depth)
{
	handle_export(work, depth);
	sink++;
}
#define handle_export check_export
#endif

#ifdef TABLE
static void (*volatile handlers[])(void (*)(int), int) = { handle_ping, handle_export };
#define handle_ping handlers[0]
#define handle_export handlers[1]
#endif

KEPT_APART static void serve(int request)
{
#ifdef ONE_CALLER
	handle_export(request % 2 ? compress : spin, 0);
#else
	if (request % 2)
		handle_export(compress, request / 2 % DEPTHS);
	else
		handle_ping(spin, request / 2 % DEPTHS);
#endif
	sink++;
}

int main(void)
{
#ifdef ELSEWHERE
	respond(spin, 0);
#endif
	getppid();
	for (int request = 0; request < 112; request++)
		serve(request);
	_exit(0);
}
