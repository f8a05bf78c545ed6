/* SPDX-License-Identifier: MIT */
/*
 * What counts as one function in a profile. Clones and cold parts take their function's name at
 * once. Whether a name needs more to be unique is known only at the end, so until then a function
 * is kept as a record:
 *
 *     [flags] "Box::area" NUL "_ZNK3Box4areaEv" NUL     and then what the format adds
 *             its name        its identity
 */
#pragma once

#include "base/arena.h"
#include "base/strings.h"
#include "base/text.h"
#include "replay/location.h"

enum uwc_record_flags {
	UWC_FUNCTION_GUESS = 1 << 0,
	/* The rest of the function calls this piece, or this piece calls the rest. */
	UWC_FUNCTION_PART = 1 << 1,
	UWC_FUNCTION_WRAPPER = 1 << 2,
	/* What the identity is. With none of these it is unknown, or no more than a raw name. */
	UWC_FUNCTION_UNMANGLED = 1 << 3, /* the symbol is not mangled, so it has no overloads */
	UWC_FUNCTION_MANGLED = 1 << 4,	 /* a symbol that has the parameters */
	UWC_FUNCTION_BUILD_ID = 1 << 5,	 /* for a synthetic name, that of its binary */
	UWC_FUNCTION_PATH = 1 << 6,	 /* likewise */
	UWC_FUNCTION_RECORD = 1 << 7	 /* always set, so that a record starts with no letter */
};

/* A record, taken apart. */
struct uwc_profile_function {
	unsigned flags;
	const char *name;
	const char *identity;
	const char *rest;
};

/*
 * Appends the record for the first of a location's `names`, which must have a symbol. Returns how
 * many of the names that stands for. `naming` are enum unwcore_naming_flags. With `keeps_raw`, the
 * identity is the whole raw name wherever that differs from the name, unless that is synthetic.
 */
size_t uwc_add_function(struct uwc_text *text, const struct uwc_frame_location *location,
			const struct unwcore_name *names, size_t count, uint32_t naming,
			bool keeps_raw);
/* Whether the records are pieces of one call of one function, which would look like recursion. */
bool uwc_are_one_call(const char *caller, const char *callee);
/*
 * Lengthens the names that different functions share, and keeps the new ones in `strings`. The
 * result does not depend on the order. Returns 0 or an error.
 */
int uwc_tell_apart(struct uwc_profile_function *functions, size_t count, struct uwc_arena *strings);

static inline bool uwc_is_function_record(const char *bytes)
{
	return bytes[0] & UWC_FUNCTION_RECORD;
}

/* `bytes` may also be text that starts with a letter. */
static inline bool uwc_is_piece(const char *bytes)
{
	return uwc_is_function_record(bytes) &&
	       bytes[0] & (UWC_FUNCTION_PART | UWC_FUNCTION_WRAPPER);
}

static inline struct uwc_profile_function uwc_read_function(const char *record)
{
	const char *identity = record + 1 + strlen(record + 1) + 1;

	return (struct uwc_profile_function){ (unsigned char)record[0], record + 1, identity,
					      identity + strlen(identity) + 1 };
}

/* perf inject --jit turns JIT code into files. */
static inline bool uwc_is_jit_code(const struct uwc_module_info *module)
{
	return module->kind == UNWCORE_MODULE_JIT || uwc_starts_with(module->base_name, "jitted-");
}
