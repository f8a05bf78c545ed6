/* SPDX-License-Identifier: MIT */
/* Exit statuses, messages and memory for the command, which ends when an allocation fails. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64
/* For a function that only prefetches, which gcc would otherwise drop. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(index) __attribute__((format(printf, (index), (index) + 1)))

enum status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_DAMAGED = 3
};

/* One line on standard error, after "unwcore: ". Untrusted names in it are escaped. */
PRINTF_LIKE(1) void complain(const char *format, ...);
/* Complains, removes an unfinished output file and exits with STATUS_FAILED. Any thread. */
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail_usage(const char *format, ...);
/* Passes on the result of a library call, unless it is an error. */
int must(int result);

/* Zeroed memory. */
void *allocate(size_t count, size_t size);
void *grow_array(void *array, size_t *capacity, size_t needed, size_t size);

/* Makes room for `needed` elements. New ones are not initialised. */
#define RESERVE(array, capacity, needed)                                                           \
	do {                                                                                       \
		if ((needed) > (capacity))                                                         \
			(array) = grow_array(array, &(capacity), needed,                           \
					     sizeof(__typeof__(*(array))));                        \
	} while (0)

/* Many small zeroed allocations that are freed together. */
struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
	size_t block_bytes; /* of the newest block */
};

/* A size that is a multiple of CACHE_LINE gets whole lines, if the arena has had no other. */
void *arena_allocate(struct arena *arena, size_t size);
/* The copy ends with a NUL. */
char *arena_copy(struct arena *arena, const char *bytes, size_t size);
void arena_free(struct arena *arena);

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}
