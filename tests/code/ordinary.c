/* SPDX-License-Identifier: MIT */
/*
 * A fixed sample of ordinary C for oracle_test.py. It is compiled, but never run. Each function
 * makes the compiler emit a shape of code that the analyser has to understand: jump tables, loops
 * with several exits, large frames, tail calls, late prologues and calls that never return.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define STACK_DEPTH 64
#define SIDE 12

struct node {
	struct node *left, *right;
	int64_t value;
	int kind;
	int height;
};

struct point {
	double x, y, z;
	long label[5];
};

/* Nothing defines these, so the compiler cannot see through them. */
long consume(const void *bytes, size_t size);
long notify(long code);
__attribute__((noreturn)) void give_up(const char *why);

/* ---- Switches. ---- */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

/* A dense jump table in a loop. Its cases call, return early and fall through. */
#define INTERPRETER(name, word)                                                                    \
	word name(const uint8_t *code, size_t size, word *memory)                                  \
	{                                                                                          \
		word stack[STACK_DEPTH] = { 0 };                                                   \
		size_t top = 2;                                                                    \
                                                                                                   \
		for (size_t pc = 0; pc + 1 < size; pc++) {                                         \
			if (top < 2 || top >= STACK_DEPTH - 1)                                     \
				give_up("stack");                                                  \
			switch (code[pc]) {                                                        \
			case 0:                                                                    \
				return stack[top];                                                 \
			case 1:                                                                    \
				stack[++top] = code[++pc];                                         \
				break;                                                             \
			case 2:                                                                    \
				stack[top - 1] += stack[top];                                      \
				__attribute__((fallthrough));                                      \
			case 3:                                                                    \
				top--;                                                             \
				break;                                                             \
			case 4:                                                                    \
				stack[top] *= stack[top - 1];                                      \
				break;                                                             \
			case 5:                                                                    \
				if (!stack[top])                                                   \
					return (word)notify(EDOM);                                 \
				stack[top] = stack[top - 1] / stack[top];                          \
				break;                                                             \
			case 6:                                                                    \
				stack[top] = memory[code[++pc]];                                   \
				break;                                                             \
			case 7:                                                                    \
				memory[code[++pc]] = stack[top--];                                 \
				break;                                                             \
			case 8:                                                                    \
				pc += stack[top--] > 0 ? code[pc + 1] : 1;                         \
				break;                                                             \
			case 9:                                                                    \
				stack[top] = name(code + pc + 1, size - pc - 1, memory);           \
				break;                                                             \
			case 10:                                                                   \
				consume(stack, top * sizeof(word));                                \
				break;                                                             \
			case 12:                                                                   \
				for (size_t i = 0; i < top; i++)                                   \
					stack[top] += stack[i] * memory[i];                        \
				break;                                                             \
			default:                                                                   \
				give_up("opcode");                                                 \
			}                                                                          \
		}                                                                                  \
		return 0;                                                                          \
	}

INTERPRETER(interpret_8, uint8_t)
INTERPRETER(interpret_16, int16_t)
INTERPRETER(interpret_32, uint32_t)
INTERPRETER(interpret_64, int64_t)
INTERPRETER(interpret_float, float)
INTERPRETER(interpret_double, double)

/* A jump table in a function with no frame, whose cases are tail calls. */
long dispatch(int kind, const char *text, long (*handler)(long))
{
	switch (kind) {
	case 3:
		return notify(text[0]);
	case 4:
		return consume(text, 4);
	case 5:
		return handler(text[1]);
	case 6:
		return strtol(text, NULL, 16);
	case 7:
		return (long)strlen(text);
	case 9:
		return handler(notify(text[2]));
	default:
		return -1;
	}
}

/* Sparse values become a tree of comparisons. */
int classify(unsigned code, char *text, size_t size)
{
	switch (code) {
	case 1:
		return snprintf(text, size, "one");
	case 200:
	case 204:
		return snprintf(text, size, "fine %u", code) + 1;
	case 404:
		return (int)notify(code) * 3;
	case 70000:
		memset(text, '-', size);
		return (int)size;
	case 0x80000000:
		abort();
	default:
		return code > 5000 ? classify(code / 7, text + 1, size - 1) + 1 : 0;
	}
}

/* One jump table inside another, in a variadic function. */
size_t format(char *out, const char *pattern, ...)
{
	char *start = out;
	va_list arguments;

	va_start(arguments, pattern);
	for (; *pattern; pattern++) {
		switch (*pattern) {
		case 'a':
			out += snprintf(out, 32, "%a", va_arg(arguments, double));
			break;
		case 'b':
			for (unsigned bits = va_arg(arguments, unsigned); bits; bits >>= 1)
				*out++ = (char)('0' + (bits & 1));
			break;
		case 'c':
			*out++ = (char)va_arg(arguments, int);
			break;
		case 'd':
			out += snprintf(out, 32, "%lld", va_arg(arguments, long long));
			break;
		case 'e':
			switch (*++pattern & 7) {
			case 0:
				*out++ = '\n';
				break;
			case 1:
				out += notify(1);
				break;
			case 2:
				out += classify(va_arg(arguments, unsigned), out, 16);
				break;
			case 3:
				out = start;
				break;
			case 4:
				out += consume(start, out - start);
				break;
			case 5:
				out[-1] ^= ' ';
				break;
			default:
				give_up("escape");
			}
			break;
		case 'g':
			out = stpncpy(out, va_arg(arguments, const char *), 80);
			break;
		default:
			*out++ = *pattern;
		}
	}
	va_end(arguments);
	return out - start;
}

/* ---- Recursion and tail calls. ---- */

int64_t evaluate(const struct node *node)
{
	if (!node)
		return 0;
	switch (node->kind) {
	case 0:
		return node->value;
	case 1:
		return evaluate(node->left) + evaluate(node->right);
	case 2:
		return evaluate(node->left) * evaluate(node->right);
	case 3:
		return evaluate(node->left) % (evaluate(node->right) | 1);
	case 4:
		return evaluate(evaluate(node->left) ? node->right : node->left->right);
	case 5:
		return evaluate(node->left) << (node->value & 31);
	default:
		return notify(node->kind);
	}
}

static int height_of(const struct node *node)
{
	return node ? node->height : 0;
}

static NOINLINE struct node *measure(struct node *node)
{
	int left = height_of(node->left), right = height_of(node->right);

	node->height = 1 + (left > right ? left : right);
	return node;
}

static NOINLINE struct node *balance(struct node *node)
{
	struct node *top = node;

	if (node->left && node->left->height > height_of(node->right) + 1) {
		top = node->left;
		node->left = top->right;
		top->right = measure(node);
	} else if (node->right && node->right->height > height_of(node->left) + 1) {
		top = node->right;
		node->right = top->left;
		top->left = measure(node);
	}
	return measure(top);
}

struct node *insert(struct node *node, int64_t value)
{
	if (!node) {
		node = calloc(1, sizeof(*node));
		if (!node)
			give_up("memory");
		node->value = value;
	} else if (value < node->value) {
		node->left = insert(node->left, value);
	} else {
		node->right = insert(node->right, value);
	}
	return balance(node);
}

static NOINLINE long odd_step(unsigned long number, long steps);

static NOINLINE long even_step(unsigned long number, long steps)
{
	while (number && number % 2 == 0)
		number /= 2, steps++;
	return odd_step(number, steps);
}

static NOINLINE long odd_step(unsigned long number, long steps)
{
	return number <= 1 ? notify(steps) : even_step(3 * number + 1, steps + 1);
}

/* The quick path needs no frame, so the prologue comes after it. */
long cached_steps(long *cache, unsigned long number)
{
	if (__builtin_expect(cache[number % 256] != 0, 1))
		return cache[number % 256];
	cache[number % 256] = even_step(number, 0) + odd_step(number | 1, 0);
	return consume(cache, number);
}

/* ---- Loops that need every register. ---- */

#define NUMERIC(suffix, number)                                                                    \
	void sort_##suffix(number *items, long count, bool (*is_less)(number, number))             \
	{                                                                                          \
		while (count > 1) {                                                                \
			number pivot = items[count / 2];                                           \
			long low = 0, high = count - 1;                                            \
                                                                                                   \
			while (low <= high) {                                                      \
				while (is_less(items[low], pivot))                                 \
					low++;                                                     \
				while (is_less(pivot, items[high]))                                \
					high--;                                                    \
				if (low > high)                                                    \
					break;                                                     \
				number moved = items[low];                                         \
                                                                                                   \
				items[low++] = items[high];                                        \
				items[high--] = moved;                                             \
			}                                                                          \
			sort_##suffix(items, high + 1, is_less);                                   \
			items += low;                                                              \
			count -= low;                                                              \
		}                                                                                  \
	}                                                                                          \
                                                                                                   \
	number power_##suffix(number matrix[SIDE][SIDE], int times, number limit)                  \
	{                                                                                          \
		number product[SIDE][SIDE], trace = 0;                                             \
                                                                                                   \
		while (times-- > 0) {                                                              \
			memset(product, 0, sizeof(product));                                       \
			for (int row = 0; row < SIDE; row++)                                       \
				for (int column = 0; column < SIDE; column++)                      \
					for (int i = 0; i < SIDE; i++)                             \
						product[row][column] +=                            \
							matrix[row][i] * matrix[i][column];        \
			for (int i = 0; i < SIDE; i++)                                             \
				if ((trace += product[i][i]) > limit)                              \
					return trace / (number)notify(i);                          \
			memcpy(matrix, product, sizeof(product));                                  \
		}                                                                                  \
		return trace;                                                                      \
	}

NUMERIC(short, short)
NUMERIC(int, int)
NUMERIC(long, int64_t)
NUMERIC(float, float)
NUMERIC(double, double)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Frames of many sizes. A large one takes several instructions or a literal to make. ---- */

#define BUFFERED(size)                                                                             \
	long count_lines_##size(FILE *file, int separator)                                         \
	{                                                                                          \
		char buffer[size];                                                                 \
		long lines = 0;                                                                    \
                                                                                                   \
		if (!file)                                                                         \
			return -EINVAL;                                                            \
		for (size_t count; (count = fread(buffer, 1, sizeof(buffer), file));) {            \
			for (size_t i = 0; i < count; i++)                                         \
				lines += buffer[i] == separator;                                   \
			if (consume(buffer, count) < 0)                                            \
				return -errno;                                                     \
		}                                                                                  \
		return lines ? lines : notify(size);                                               \
	}

BUFFERED(24)
BUFFERED(500)
BUFFERED(1100)
BUFFERED(4096)
BUFFERED(9000)
BUFFERED(70000)
BUFFERED(1100000)

/* A frame whose size is known only at run time. */
long reverse(const int *items, size_t count)
{
	int *copy = __builtin_alloca(count * sizeof(items[0]));

	for (size_t i = 0; i < count; i++)
		copy[i] = items[count - 1 - i];
	return consume(copy, count) + 1;
}

/* ---- Arguments on the stack. ---- */

NOINLINE long blend(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	return notify(a * b + c) + notify(d * e + f) + notify(g * h + i) * j + a + d + g;
}

NOINLINE struct point scale(struct point point, double factor)
{
	point.x *= factor;
	point.y *= factor + (double)notify(point.label[0]);
	point.z *= factor;
	consume(&point, sizeof(point));
	return point;
}

double trace_path(const struct point *points, size_t count, long seed)
{
	double length = 0;

	for (size_t i = 0; i < count; i++) {
		const long *label = points[i].label;

		if (label[0] < 0)
			continue;
		seed = blend(seed, label[0], label[1], label[2], label[3], label[4], 7, 8, 9, seed);
		if (seed == 0)
			break;
		length += scale(scale(points[i], length), (double)seed).y;
	}
	return length;
}

/* ---- Error paths. ---- */

static __attribute__((cold, noinline)) void complain(const char *path)
{
	fprintf(stderr, "%s: %s\n", path, strerror(errno));
}

/* The compiler moves the paths that complain into a part of their own. */
int copy_file(const char *from, const char *to, size_t size)
{
	FILE *input = fopen(from, "rb"), *output = NULL;
	char *buffer = malloc(size);
	int result = -1;

	if (!input || !buffer) {
		complain(from);
		goto done;
	}
	output = fopen(to, "wb");
	for (size_t count; output && (count = fread(buffer, 1, size, input));)
		if (fwrite(buffer, 1, count, output) != count) {
			complain(to);
			goto done;
		}
	result = output ? 0 : -2;
done:
	if (output && fclose(output) != 0)
		give_up(to);
	if (input)
		fclose(input);
	free(buffer);
	return result;
}
