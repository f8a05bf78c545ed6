/* SPDX-License-Identifier: MIT */
/* TAP output for C tests: main() calls RUN() for each case and returns check_done(). */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int check_cases;
static bool check_failed; /* the current case has */
static bool check_any_failed;

#define RUN(test) check_run(test, #test)
#define SKIP(test, reason) printf("ok %d - %s # SKIP %s\n", ++check_cases, #test, reason)
#ifdef HAVE_ZYDIS
#define RUN_WITH_ZYDIS(test) RUN(test)
#else
#define RUN_WITH_ZYDIS(test) ((void)test, SKIP(test, "built without zydis"))
#endif
#define CHECK(condition) check_true(condition, #condition, __FILE__, __LINE__)
#define CHECK_EQ(actual, expected)                                                                 \
	check_equal((uint64_t)(actual), (uint64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_STR(actual, expected) check_string(actual, expected, #actual, __FILE__, __LINE__)
/* For set-up that the rest of the program cannot do without. */
#define REQUIRE(condition) (CHECK(condition) ? (void)0 : exit(EXIT_FAILURE))

static inline bool check_true(bool holds, const char *text, const char *file, int line)
{
	if (!holds) {
		printf("# %s:%d: %s is false\n", file, line, text);
		check_failed = true;
	}
	return holds;
}

static inline bool check_equal(uint64_t actual, uint64_t expected, const char *text,
			       const char *file, int line)
{
	if (actual != expected) {
		printf("# %s:%d: %s is %#" PRIx64 ", not %#" PRIx64 "\n", file, line, text, actual,
		       expected);
		check_failed = true;
	}
	return actual == expected;
}

static inline bool check_string(const char *actual, const char *expected, const char *text,
				const char *file, int line)
{
	if (actual && strcmp(actual, expected) == 0)
		return true;
	printf("# %s:%d: %s is \"%s\", not \"%s\"\n", file, line, text, actual ? actual : "(null)",
	       expected);
	check_failed = true;
	return false;
}

static inline void check_run(void (*test)(void), const char *name)
{
	check_failed = false;
	test();
	check_any_failed |= check_failed;
	printf("%s %d - %s\n", check_failed ? "not ok" : "ok", ++check_cases, name);
	fflush(stdout);
}

static inline int check_done(void)
{
	printf("1..%d\n", check_cases);
	return check_any_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* splitmix64, for seeded property tests. */
static inline uint64_t check_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}
