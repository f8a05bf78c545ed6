/* SPDX-License-Identifier: MIT */
/*
 * Walks along both names, and passes over what only the function's has:
 *
 *     std::__1::vector<int, std::allocator<int> >::push_back[abi:v160006]
 *     std::     vector<int                      >::push_back
 */
#include "cli/frames/name_match.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/strings.h"
#include "names/clones.h"

/* Returns the bracket that closes those in which `at` lies, or the end of the text. */
static const char *closing_bracket(const char *at)
{
	for (size_t depth = 0; *at; at++) {
		if (*at == '<' || *at == '(' || *at == '[')
			depth++;
		else if ((*at == ')' || *at == ']' || (*at == '>' && at[-1] != '-')) && !depth--)
			break;
	}
	return at;
}

static const char *after_brackets(const char *opening)
{
	const char *closing = closing_bracket(opening + 1);

	return closing + (*closing != '\0');
}

/* Whether a '<' at this place is part of an operator's name. */
static bool is_in_operator(const char *name, const char *at)
{
	const size_t size = strlen("operator");

	at -= at > name && at[-1] == '<';
	return (size_t)(at - name) >= size && uwc_starts_with(at - size, "operator");
}

/* Returns the place after a part of the name that people leave out, or `at` if none is there. */
static const char *after_optional_part(const char *name, const char *at)
{
	static const char *const namespaces[] = { "__cxx11::", "__1::", "(anonymous namespace)::" };

	if (at > name && (*at == '<' || *at == '[' || *at == '(') && !is_in_operator(name, at) &&
	    !strchr(":.", at[-1]))
		return after_brackets(at);
	for (size_t i = 0; i < UWC_COUNT(namespaces); i++)
		if (uwc_starts_with(at, namespaces[i]))
			return at + strlen(namespaces[i]);
	return at;
}

/* Whether all that is left at `at` is no part of the function's own name. */
static bool is_end(const char *name, const char *at)
{
	const char *stop = at;

	for (const char *next; (next = after_optional_part(name, at)) != at;)
		at = next;
	/*
	 * A space comes before qualifiers, the arguments of "operator<< <char>" or a script's file,
	 * but also inside "operator new" and "int A.f()".
	 */
	if (*at == ' ')
		return at > stop || at[1] == '<' ||
		       (strpbrk(at, "/:") && !strchr(at, '(') && !strstr(at, "::")) || at[1] == '/';
	if (*at == '.')
		return at == name + uwc_clone_of(name).stem_length;
	/* As in "py::main:/app.py" and "read@plt". */
	return !*at || *at == '@' || (at[0] == ':' && at[1] != ':');
}

static bool matches_at(const char *name, const char *at, const char *wanted, bool is_end_open)
{
	while (*wanted) {
		const char *next = after_optional_part(name, at);

		/* A folded line has '_' for the space before a final number. */
		if (*at == *wanted ||
		    (*at == ' ' && *wanted == '_' && isdigit((unsigned char)at[1]))) {
			at++;
			wanted++;
		} else if (*at == ' ' && strchr(",>", at == name ? ' ' : at[-1])) {
			at++;
		} else if (*at == ',' && *wanted == '>') {
			at = closing_bracket(at);
		} else if (uwc_starts_with(at, "basic_string<char,") &&
			   uwc_starts_with(wanted, "string")) {
			at += strlen("basic_");
		} else if (next != at) {
			at = next;
		} else {
			return false;
		}
	}
	return is_end_open || is_end(name, at);
}

/* Whether a name can start after this byte: a scope, a return type, or V8's mark of a tier. */
static bool ends_a_scope(const char *name, const char *at)
{
	return strchr(":./ ", *at) || (strchr("*~^+", *at) && at > name && at[-1] == ':' &&
				       (at - 1 == name || at[-2] != ':'));
}

bool name_matches(const char *name, const char *wanted, bool is_start_open, bool is_end_open)
{
	bool may_start = true;

	for (const char *at = name; *at;) {
		if ((may_start || is_start_open) && (*at == *wanted || !*wanted) &&
		    matches_at(name, at, wanted, is_end_open))
			return true;
		/* What follows is a file, a clone's suffix or the like, and not the function. */
		if (!is_start_open && at > name && strchr(":. ", *at) && at[-1] != ':' &&
		    !(*at == ':' && at - name <= (ptrdiff_t)strlen("LazyCompile") &&
		      isupper((unsigned char)*name)) &&
		    is_end(name, at))
			return false;

		const char *next = is_start_open ? at : after_optional_part(name, at);

		may_start = next != at ? next[-1] == ':' : ends_a_scope(name, at);
		at = next != at ? next : at + 1;
	}
	return false;
}
