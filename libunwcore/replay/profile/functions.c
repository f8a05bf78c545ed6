/* SPDX-License-Identifier: MIT */
/* Makes a function's record from the names of a location. */
#include "replay/profile/functions.h"

#include "base/strings.h"
#include "names/clones.h"
#include "names/names.h"

/* Compares symbols up to their suffixes. A constructor's or destructor's variants are equal. */
static bool have_one_stem(const char *a, const char *b)
{
	for (size_t i = 0;; i++) {
		if ((!a[i] || a[i] == '.') && (!b[i] || b[i] == '.'))
			return true;
		if (a[i] != b[i] && !(i && (a[i - 1] == 'C' || a[i - 1] == 'D') && a[i] >= '0' &&
				      a[i] <= '5' && b[i] >= '0' && b[i] <= '5'))
			return false;
	}
}

bool uwc_are_one_call(const char *caller, const char *callee)
{
	unsigned only_caller = caller[0] & ~callee[0], only_callee = callee[0] & ~caller[0];

	if (!(only_caller & UWC_FUNCTION_WRAPPER || only_callee & UWC_FUNCTION_PART) ||
	    !uwc_is_function_record(caller) || !uwc_is_function_record(callee))
		return false;

	struct uwc_profile_function a = uwc_read_function(caller), b = uwc_read_function(callee);

	return !strcmp(a.name, b.name) && (!(a.flags & b.flags & UWC_FUNCTION_MANGLED) ||
					   have_one_stem(a.identity, b.identity));
}

/* `ending` has four bytes. */
static bool is_variant(const char *symbol, size_t length, const char *ending)
{
	return length > 4 && !memcmp(symbol + length - 4, ending, 4);
}

/*
 * The deleting destructor, D0, calls another variant and then frees the object. GCC names any
 * variant that it has inlined D4, or not at all. Since a false frame is worse than a missing one,
 * that is taken for the deleting one.
 */
static struct uwc_clone clone_of_mangled(const struct unwcore_name *name)
{
	const char *symbol = name->linkage_name;
	struct uwc_clone clone = uwc_clone_of(symbol);

	clone.is_wrapper |= is_variant(symbol, clone.stem_length, "D0Ev") ||
			    (name->flags & UNWCORE_NAME_INLINED &&
			     is_variant(symbol, clone.stem_length, "D4Ev"));
	return clone;
}

static bool may_be_wrapper(const struct unwcore_name *name)
{
	return name->linkage_name ? clone_of_mangled(name).is_wrapper
				  : strstr(name->symbol, "::~") != NULL;
}

/* Whether `inner` is a piece of the call that `outer` stands for, and not inlined recursion. */
static bool is_inlined_piece(const struct unwcore_name *inner, const struct unwcore_name *outer)
{
	if (!outer->symbol || outer->flags & UWC_NAME_CALLS_HIDDEN ||
	    inner->symbol[0] != outer->symbol[0])
		return false;

	size_t length = strlen(inner->symbol);

	if (strncmp(inner->symbol, outer->symbol, length) != 0 ||
	    (outer->symbol[length] && uwc_clone_of(outer->symbol).stem_length != length))
		return false;
	if (inner->linkage_name && outer->linkage_name &&
	    !have_one_stem(inner->linkage_name, outer->linkage_name))
		return false;
	if (inner->flags & UWC_NAME_ARTIFICIAL)
		return true;
	return may_be_wrapper(outer) &&
	       !(inner->linkage_name &&
		 is_variant(inner->linkage_name, strlen(inner->linkage_name), "D0Ev"));
}

/* Rust has no overloads, and the instances of a generic function count as one. */
static bool is_rust(const char *symbol, size_t length)
{
	const size_t tail = strlen("17h0123456789abcdefE");

	return (symbol[0] == '_' && symbol[1] == 'R') ||
	       (length > tail && symbol[length - 1] == 'E' &&
		!memcmp(symbol + length - tail, "17h", strlen("17h")));
}

static struct uwc_clone clone_at(const struct uwc_frame_location *location, const char *symbol,
				 struct uwc_text *text)
{
	struct uwc_clone clone = uwc_clone_of(symbol);
	struct unwcore_frame frame = { .module = location->module,
				       .vaddr = location->vaddr,
				       .flags = location->flags & ~UWC_LOCATION_OWN_FLAGS };
	int is_go = clone.may_be_go ? uwc_is_go_frame(&frame) : 0;

	text->out_of_memory |= is_go < 0;
	return is_go ? (struct uwc_clone){ .stem_length = strlen(symbol) } : clone;
}

static void add_string(struct uwc_text *text, const char *bytes, size_t size)
{
	char *room = uwc_text_room(text, size + 1);

	if (room) {
		*(char *)mempcpy(room, bytes, size) = '\0';
		text->size += size + 1;
	}
}

static unsigned add_synthetic(struct uwc_text *text, const struct uwc_module_info *module,
			      const char *name)
{
	const char *binary = *module->build_id ? module->build_id : module->path;

	add_string(text, name, strlen(name));
	add_string(text, binary, strlen(binary));
	return *module->build_id ? UWC_FUNCTION_BUILD_ID : UWC_FUNCTION_PATH;
}

static unsigned piece_flags(struct uwc_clone clone)
{
	return (clone.is_part ? UWC_FUNCTION_PART : 0) |
	       (clone.is_wrapper ? UWC_FUNCTION_WRAPPER : 0);
}

static unsigned add_unmangled(struct uwc_text *text, const struct uwc_frame_location *location,
			      const struct unwcore_name *name, bool keeps_raw)
{
	size_t length = strlen(name->symbol);
	struct uwc_clone clone = { .stem_length = length };

	if (memchr(name->symbol, '.', length) && !(name->flags & UNWCORE_NAME_INLINED) &&
	    !uwc_is_jit_code(location->module_info))
		clone = clone_at(location, name->symbol, text);
	add_string(text, name->symbol, clone.stem_length);
	add_string(text, name->symbol, keeps_raw && clone.stem_length < length ? length : 0);
	/* GCC gives no linkage name to the inlined copies of a static function of C++. */
	return piece_flags(clone) |
	       (name->flags & UNWCORE_NAME_INLINED ? 0 : UWC_FUNCTION_UNMANGLED);
}

/* The body of an OpenMP region runs on other threads too, so it is a function like a lambda. */
static void add_openmp_suffix(struct uwc_text *text, const char *suffix, const char *end)
{
	if (suffix < end && (uwc_starts_with(suffix, "._omp_") || uwc_starts_with(suffix, ".omp_")))
		uwc_text_add(text, suffix, (size_t)(end - suffix));
}

static unsigned add_mangled(struct uwc_text *text, const struct unwcore_name *name, bool keeps_raw)
{
	const char *raw = name->linkage_name;
	size_t length = strlen(raw);
	const char *dot = memchr(raw, '.', length);
	struct uwc_clone clone = clone_of_mangled(name);
	/* Go's symbols have only a suffix, and the body of GCC's coroutine has only its frame. */
	bool has_parameters = !is_rust(raw, clone.stem_length) &&
			      !(dot && (strstr(dot, ".abi") || strstr(dot, ".Frame")));

	uwc_text_string(text, name->symbol);
	if (dot)
		add_openmp_suffix(text, dot, raw + clone.stem_length);
	uwc_text_char(text, '\0');
	add_string(text, raw, keeps_raw ? length : has_parameters ? clone.stem_length : 0);
	return piece_flags(clone) | (has_parameters ? UWC_FUNCTION_MANGLED : 0);
}

size_t uwc_add_function(struct uwc_text *text, const struct uwc_frame_location *location,
			const struct unwcore_name *names, size_t count, uint32_t naming,
			bool keeps_raw)
{
	bool is_raw = naming & UNWCORE_NAMING_MANGLED;
	size_t start = text->size, taken = 1;
	unsigned flags = 0;

	while (!is_raw && taken < count && is_inlined_piece(&names[taken - 1], &names[taken]))
		taken++;

	const struct unwcore_name *name = &names[taken - 1];

	uwc_text_char(text, '\0');
	if (name->flags & UNWCORE_NAME_SYNTHETIC) {
		flags = add_synthetic(text, location->module_info, name->symbol);
	} else if (is_raw) {
		add_string(text, name->symbol, strlen(name->symbol));
		add_string(text, "", 0);
	} else {
		flags = name->linkage_name ? add_mangled(text, name, keeps_raw)
					   : add_unmangled(text, location, name, keeps_raw);
	}
	/* What a wrapper has inlined is the rest of its function, whose calls are its own. */
	if (taken > 1)
		flags &= ~UWC_FUNCTION_WRAPPER;
	if (location->flags & UWC_LOCATION_GUESS)
		flags |= UWC_FUNCTION_GUESS;
	if (!text->out_of_memory)
		text->bytes[start] = (char)(flags | UWC_FUNCTION_RECORD);
	return taken;
}
