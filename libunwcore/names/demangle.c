/* SPDX-License-Identifier: MIT */
/* Chooses the scheme by a symbol's form. */
#include "names/demangle.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "names/schemes/schemes.h"

#define SHORT_SYMBOL 2048

/* Go's linker adds one of these where a function has symbols for both calling conventions. */
static int drop_go_suffix(const char *name, size_t length, char *text)
{
	static const char *const suffixes[] = { ".abi0", ".abiinternal" };
	const char *dot = memrchr(name, '.', length);
	size_t kept = dot ? (size_t)(dot - name) : 0;

	for (size_t i = 0; kept && kept < UWC_MAX_DEMANGLED && i < UWC_COUNT(suffixes); i++) {
		if (length - kept == strlen(suffixes[i]) &&
		    !memcmp(dot, suffixes[i], length - kept)) {
			memcpy(text, name, kept);
			text[kept] = '\0';
			return (int)kept;
		}
	}
	return 0;
}

/* Gives the scheme a terminated copy of the name. */
static int apply(uwc_scheme *scheme, const char *name, size_t length, bool as_overload, char *text)
{
	char short_copy[SHORT_SYMBOL];

	length = UWC_MIN(length, UWC_MAX_MANGLED);

	char *copy = length < sizeof(short_copy) ? short_copy : malloc(length + 1);

	if (!copy)
		return UNWCORE_E_NO_MEMORY;
	memcpy(copy, name, length);
	copy[length] = '\0';

	/* Only errno tells libiberty's failed allocations from a symbol that it cannot read. */
	int earlier_errno = errno;

	errno = 0;
	length = scheme(copy, as_overload, text);
	text[length] = '\0';

	int result = !length && errno == ENOMEM ? UNWCORE_E_NO_MEMORY : (int)length;

	errno = earlier_errno;
	if (copy != short_copy)
		free(copy);
	return result;
}

#ifdef HAVE_LIBIBERTY
/* Rust's legacy symbols are valid in C++ too. */
static size_t rust_or_cxx(char *symbol, bool as_overload, char *text)
{
	size_t length = uwc_scheme_rust(symbol, as_overload, text);

	return length ? length : uwc_scheme_cxx(symbol, as_overload, text);
}
#endif

static uwc_scheme *scheme_of(const char *name, size_t length)
{
	if (length > strlen("caml") && !memcmp(name, "caml", strlen("caml")))
		return uwc_scheme_ocaml;
#ifdef HAVE_LIBIBERTY
	if (length > 2 && name[0] == '_')
		return name[1] == 'Z'	? rust_or_cxx
		       : name[1] == 'R' ? uwc_scheme_rust
		       : name[1] == 'D' ? uwc_scheme_dlang
					: NULL;
#endif
	return NULL;
}

static int demangle(const char *name, size_t length, bool as_overload, char *text)
{
	uwc_scheme *scheme = scheme_of(name, length);

	return scheme ? apply(scheme, name, length, as_overload, text)
		      : drop_go_suffix(name, length, text);
}

int uwc_demangle(const char *name, size_t length, char *text)
{
	return demangle(name, length, false, text);
}

int uwc_demangle_ada(const char *name, size_t length, char *text)
{
	return apply(uwc_scheme_ada, name, length, false, text);
}

int uwc_demangle_overload(const char *name, size_t length, char *text)
{
	int written = demangle(name, length, true, text);

	return written ? written : apply(uwc_scheme_ada, name, length, true, text);
}
