// SPDX-License-Identifier: MIT
// A tour of the C library and of the shapes that compilers give functions, for stepping.
#include <alloca.h>
#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline))
/* Linked far from the rest, such a function is reached through a veneer, and calls through more. */
#define FAR __attribute__((noinline, section("far")))

struct triple {
	long long values[3];
};

static volatile int one = 1;
static volatile long long sink;
static jmp_buf escape;

APART static int compare(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

APART void sort_words(void)
{
	char text[] = "pear fig apple quince date lime";
	char *words[8];
	size_t count = 0;

	for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
		words[count++] = strdup(word);
	qsort(words, count, sizeof(words[0]), compare);
	while (count--) {
		sink += toupper(words[count][0]);
		free(words[count]);
	}
}

APART int print(char *buffer, size_t size, const char *pattern, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, pattern);
	length = vsnprintf(buffer, size, pattern, arguments);
	va_end(arguments);
	return length;
}

APART void convert(void)
{
	char *text = alloca(200 * one);
	char *copy = calloc(300, one);

	print(text, 200, "%d %-8s %llx %.3f", 12345 * one, "abc", 1LL << 40, 2.5 * one);
	sink += strtol(text, NULL, 10) + (long)strtod(strrchr(text, ' '), NULL);
	if (!copy)
		abort();
	memcpy(copy + one, text, 150 * one);
	memmove(copy + 8, copy + one, 100 * one);
	memset(text, one, 130 * one);
	sink += memchr(copy, 'c', 90 * one) != strstr(copy + 8, "abc");
	sink += memcmp(copy, text, 20 * one) + strlen(strcpy(text, copy + 8));
	free(realloc(copy, 3000));
}

APART double calculate(double x)
{
	double sine = sin(x);
	double power = pow(x, 2.5);

	return sine * log(x + power) + exp(-x) * atan2(x, power) + fmod(power, x) + tanhf((float)x);
}

APART long long divide(long long big, int small)
{
	return big / small + (unsigned long long)big % (unsigned)(small + 2) + 1000 / small +
	       77777U % (unsigned)small + (long long)((double)big * 0.5);
}

FAR long long by_value(int first, struct triple triple)
{
	return first + triple.values[one] + divide(triple.values[2], first);
}

APART int choose(int kind, int value)
{
	switch (kind) {
	case 0:
		return value;
	case 1:
		return (int)divide(value, 3) + 1;
	case 2:
		return choose(4, value + 1) * 3;
	case 3:
		return atoi("42");
	case 4:
		sink = value;
		return value >> 1;
	case 5:
		return choose(one, value ^ 9);
	case 7:
		return value * value - abs(value);
	default:
		return -1;
	}
}

APART int early_exit(const int *values, int count)
{
	if (!values || count <= 0)
		return 0;
	if (values[0] < 0)
		abort();
	return choose(values[0], count) + early_exit(values + 1, count - 1);
}

FAR int aligned_and_large(int index)
{
	_Alignas(64) volatile int aligned[16];
	volatile char large[5000];

	aligned[index] = large[index] = 3;
	return choose(0, aligned[index]) + large[index];
}

APART int variable(int count)
{
	int total = 0;

	for (int i = 1; i <= count; i++) {
		int values[i + one];

		values[0] = i;
		total += early_exit(values, 1);
	}
	return total;
}

APART _Noreturn void give_up(int depth)
{
	if (depth < 0)
		exit(1);
	longjmp(escape, depth);
}

APART void descend(int depth)
{
	if (depth == 3)
		give_up(depth);
	if (depth < 5)
		descend(depth + one);
	sink++;
}

static void on_alarm(int number)
{
	sink += number;
}

static void on_user(int number, siginfo_t *info, void *context)
{
	sink += choose(2, number) + (info == context);
	if (number == SIGUSR1 && raise(SIGUSR2))
		abort();
}

APART void signals(void)
{
	struct sigaction action = { .sa_sigaction = on_user, .sa_flags = SA_SIGINFO };

	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	sink += raise(SIGUSR1);
}

static void *thread(void *argument)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct timespec now;

	pthread_mutex_lock(&lock);
	clock_gettime(CLOCK_MONOTONIC, &now);
	sink += variable(2);
	pthread_mutex_unlock(&lock);
	return argument;
}

/* With an argument, it uses neither signals nor threads. */
int main(int argc, char **argv)
{
	static const int kinds[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	struct sigaction action = { .sa_handler = on_alarm };
	pthread_t second;

	sigaction(SIGALRM, &action, NULL);
	sink += early_exit(kinds, 8) + aligned_and_large(one) + variable(3);
	sink += by_value(7, (struct triple){ { 1, 2, 123456789012345 } });
	if (!setjmp(escape))
		descend(0);
	sink += (long long)calculate(1.25 * one);
	sort_words();
	convert();
	if (argc > 1 && argv[1])
		return 0;
	signals();
	return pthread_create(&second, NULL, thread, NULL) || pthread_join(second, NULL);
}
