/* SPDX-License-Identifier: MIT */
/* Symbols as people read them. */
#pragma once

#include <stddef.h>

/* A name that would be longer stays mangled. */
#define UWC_MAX_DEMANGLED 16384

/*
 * Writes the first `length` bytes of `name`, demangled as Rust without its hash or as C++ without
 * its parameters, to `text` (UWC_MAX_DEMANGLED bytes). Returns the length there, or 0 if the name
 * is not mangled or is beyond a limit.
 */
size_t uwc_demangle(const char *name, size_t length, char *text);
