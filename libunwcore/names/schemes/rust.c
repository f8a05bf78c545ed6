/* SPDX-License-Identifier: MIT */
/* Rust's two schemes. libiberty limits their recursion itself. */
#include "names/schemes/schemes.h"

#ifdef HAVE_LIBIBERTY

#include <stdlib.h>

#include "names/schemes/libiberty.h"

#define MAX_BINDER_DIGITS 3

static bool is_ascii(const char *piece, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (piece[i] & 0x80)
			return false;
	return true;
}

/* The demangler holds heap memory while it prints a Unicode identifier, and only then. */
static void append(const char *piece, size_t size, void *context)
{
	struct uwc_demangled *output = context;

	if (!uwc_demangled_add(output, piece, size) && size && is_ascii(piece, size))
		longjmp(output->escape, 1);
}

static size_t print(const char *symbol, struct uwc_demangled *output)
{
	output->length = 0;
	output->overflowed = false;
	if (setjmp(output->escape))
		return 0;
	if (!rust_demangle_callback(symbol, DMGL_NO_OPTS, append, output) || output->overflowed)
		return 0;
	return output->length;
}

/* The next G after `at` that may start a binder of very many lifetimes, or NULL. */
static char *next_vast_binder(char *at)
{
	while ((at = strchr(at + 1, 'G'))) {
		if (at[-1] != 'F' && at[-1] != 'D')
			continue;

		size_t digits = strspn(at + 1, UWC_DIGITS UWC_UPPER_CASE UWC_LOWER_CASE);

		if (digits > MAX_BINDER_DIGITS && at[1 + digits] == '_')
			return at;
	}
	return NULL;
}

/*
 * libiberty counts through the lifetimes of a binder even where it prints nothing. What looks like
 * one is mostly part of a hash or an identifier, and then the symbol is valid with an H for the G.
 */
static bool has_vast_binder(char *symbol, struct uwc_demangled *output)
{
	if (!next_vast_binder(symbol))
		return false;

	char *changed = strdup(symbol);

	for (char *at = changed; at && (at = next_vast_binder(at));)
		*at = 'H';

	bool is_valid = changed && print(changed, output);

	free(changed);
	return !is_valid;
}

/* The length of a legacy symbol, which ends in a hash, without any suffix; or 0. */
static size_t legacy_length(const char *symbol)
{
	const size_t tail = strlen("17h0123456789abcdefE");

	for (const char *hash = symbol; (hash = strstr(hash + 1, "17h"));)
		if (strnlen(hash, tail) == tail && hash[tail - 1] == 'E' &&
		    (!hash[tail] || hash[tail] == '.'))
			return (size_t)(hash - symbol) + tail;
	return 0;
}

/*
 * Rust has no overloads. Legacy symbols that differ only in the hash are instances of one generic
 * function, and the hash tells people nothing and changes from build to build.
 */
size_t uwc_scheme_rust(char *symbol, bool as_overload, char *text)
{
	bool is_legacy = symbol[1] == 'Z';
	size_t length = !is_legacy	   ? strcspn(symbol, ".")
			: symbol[2] == 'N' ? legacy_length(symbol)
					   : 0;
	struct uwc_demangled output;

	(void)as_overload;
	if (!length)
		return 0;
	symbol[length] = '\0';
	output.text = text;
	return is_legacy || !has_vast_binder(symbol, &output) ? print(symbol, &output) : 0;
}

#endif
