/* SPDX-License-Identifier: MIT */
/* libiberty's demanglers, and a bounded buffer for those that print piece by piece. */
#pragma once

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "names/demangle.h"

/* Back references can double the output at each step, so the only way to stop is to jump out. */
struct uwc_demangled {
	char *text;
	size_t length;
	bool overflowed;
	jmp_buf escape;
};

/* Returns false if this piece or an earlier one did not fit. */
static inline bool uwc_demangled_add(struct uwc_demangled *output, const char *piece, size_t size)
{
	output->overflowed |= size >= UWC_MAX_DEMANGLED - output->length;
	if (size && !output->overflowed) {
		memcpy(output->text + output->length, piece, size);
		output->length += size;
	}
	return !output->overflowed;
}

/* How many steps printing a C++ name takes; more than `most` if it is too deep or too costly. */
size_t uwc_cxx_count_steps(const struct demangle_component *name, size_t most);
/* Replaces the arguments of the templates that make up the name with `instead`. */
void uwc_cxx_replace_arguments(struct demangle_component *name, struct demangle_component *instead);
