/* SPDX-License-Identifier: MIT */
/* Symbols as people read them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "unwcore.h"

/* A longer C++ name loses its template arguments, and any other stays mangled. */
#define UWC_MAX_DEMANGLED 16384
/* The rest of a symbol is not read. It usually has only parameters. */
#define UWC_MAX_MANGLED 65536

/* A quick test. If it is false, uwc_demangle() returns 0. */
static inline bool uwc_may_be_mangled(const char *name)
{
	return name[0] == '_' || (name[0] == 'c' && name[1] == 'a') || strstr(name, ".abi");
}

/*
 * Demangles the first `length` bytes of `name` into `text` (UWC_MAX_DEMANGLED bytes), without
 * parameters, Rust's hash or the suffix of a clone. It knows the symbols whose form gives their
 * language away: those of C++, Rust, D, gcj, OCaml and Go's assembly. Returns the length of the
 * text; 0 if the name is not mangled or is beyond a limit; or UNWCORE_E_NO_MEMORY.
 */
int uwc_demangle(const char *name, size_t length, char *text);
/* The same for a symbol that is known to be GNAT's, which could as well be a name in C. */
int uwc_demangle_ada(const char *name, size_t length, char *text);
/*
 * Like either of those, but followed by what tells overloads apart: the parameters and qualifiers,
 * or in Ada a number.
 */
int uwc_demangle_overload(const char *name, size_t length, char *text);
