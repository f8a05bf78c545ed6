/* SPDX-License-Identifier: MIT */
/* The schemes of mangling. Each bounds the time and the stack that one symbol can take. */
#pragma once

#include "names/demangle.h"

#define UWC_DIGITS "0123456789"
#define UWC_UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define UWC_LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

/*
 * Writes fewer than UWC_MAX_DEMANGLED bytes to `text`, and returns how many; or 0 if it cannot
 * demangle the symbol, with errno ENOMEM if that is why. It may change `symbol`. `as_overload` is
 * for uwc_demangle_overload().
 */
typedef size_t uwc_scheme(char *symbol, bool as_overload, char *text);

uwc_scheme uwc_scheme_ocaml;
uwc_scheme uwc_scheme_ada; /* without libiberty it demangles nothing */
/* These need libiberty. */
uwc_scheme uwc_scheme_cxx;
uwc_scheme uwc_scheme_dlang;
uwc_scheme uwc_scheme_rust;
