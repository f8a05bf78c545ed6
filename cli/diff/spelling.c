/* SPDX-License-Identifier: MIT */
#include "cli/diff/spelling.h"

#include "base/path.h"
#include "base/strings.h"
#include "names/clones.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define RUST_HASH_DIGITS 16

/* V8 follows one of these with a character for the tier, as in "JS:*parse". */
static const char *const v8_prefixes[] = { "JS:", "LazyCompile:", "Function:",
					   "InterpretedFunction:" };
/* .NET ends a name with one of these. */
static const char *const dotnet_tiers[] = {
	"[QuickJitted]",  "[Optimized]", "[OptimizedTier1]",   "[OptimizedTier1OSR]",
	"[MinOptJitted]", "[PreJIT]",	 "[InstrumentedTier]", "[InstrumentedTierOptimized]",
};
/* A number after one of these counts lambdas and the like, or is a line or a column. */
static const char *const counters[] = { "#", "$", "$_", ".", ":", ".func", ".gowrap", "'lambda" };

static bool ends_with(const char *text, size_t size, const char *end)
{
	return size >= strlen(end) && !memcmp(text + size - strlen(end), end, strlen(end));
}

void add_without_tier(struct uwc_text *text, const char *name)
{
	for (size_t i = 0; i < UWC_COUNT(v8_prefixes); i++) {
		if (uwc_starts_with(name, v8_prefixes[i])) {
			name += strlen(v8_prefixes[i]);
			name += strspn(name, "*~^+'");
			uwc_text_string(text, v8_prefixes[0]);
			break;
		}
	}

	size_t size = strlen(name);

	for (size_t i = 0; i < UWC_COUNT(dotnet_tiers); i++)
		if (ends_with(name, size, dotnet_tiers[i]))
			size -= strlen(dotnet_tiers[i]);
	uwc_text_add(text, name, size);
}

/* The length of the name without a final list of parameters and its qualifiers. */
static size_t without_parameters(const char *name, size_t size)
{
	const char *close = memrchr(name, ')', size);
	size_t depth = 0;

	if (!close || (close + 1 < name + size && !uwc_starts_with(close, ") const") &&
		       !uwc_starts_with(close, ") &")))
		return size;
	for (size_t i = (size_t)(close - name); i > 0; i--) {
		depth += name[i] == ')';
		if (name[i] == '(' && !--depth)
			return ends_with(name, i, "operator") ? size : i;
	}
	return size;
}

/* OCaml's names end with a number, as in "Stdlib.List.map_236". */
static bool is_ocaml_number(const char *name, size_t at)
{
	return ends_with(name, at, "_") && *name >= 'A' && *name <= 'Z' &&
	       !name[at + strspn(name + at, DIGITS)] && memchr(name, '.', at);
}

/* The length of the template arguments that start at `at`, or 0. They may name a lambda. */
static size_t arguments_length(const char *name, size_t at)
{
	size_t depth = 0, end = at;

	if (name[at] != '<' || !at || strchr(" :.<", name[at - 1]) ||
	    ends_with(name, at, "operator"))
		return 0;
	do {
		depth += name[end] == '<';
		depth -= name[end] == '>' && name[end - 1] != '-';
	} while (name[++end] && depth);
	return end - at;
}

/* How many bytes from `at` on are a number, a hash or a folder that a rebuild can change. */
static size_t changeable_length(const char *name, size_t at)
{
	const char *rest = name + at;

	if (*rest == '/' && at && strchr(" :", rest[-1]))
		return (size_t)((const char *)memrchr(rest, '/', strcspn(rest, " ")) - rest);
	if (*rest == 'h' && (ends_with(name, at, "::") || ends_with(name, at, "17")) &&
	    strspn(rest + 1, HEX_DIGITS) == RUST_HASH_DIGITS)
		return 1 + RUST_HASH_DIGITS;
	/* The version in a Rust crate's name, as in "core[3f1a09c2b7d4e865]::fmt". */
	if (*rest == '[' && uwc_starts_with(rest + 1 + strspn(rest + 1, HEX_DIGITS), "]::"))
		return strspn(rest + 1, HEX_DIGITS) + 2;
	if (*rest < '0' || *rest > '9')
		return 0;
	/* The JVM names the class of a lambda by its address. */
	if (uwc_starts_with(rest, "0x") && at && strchr("/.", rest[-1]))
		return 2 + strspn(rest + 2, HEX_DIGITS);
	for (size_t i = 0; i < UWC_COUNT(counters); i++)
		if (ends_with(name, at, counters[i]))
			return strspn(rest, DIGITS);
	return is_ocaml_number(name, at) ? strspn(rest, DIGITS) : 0;
}

void add_family_name(struct uwc_text *text, const char *name)
{
	size_t size = without_parameters(name, uwc_clone_of(name).stem_length);

	for (size_t at = 0; at < size;) {
		size_t skipped =
			name[at] == '<' ? arguments_length(name, at) : changeable_length(name, at);

		if (skipped)
			at += skipped;
		else
			uwc_text_char(text, name[at++]);
	}
}

void add_module_name(struct uwc_text *text, const char *path)
{
	const char *name = uwc_base_name(path), *ending = strstr(name, ".so");
	size_t size = ending ? (size_t)(ending - name) : strlen(name), stem = size;

	while (stem && strchr(DIGITS ".-", name[stem - 1]))
		stem--;
	/* The 3 of "libsqlite3" is no version. */
	stem += strspn(name + stem, DIGITS);
	uwc_text_add(text, name, stem ? stem : size);
	uwc_text_string(text, ending ? ".so" : "");
}

bool is_unnamed(const struct uwc_profile_frame *frame)
{
	const char *name = frame->name->bytes, *offset = strrchr(name, '+');
	const char *module = uwc_base_name(frame->module->bytes);

	if (uwc_starts_with(name, UWC_GUESS_PREFIX))
		name += strlen(UWC_GUESS_PREFIX);
	if (offset && uwc_starts_with(offset, "+0x") && !offset[3 + strspn(offset + 3, HEX_DIGITS)])
		return true;
	/* The kernel's name has its brackets already. */
	if (frame->kind == UWC_LABEL_KERNEL && !strcmp(name, module))
		return true;
	return *name == '[' && *module && uwc_starts_with(name + 1, module) &&
	       !strcmp(name + 1 + strlen(module), "]");
}
