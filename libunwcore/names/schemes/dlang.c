/* SPDX-License-Identifier: MIT */
/*
 * D's symbols. libiberty sets no limit here and cannot be interrupted, so a symbol is only passed
 * on if a bound on its cost is low enough.
 */
#include "names/schemes/schemes.h"

#ifdef HAVE_LIBIBERTY

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/strings.h"
#include "names/schemes/libiberty.h"
#include "names/schemes/stack.h"

/* In bytes that are parsed, counting each time. */
#define MAX_COST (UINT32_C(1) << 24)
/* After an identifier, these may start the type of a function. */
#define FUNCTION_LETTERS "MFUVWRY"

struct dlang_job {
	const char *symbol;
	char *name;
};

static bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

/*
 * Reads a back reference: a Q, and a distance in base 26 whose last letter is in lower case.
 * Returns the index after it, or 0 if there is none.
 */
static size_t read_reference(const char *symbol, size_t at, size_t *target)
{
	size_t distance = 0, end = at + 1;

	if (symbol[at] != 'Q')
		return 0;
	for (; symbol[end] >= 'A' && symbol[end] <= 'Z' && distance <= at; end++)
		distance = distance * 26 + (size_t)(symbol[end] - 'A');
	if (symbol[end] < 'a' || symbol[end] > 'z')
		return 0;
	distance = distance * 26 + (size_t)(symbol[end] - 'a');
	*target = at - distance;
	return distance && distance <= at ? end + 1 : 0;
}

/* The index after the identifier, or the reference to one, that starts at `at`; or 0. */
static size_t identifier_end(const char *symbol, size_t length, size_t at)
{
	size_t target = 0, end = read_reference(symbol, at, &target);
	char *text;

	if (!is_digit(symbol[at]))
		return end && is_digit(symbol[target]) ? end : 0;

	size_t size = strtoul(symbol + at, &text, 10), start = (size_t)(text - symbol);

	return size <= length - start ? start + size : 0;
}

/*
 * Bounds how many bytes libiberty parses. A reference to a type costs at most as much as all that
 * lies between the two. Where the type of a function may follow an identifier, the rest may be
 * parsed again.
 */
static uint64_t cost_of(const char *symbol, size_t length)
{
	struct {
		uint32_t cost; /* of the bytes before it */
		bool ends_identifier;
	} *places = calloc(length + 1, sizeof(*places));
	uint64_t cost = 0;
	unsigned retries = 0;

	if (!places)
		return UINT64_MAX;
	for (size_t at = 0; at < length && cost << retries <= MAX_COST; at++, cost++) {
		size_t target;

		places[at].cost = (uint32_t)cost;
		places[identifier_end(symbol, length, at)].ends_identifier = true;
		if (read_reference(symbol, at, &target) && !is_digit(symbol[target]))
			cost += cost - places[target].cost;
		retries += at && places[at].ends_identifier && strchr(FUNCTION_LETTERS, symbol[at]);
	}
	free(places);
	return cost << retries;
}

static void run(void *context)
{
	struct dlang_job *job = context;

	job->name = dlang_demangle(job->symbol, DMGL_DLANG);
}

/* Returns a string to free, or NULL. */
static char *demangled(const char *symbol)
{
	struct dlang_job job = { .symbol = symbol };
	size_t length = strlen(symbol);
	uint64_t cost = cost_of(symbol, length);
	uint64_t depth = length;

	/* Each reference can start to parse the symbol anew, further down the stack. */
	for (const char *at = symbol; (at = strchr(at, 'Q')); at++)
		depth += length;
	if (cost <= MAX_COST)
		uwc_call_with_stack(UWC_MIN(cost, depth) * UWC_STACK_PER_BYTE, run, &job);
	return job.name;
}

/* Since D 2.100 a `return scope` parameter is NkM, where libiberty may know only MNk. */
static bool reorder_return_scope(char *symbol)
{
	bool has_changed = false;

	for (char *at = symbol; (at = strstr(at, "NkM")); has_changed = true)
		at = mempcpy(at, "MNk", strlen("MNk"));
	return has_changed;
}

/* The length of `a.b!(c).d(int) const` without its last parentheses and what follows them. */
static size_t without_parameters(const char *name)
{
	const char *at = strrchr(name, ')');
	size_t depth = 0;

	if (!at || (at[1] && at[1] != ' '))
		return strlen(name);
	for (; at > name; at--) {
		depth += *at == ')';
		if (*at == '(' && !--depth)
			break;
	}
	return at > name && at[-1] != '!' ? (size_t)(at - name) : strlen(name);
}

size_t uwc_scheme_dlang(char *symbol, bool as_overload, char *text)
{
	/* GDC's thunks are _DTi, an offset, and the symbol of the method. */
	bool is_thunk = uwc_starts_with(symbol, "_DTi");

	if (is_thunk)
		symbol += strlen("_DTi") + strspn(symbol + strlen("_DTi"), UWC_DIGITS);
	symbol[strcspn(symbol, ".")] = '\0';

	char *name = demangled(symbol);

	if (!name && reorder_return_scope(symbol))
		name = demangled(symbol);
	if (!name)
		return 0;
	if (!as_overload)
		name[without_parameters(name)] = '\0';

	int length = snprintf(text, UWC_MAX_DEMANGLED, "%s%s", is_thunk ? "thunk to " : "", name);

	free(name);
	return length > 0 && length < UWC_MAX_DEMANGLED ? (size_t)length : 0;
}

#endif
