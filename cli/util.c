/* SPDX-License-Identifier: MIT */
/* Messages and memory. */
#include "cli/util.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "unwcore.h"
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_MESSAGE 8192
#define FIRST_ARENA_BLOCK 2048
#define LARGEST_ARENA_BLOCK 65536

/* Lets the first thread that fails speak; the others wait for its exit. */
static void begin_failing(void)
{
	static pthread_mutex_t failing = PTHREAD_MUTEX_INITIALIZER;
	static _Thread_local bool is_failing;

	if (!is_failing)
		pthread_mutex_lock(&failing);
	is_failing = true;
	output_abandon();
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
	char message[MAX_MESSAGE];
	struct text line = { 0 };

	vsnprintf(message, sizeof(message), format, arguments);
	text_string(&line, "unwcore: ");
	text_escaped(&line, message);
	text_char(&line, '\n');
	progress_clear();
	fwrite(line.bytes, 1, line.size, stderr);
	text_free(&line);
}

void complain(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
}

void fail(const char *format, ...)
{
	va_list arguments;

	begin_failing();
	fflush(stdout);
	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	_exit(STATUS_FAILED);
}

void fail_usage(const char *format, ...)
{
	va_list arguments;

	begin_failing();
	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	_exit(STATUS_USAGE);
}

int must(int result)
{
	if (result < 0)
		fail("%s", unwcore_strerror(result));
	return result;
}

static _Noreturn void fail_for_memory(void)
{
	begin_failing();
	progress_clear();
	fputs("unwcore: out of memory\n", stderr);
	_exit(STATUS_FAILED);
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		fail_for_memory();
	return memory;
}

void *grow_array(void *array, size_t *capacity, size_t needed, size_t size)
{
	size_t larger = *capacity < 8 ? 16 : 2 * *capacity;

	if (larger < needed)
		larger = needed;
	if (larger > SIZE_MAX / 2 / size)
		fail_for_memory();
	array = realloc(array, larger * size);
	if (!array)
		fail_for_memory();
	*capacity = larger;
	return array;
}

struct arena_block {
	struct arena_block *next;
	char bytes[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
	size = (size + 7) & ~(size_t)7;
	if (size > arena->left || !arena->blocks) {
		size_t grown = 2 * arena->block_bytes + FIRST_ARENA_BLOCK;
		size_t usual = grown < LARGEST_ARENA_BLOCK ? grown : LARGEST_ARENA_BLOCK;
		size_t bytes = size > usual ? size : usual;
		struct arena_block *block = allocate(sizeof(*block) + CACHE_LINE + bytes, 1);
		char *start = block->bytes + -(uintptr_t)block->bytes % CACHE_LINE;

		block->next = arena->blocks;
		*arena = (struct arena){ block, start, bytes, bytes };
	}
	arena->left -= size;
	arena->next += size;
	return arena->next - size;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t size)
{
	char *copy = arena_allocate(arena, size + 1);

	return size ? memcpy(copy, bytes, size) : copy;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
}
