/* SPDX-License-Identifier: MIT */
/*
 * OCaml's symbols, with each of the separators that its releases have had. The number is kept, as
 * perf keeps it: nothing else tells one `fun` or `loop` of a module from the next.
 *
 *     camlStdlib__List__map_236     camlStdlib__List.map_236     camlStdlib__List$map_236
 *
 * A byte that a symbol cannot hold is $XX, or $$XX where the separator is '$'.
 */
#include <stdlib.h>

#include "names/schemes/schemes.h"

#define HEX_DIGITS UWC_DIGITS "abcdef"

static bool has_at_end(const char *name, size_t length, const char *end)
{
	return length > strlen(end) && !memcmp(name + length - strlen(end), end, strlen(end));
}

/* A function's name ends in a number, and a module's initialiser is `entry`. C names rarely do. */
static bool ends_like_function(const char *name)
{
	size_t length = strlen(name);

	if (has_at_end(name, length, "__entry") || has_at_end(name, length, ".entry") ||
	    has_at_end(name, length, "$entry"))
		return true;
	if (has_at_end(name, length, "_code")) /* from Flambda 2 */
		length -= strlen("_code");

	size_t number = length;

	while (number && strchr(UWC_DIGITS, name[number - 1]))
		number--;
	return number < length && has_at_end(name, number, "_");
}

/* Returns the length of the escape at `at`, or 0 if there is none. */
static size_t read_escape(const char *at, bool has_dots, char *byte)
{
	size_t dollars = at[1] == '$' ? 2 : 1;
	const char *digits = at + dollars;

	if (!digits[0] || !digits[1] || !strchr(HEX_DIGITS, digits[0]) ||
	    !strchr(HEX_DIGITS, digits[1]) || digits[0] < '2')
		return 0;
	/* In List$add_12 the '$' is a separator. No identifier starts with a digit. */
	if (dollars == 1 && !has_dots && digits[0] > '9')
		return 0;
	*byte = (char)strtoul((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
	return dollars + 2;
}

size_t uwc_scheme_ocaml(char *symbol, bool as_overload, char *text)
{
	const char *at = symbol + strlen("caml");
	bool has_dots = strchr(at, '.'), is_qualified = false;
	/* Since 5.1, "__" joins only the parts of a module's name. */
	const char *module_end = has_dots ? strchr(at, '.') : at + strlen(at);
	size_t length = 0;

	(void)as_overload;
	if (*at < 'A' || *at > 'Z' || strlen(at) >= UWC_MAX_DEMANGLED || !ends_like_function(at))
		return 0;
	while (*at) {
		size_t taken = *at == '$' ? read_escape(at, has_dots, &text[length]) : 0;

		if (!taken) {
			bool is_pair = at[0] == '_' && at[1] == '_' && at < module_end;
			bool is_separator = is_pair || *at == '$' || *at == '.';

			text[length] = (char)(is_separator ? '.' : *at);
			is_qualified |= is_separator;
			taken = is_pair ? 2 : 1;
		}
		at += taken;
		length++;
	}
	return is_qualified ? length : 0;
}
