/* SPDX-License-Identifier: MIT */
/*
 * Handlers that share callees at one stack address. Only `handle_export` goes so deep that 8 KiB of
 * stack do not reach it, and it is hardly ever sampled higher up. Macros choose the variant.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifndef LAYERS /* shared functions between the handlers and `respond` */
#define LAYERS 0
#endif
#ifndef PHASE /* requests of one kind in a row */
#define PHASE 1
#endif
#ifndef ONE_IN /* how rare exports are */
#define ONE_IN 2
#endif
#ifndef THREADS
#define THREADS 1
#endif
#ifndef ONE_SITE /* `respond` makes both of its calls through one pointer */
#define ONE_SITE 0
#endif
#ifndef INDIRECT /* the handlers call through a pointer */
#define INDIRECT 0
#endif
#ifndef RECURSIVE /* the depth comes from many small frames */
#define RECURSIVE 0
#endif
#ifndef VARIED /* `respond` has other work, which every request gets some of */
#define VARIED 0
#endif
#ifndef SEEN_ONE_IN /* how rarely an export is small, or 0 for never */
#define SEEN_ONE_IN 0
#endif
#ifndef ONE_CALLER /* the converse: `handle_export` takes every request */
#define ONE_CALLER 0
#endif

#define REQUESTS 400
#define KEPT_APART __attribute__((noipa))
/* The kernel stops copying a stack at a page that was never touched, so the buffer is written. */
#define USE_STACK(bytes)                                                                           \
	char buffer[bytes];                                                                        \
	memset(buffer, 1, sizeof(buffer));                                                         \
	__asm__ volatile("" : : "r"(buffer) : "memory")

static _Thread_local volatile unsigned long sink;

KEPT_APART static void spin(void)
{
	for (int i = 0; i < 600000; i++)
		sink += i;
}

KEPT_APART static void descend(int depth)
{
	USE_STACK(200);
	if (depth)
		descend(depth - 1);
	else
		spin();
	sink++;
}

KEPT_APART static void compress(void)
{
	USE_STACK(RECURSIVE ? 16 : 4096);
	if (RECURSIVE)
		descend(20);
	else
		spin();
	sink++;
}

KEPT_APART static void respond(int is_large)
{
	/* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): only some variants call it */
	void (*volatile next)(void) = is_large ? compress : spin;

	USE_STACK(4096);
	if (VARIED && !is_large)
		descend(rand() % 8);
	if (ONE_SITE)
		next();
	else if (is_large)
		compress();
	else
		spin();
	sink++;
}

KEPT_APART static void route(int layers, int is_large)
{
	if (layers > 1)
		route(layers - 1, is_large);
	else
		respond(is_large);
	sink++;
}

KEPT_APART static void dispatch(int is_large)
{
	route(LAYERS, is_large);
	sink++;
}

#define HANDLER(name)                                                                              \
	KEPT_APART static void name(int is_large)                                                  \
	{                                                                                          \
		(INDIRECT ? entry : LAYERS ? dispatch : respond)(is_large);                        \
		sink++;                                                                            \
	}

static void (*volatile entry)(int) = LAYERS ? dispatch : respond;

#if ONE_CALLER
#define handle_ping handle_export
#else
HANDLER(handle_ping)
#endif
HANDLER(handle_export)

static void *serve(void *unused)
{
	static void (*volatile const handlers[])(int) = { handle_ping, handle_export };

	for (int i = 0; i < REQUESTS; i++) {
		int is_export = i / PHASE % ONE_IN == 1;
		int is_small = SEEN_ONE_IN && rand() % (SEEN_ONE_IN + !SEEN_ONE_IN) == 0;

		handlers[is_export](is_export && !is_small);
	}
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, serve, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
