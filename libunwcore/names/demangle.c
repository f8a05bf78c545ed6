/* SPDX-License-Identifier: MIT */
/* Demangling through libiberty, with bounds on the time and space that one name can take. */
#include "names/demangle.h"

#ifdef HAVE_LIBIBERTY

#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "base/array.h"

#define MAX_RUST_MANGLED 8192
/* libiberty refuses more, to bound its stack. What is cut off is usually only parameters. */
#define MAX_CXX_MANGLED 1024
#define MAX_REFERENCES_WITH_PACK 40
#define MAX_BINDER_DIGITS 3
#define UPPER_DIGITS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BASE62_DIGITS UPPER_DIGITS "abcdefghijklmnopqrstuvwxyz"

struct demangled {
	char *text;
	size_t length;
	bool is_rust;
	bool overflowed;
	jmp_buf escape;
};

static bool is_ascii(const char *piece, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (piece[i] & 0x80)
			return false;
	return true;
}

/* Back references can double the output at each step, so the only way to stop is to jump out. */
static void append(const char *piece, size_t size, void *context)
{
	struct demangled *output = context;

	if (size == 0)
		return;
	if (!output->overflowed && size < UWC_MAX_DEMANGLED - output->length) {
		memcpy(output->text + output->length, piece, size);
		output->length += size;
		return;
	}
	output->overflowed = true;
	/* The demanglers hold heap memory only while they print a Unicode identifier of Rust. */
	if (!output->is_rust || is_ascii(piece, size))
		longjmp(output->escape, 1);
}

static bool run(struct demangled *output, const char *mangled, bool as_rust)
{
	output->length = 0;
	output->overflowed = false;
	output->is_rust = as_rust;
	if (setjmp(output->escape))
		return false;
	if (output->is_rust)
		return rust_demangle_callback(mangled, DMGL_NO_OPTS, append, output) &&
		       !output->overflowed;
	return cplus_demangle_v3_callback(mangled, DMGL_NO_OPTS, append, output);
}

/* libiberty counts through the lifetimes of a binder even where it prints nothing. */
static bool has_vast_binder(const char *mangled)
{
	for (const char *at = mangled; (at = strchr(at + 1, 'G'));) {
		if (at[-1] != 'F' && at[-1] != 'D')
			continue;

		size_t digits = strspn(at + 1, BASE62_DIGITS);

		if (digits > MAX_BINDER_DIGITS && at[1 + digits] == '_')
			return true;
	}
	return false;
}

/*
 * Before it prints a pack expansion, libiberty searches it, silently and in time exponential in the
 * number of back references. Cuts the name where it has both a pack and too many of those.
 */
static void cut_before_costly_pack(char *mangled)
{
	unsigned references = 0;
	bool has_pack = false;

	for (char *at = mangled; *at; at++) {
		if (*at == 'S')
			references += at[1 + strspn(at + 1, UPPER_DIGITS)] == '_';
		else if (*at == 'D' || *at == 's')
			has_pack |= at[1] == 'p' || (*at == 's' && (at[1] == 'Z' || at[1] == 'P'));
		if (has_pack && references > MAX_REFERENCES_WITH_PACK) {
			*at = '\0';
			return;
		}
	}
}

/* The length of a legacy Rust symbol, which ends in a hash, without any suffix; or 0. */
static size_t legacy_rust_length(const char *mangled, size_t length)
{
	const size_t tail = strlen("17h0123456789abcdefE");

	for (const char *hash = mangled; (hash = strstr(hash + 1, "17h"));) {
		size_t end = hash - mangled + tail;

		if (end <= length && mangled[end - 1] == 'E' &&
		    (!mangled[end] || mangled[end] == '.'))
			return end;
	}
	return 0;
}

static bool demangle_rust(struct demangled *output, char *mangled, size_t length)
{
	if (mangled[1] == 'R') {
		mangled[strcspn(mangled, ".")] = '\0';
		return !has_vast_binder(mangled) && run(output, mangled, true);
	}
	length = mangled[2] == 'N' ? legacy_rust_length(mangled, length) : 0;
	if (length == 0)
		return false;
	mangled[length] = '\0';
	return run(output, mangled, true);
}

size_t uwc_demangle(const char *name, size_t length, char *text)
{
	char mangled[MAX_RUST_MANGLED + 1];
	struct demangled output;

	if (length < 3 || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return 0;
	output.text = text;
	length = UWC_MIN(length, MAX_RUST_MANGLED);
	memcpy(mangled, name, length);
	mangled[length] = '\0';
	if (!demangle_rust(&output, mangled, length)) {
		mangled[MAX_CXX_MANGLED] = '\0';
		cut_before_costly_pack(mangled);
		if (!run(&output, mangled, false))
			return 0;
	}
	text[output.length] = '\0';
	return output.length;
}

#else

size_t uwc_demangle(const char *name, size_t length, char *text)
{
	(void)name;
	(void)length;
	(void)text;
	return 0;
}

#endif
