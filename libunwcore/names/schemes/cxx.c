/* SPDX-License-Identifier: MIT */
/* The scheme of the Itanium C++ ABI, which gcj used for Java too. */
#include "names/schemes/schemes.h"

#ifdef HAVE_LIBIBERTY

#include <stdlib.h>

#include "names/schemes/libiberty.h"
#include "names/schemes/stack.h"

/* Each reference can double the steps that it takes to print a pack, even one that is empty. */
#define FEW_REFERENCES 16
/* Most symbols are no longer, and this has no room for enough of anything to be costly. */
#define SURELY_CHEAP 96
#define MAX_PRINTED_STEPS 65536
/* A name that takes more is not merely long: it is exponential. */
#define MAX_COUNTED_STEPS 1000000
/* In a conversion operator, libiberty parses the arguments of a template parameter twice. */
#define MAX_REPARSED 10
/* The printer keeps room for a copy of each template in the scope of each reference type. */
#define STACK_PER_SAVED_TEMPLATE 64

/* What the bytes of a symbol say without parsing. Identifiers can only make the counts too high. */
struct survey {
	size_t length;
	size_t templates;
	size_t reference_types;
	size_t references; /* to earlier types, and to template parameters */
	bool has_pack;
};

struct cxx_job {
	const char *symbol;
	struct survey survey;
	int options;
	struct uwc_demangled output;
	bool is_printed;
};

/* Returns the byte after the '_' if `at` is the letter of a reference such as S1A_; or NULL. */
static const char *after_reference(const char *at)
{
	const char *end = at + 1;

	while (end < at + 4 && ((*end >= '0' && *end <= '9') || (*end >= 'A' && *end <= 'Z')))
		end++;
	/* Leading zeros can make a number as long as they like. */
	if (end == at + 4 && at[1] == '0')
		return end;
	return *end == '_' ? end + 1 : NULL;
}

static struct survey survey_of(const char *symbol)
{
	struct survey survey = { .length = strlen(symbol) };

	for (const char *at = symbol; survey.length > SURELY_CHEAP && *at; at++) {
		switch (*at) {
		case 'I':
			survey.templates++;
			survey.has_pack |= at[1] == 'I' || at[1] == 'E';
			break;
		case 'J':
			survey.templates++;
			survey.has_pack = true;
			break;
		case 'O':
		case 'R':
			survey.reference_types++;
			break;
		case 'S':
		case 'T':
			survey.references += after_reference(at) != NULL;
			break;
		case 'D':
		case 's':
			survey.has_pack |= at[1] == 'p' || at[1] == 'P' || at[1] == 'Z';
			break;
		default:
			break;
		}
	}
	return survey;
}

/* Whether the symbol is still valid without any "cv", so that those were only in identifiers. */
static bool has_no_conversion(const char *symbol, int options)
{
	char *changed = strdup(symbol);
	void *memory = NULL;

	for (char *at = changed; at && (at = strstr(at, "cv"));)
		at[1] = 'w';

	bool is_valid = changed && cplus_demangle_v3_components(changed, options, &memory);

	if (is_valid)
		free(memory);
	free(changed);
	return is_valid;
}

static bool is_costly_to_parse(const char *symbol, int options)
{
	unsigned reparsed = 0;

	for (const char *at = strstr(symbol, "cv"); at && (at = strchr(at + 1, 'T'));) {
		const char *end = at + 1 + strspn(at + 1, UWC_DIGITS);

		reparsed += end[0] == '_' && end[1] == 'I';
	}
	return reparsed > MAX_REPARSED && !has_no_conversion(symbol, options);
}

/* gcj puts a J between a method's name and its types, where C++ never has one. */
static bool is_java_method(const char *symbol)
{
	const char *at = symbol + strlen("_ZN");

	if (symbol[2] != 'N')
		return false;
	while (*at >= '1' && *at <= '9') {
		char *identifier;
		size_t length = strtoul(at, &identifier, 10);

		if (length > UWC_MAX_MANGLED || strnlen(identifier, length) < length)
			return false;
		at = identifier + length;
	}
	return at[0] == 'E' && at[1] == 'J';
}

static void append(const char *piece, size_t size, void *context)
{
	struct uwc_demangled *output = context;

	if (!uwc_demangled_add(output, piece, size))
		longjmp(output->escape, 1);
}

/* Prints the tree, or if that is NULL the symbol, which allocates nothing. */
static bool print(struct cxx_job *job, struct demangle_component *tree)
{
	job->output.length = 0;
	job->output.overflowed = false;
	if (setjmp(job->output.escape))
		return false;
	return tree ? cplus_demangle_print_callback(job->options, tree, append, &job->output)
		    : cplus_demangle_v3_callback(job->symbol, job->options, append, &job->output);
}

/* Counts the steps before it prints. A name that is too long becomes `a<...>::b`. */
static bool print_with_care(struct cxx_job *job)
{
	struct demangle_component dots = { 0 };
	void *memory = NULL;
	struct demangle_component *tree =
		cplus_demangle_v3_components(job->symbol, job->options, &memory);

	if (!tree)
		return false;

	size_t steps = uwc_cxx_count_steps(tree, MAX_COUNTED_STEPS);
	bool is_printed = steps <= MAX_PRINTED_STEPS && print(job, tree);

	free(memory);
	if (is_printed || steps > MAX_COUNTED_STEPS || job->options & DMGL_PARAMS)
		return is_printed;
	/* An abandoned print leaves marks in the tree, so this takes a new one. */
	tree = cplus_demangle_v3_components(job->symbol, job->options, &memory);
	if (!tree)
		return false;
	cplus_demangle_fill_name(&dots, "...", (int)strlen("..."));
	uwc_cxx_replace_arguments(tree, &dots);
	is_printed = uwc_cxx_count_steps(tree, MAX_PRINTED_STEPS) <= MAX_PRINTED_STEPS &&
		     print(job, tree);
	free(memory);
	return is_printed;
}

static void run(void *context)
{
	struct cxx_job *job = context;
	bool is_quick = !job->survey.has_pack || job->survey.references <= FEW_REFERENCES;

	if (!is_costly_to_parse(job->symbol, job->options))
		job->is_printed = (is_quick && print(job, NULL)) || print_with_care(job);
}

size_t uwc_scheme_cxx(char *symbol, bool as_overload, char *text)
{
	struct cxx_job job;

	job.symbol = symbol;
	job.survey = survey_of(symbol);
	job.options = DMGL_NO_RECURSE_LIMIT | (is_java_method(symbol) ? DMGL_JAVA : 0) |
		      (as_overload ? DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP : 0);
	job.output.text = text;
	job.is_printed = false;

	uint64_t need = (uint64_t)job.survey.length * UWC_STACK_PER_BYTE +
			(uint64_t)job.survey.templates * job.survey.reference_types *
				STACK_PER_SAVED_TEMPLATE;

	uwc_call_with_stack(need, run, &job);
	if (!job.is_printed)
		return 0;

	const char *clone =
		as_overload ? memmem(text, job.output.length, " [clone .", strlen(" [clone ."))
			    : NULL;

	return clone ? (size_t)(clone - text) : job.output.length;
}

#endif
