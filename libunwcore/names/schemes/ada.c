/* SPDX-License-Identifier: MIT */
/* GNAT's symbols: `pkg__proc` is pkg.proc, and `pkg__proc__2` is its second overload. */
#include "names/schemes/schemes.h"

#ifdef HAVE_LIBIBERTY

#include <stdio.h>
#include <stdlib.h>

#include "names/schemes/libiberty.h"

/* libiberty's buffer has room for one attribute, such as 'Read, so that must end the name. */
static bool has_inner_attribute(const char *symbol)
{
	const char *at = strchr(symbol, 'S');

	return at && at[1] && at[2 + strspn(at + 2, "_" UWC_DIGITS)];
}

/* The digits after the last "__", or NULL. */
static const char *overload_number(const char *symbol)
{
	const char *number = NULL;

	for (const char *at = symbol; (at = strstr(at, "__")); at++)
		number = at[2] >= '0' && at[2] <= '9' ? at + 2 : NULL;
	return number;
}

size_t uwc_scheme_ada(char *symbol, bool as_overload, char *text)
{
	/* What follows a dot numbers a nested subprogram, or marks a clone. */
	symbol[strcspn(symbol, ".")] = '\0';

	char *name = has_inner_attribute(symbol) ? NULL : ada_demangle(symbol, DMGL_GNAT);
	const char *number = as_overload ? overload_number(symbol) : NULL;
	int length = 0;

	/* What libiberty cannot read comes back in angle brackets. */
	if (name && name[0] != '<')
		length = snprintf(text, UWC_MAX_DEMANGLED, "%s%s%s", name, number ? "#" : "",
				  number ? number : "");
	free(name);
	return length > 0 && length < UWC_MAX_DEMANGLED ? (size_t)length : 0;
}

#else

size_t uwc_scheme_ada(char *symbol, bool as_overload, char *text)
{
	(void)symbol;
	(void)as_overload;
	(void)text;
	return 0;
}

#endif
