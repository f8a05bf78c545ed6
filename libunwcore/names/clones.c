/* SPDX-License-Identifier: MIT */
/* Takes known suffixes off a symbol from the right. Any other dot is part of the name. */
#include "names/clones.h"

#include "names/go/source.h"
#include "names/query.h"

enum suffix_traits {
	NUMBERED = 1 << 0, /* it may be followed by a number */
	BARE = 1 << 1,	   /* it may have none */
	PREFIX = 1 << 2,   /* the word is only its start */
	PART = 1 << 3,	   /* as in struct uwc_clone */
	WRAPPER = 1 << 4,
	CXX = 1 << 5, /* only after a C++ symbol */
	GO = 1 << 6   /* after any symbol, since no function has such a name */
};

/* The first that fits is taken. */
static const struct suffix {
	const char *word;
	unsigned traits;
} suffixes[] = {
	/* GCC jumps to its cold parts. LLVM numbers its own, and calls them. */
	{ "cold", BARE },
	{ "cold", NUMBERED | PART },
	{ "part", NUMBERED | PART },
	{ "isra", NUMBERED },
	{ "constprop", NUMBERED },
	{ "lto_priv", NUMBERED },
	{ "localalias", NUMBERED | BARE },
	{ "clone", NUMBERED },
	{ "simdclone", NUMBERED },
	/* LLVM's, and BOLT's. */
	{ "llvm", NUMBERED },
	{ "__uniq", NUMBERED },
	{ "__part", NUMBERED },
	{ "specialized", NUMBERED | BARE },
	{ "memprof", NUMBERED },
	{ "argprom", NUMBERED | BARE },
	{ "argelim", NUMBERED | BARE },
	{ "retelim", NUMBERED | BARE },
	{ "cfi", BARE },
	{ "eh", BARE },
	{ "split", BARE },
	{ "warm", BARE },
	{ "org", NUMBERED },
	/* The versions of target_clones. Its `.resolver`, which chooses one, is other code. */
	{ "default", NUMBERED | BARE },
	{ "arch_", NUMBERED | BARE | PREFIX },
	{ "avx", NUMBERED | BARE | PREFIX },
	{ "sse", NUMBERED | BARE | PREFIX },
	{ "ssse3", NUMBERED | BARE },
	{ "fma", NUMBERED | BARE | PREFIX },
	{ "bmi", NUMBERED | BARE | PREFIX },
	{ "popcnt", NUMBERED | BARE },
	{ "pclmul", NUMBERED | BARE },
	{ "aes", NUMBERED | BARE },
	{ "xop", NUMBERED | BARE },
	{ "mmx", NUMBERED | BARE },
	{ "_M", BARE | PREFIX }, /* AArch64's, such as _Msve2 */
	/* The body of a coroutine, which its function calls first and anyone may resume. */
	{ "actor", BARE | PART | CXX },
	{ "resume", BARE | PART | CXX },
	{ "destroy", BARE | WRAPPER | CXX },
	{ "cleanup", BARE | WRAPPER | CXX },
	/* Either calling convention can be the one that is only a wrapper. */
	{ "abi0", BARE | PART | WRAPPER | GO },
	{ "abiinternal", BARE | GO },
};

static bool is_number(const char *start, const char *end)
{
	return start < end && strspn(start, "0123456789") >= (size_t)(end - start);
}

static unsigned traits_of(const char *word, size_t length, bool is_numbered)
{
	for (const struct suffix *suffix = suffixes; suffix < suffixes + UWC_COUNT(suffixes);
	     suffix++) {
		if (suffix->word[0] != word[0] ||
		    !(suffix->traits & (is_numbered ? NUMBERED : BARE)))
			continue;

		size_t size = strlen(suffix->word);

		if ((suffix->traits & PREFIX ? size <= length : size == length) &&
		    !memcmp(word, suffix->word, size))
			return suffix->traits;
	}
	return 0;
}

/* The last dot before `end`, unless it starts the symbol; or NULL. */
static const char *last_dot(const char *symbol, const char *end)
{
	const char *dot = memrchr(symbol, '.', (size_t)(end - symbol));

	return dot == symbol ? NULL : dot;
}

/* The symbols of C and the mangled ones have no dot of their own, but for these. */
static bool is_whole_name(const char *symbol, size_t length)
{
	return symbol[0] == '_' || !memchr(symbol, '.', length) ||
	       memmem(symbol, length, "._omp_", strlen("._omp_")) ||
	       memmem(symbol, length, ".omp_", strlen(".omp_"));
}

struct uwc_clone uwc_clone_of(const char *symbol)
{
	const char *whole_end = symbol + strlen(symbol), *end = whole_end, *dot;
	bool is_cxx = symbol[0] == '_' && symbol[1] == 'Z', has_number = false;
	unsigned all = 0;

	while ((dot = last_dot(symbol, end))) {
		const char *word_end = end;

		while (dot && is_number(dot + 1, word_end))
			dot = last_dot(symbol, word_end = dot);

		/* `f.12` is a static or nested function f, renamed to be unique. */
		unsigned traits =
			dot ? traits_of(dot + 1, (size_t)(word_end - dot - 1), word_end < end)
			    : NUMBERED;

		if (!traits || (traits & CXX && !is_cxx))
			break;
		has_number |= word_end < end;
		all |= traits;
		end = dot ? dot : word_end;
		if (traits & GO)
			break;
	}

	size_t length = (size_t)(end - symbol);

	if (end == whole_end || !(all & GO || is_whole_name(symbol, length)))
		return (struct uwc_clone){ .stem_length = (size_t)(whole_end - symbol) };
	return (struct uwc_clone){ length, all & PART, all & WRAPPER,
				   .may_be_go = !has_number && !is_cxx && !(all & GO) };
}

struct go_question {
	const struct unwcore_frame *frame;
	bool has_file;
	bool is_go;
};

static void ask_go_table(struct uwc_binary *binary, void *context)
{
	struct go_question *question = context;
	struct uwc_query query = { .frame = *question->frame };

	question->has_file = binary->file && !(query.frame.flags & UNWCORE_FRAME_FILE_OFFSET);
	question->is_go =
		question->has_file && uwc_go_source(binary, uwc_query_address(&query, 0), 0).count;
}

/* Without the binary, the names come from an index or a debug file, which have the lines too. */
static int has_go_source_file(const struct unwcore_frame *frame)
{
	struct unwcore_naming_options options = { .size = sizeof(options),
						  .flags = UNWCORE_NAMING_LINES };
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;
	int error = unwcore_symbolize(frame, 1, sizeof(*frame), &options, &names);

	if (error < 0)
		return error;
	unwcore_names_get(names, 0, 0, &name);

	const char *extension = name.file ? strrchr(name.file, '.') : NULL;
	bool is_go = extension && !strcmp(extension, ".go");

	unwcore_names_free(names);
	return is_go;
}

int uwc_is_go_frame(const struct unwcore_frame *frame)
{
	struct go_question question = { .frame = frame };

	if (!frame->module || uwc_module_identity(frame->module)->id.kind != UNWCORE_MODULE_FILE)
		return 0;
	if (!uwc_module_visit_for_naming(frame->module, ask_go_table, &question))
		return UNWCORE_E_NO_MEMORY;
	return question.has_file ? question.is_go : has_go_source_file(frame);
}
