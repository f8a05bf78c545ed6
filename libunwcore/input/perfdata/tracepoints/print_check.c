/* SPDX-License-Identifier: MIT */
/*
 * libtraceevent expects formats from the kernel. Given others, it follows null pointers after a
 * syntax error or an unknown field, divides by zero, recurses without a limit, passes any
 * conversion to printf(), and reads as many bytes as a format asks for. So a print format has to
 * be in this subset of C, which covers nearly all of the kernel's:
 *
 *     format     = STRING { "," argument }                  one for each conversion and "*"
 *     expression = operand { OPERATOR operand } [ "?" expression ":" expression ]
 *     operand    = SIGN operand | "(" type ")" operand | "(" expression ")" | WORD | STRING
 *                | "REC" "->" FIELD [ "[" NUMBER "]" ] | HELPER "(" its arguments ")"
 *
 * A divisor is a number other than 0. Each function below returns false to refuse the format.
 */
#include "input/perfdata/tracepoints/print_check.h"

#include <ctype.h>
#include <stdlib.h>

#define MAX_ARGUMENTS 128
/* Each operand deepens the library's recursion. */
#define MAX_OPERANDS 256
#define MAX_WIDTH_DIGITS 3

struct print_checker {
	struct uwc_trace_format *format;
	const char *token;
	size_t length; /* 0 at the end */
	unsigned operands;
	bool is_constant; /* in a table of names, whose values the library works out at once */
	bool is_in_else;  /* after ":" and outside parentheses, where a subscript crashes it */
};

/* The tokens must be the same as the library's. */
static size_t token_length(const char *at)
{
	size_t length = strspn(at, UWC_WORD_CHARACTERS);

	if (length || !at[0])
		return length;
	if (at[0] == '"') {
		for (length = 1; at[length] && at[length] != '"'; length++)
			length += at[length] == '\\' && at[length + 1];
		return at[length] ? length + 1 : 1;
	}
	if (at[0] == '\'')
		return isprint((unsigned char)at[1]) && !strchr("\\'", at[1]) && at[2] == '\'' ? 3
											       : 1;
	if (at[0] == '-' && at[1] == '>')
		return 2;
	length = 1 + (strchr("+-|&<>", at[0]) && at[1] == at[0]);
	return length + (strchr("+-|&<>!=", at[0]) && at[length] == '=');
}

static bool advance(struct print_checker *checker)
{
	checker->token += checker->length;
	checker->token += strspn(checker->token, " ");
	checker->length = token_length(checker->token);
	return true;
}

static bool is_token(const struct print_checker *checker, const char *text)
{
	return strlen(text) == checker->length &&
	       memcmp(checker->token, text, checker->length) == 0;
}

static bool take(struct print_checker *checker, const char *text)
{
	return is_token(checker, text) && advance(checker);
}

#define TAKE_ANY(checker, ...) take_any(checker, (const char *const[]){ __VA_ARGS__, NULL })

static bool take_any(struct print_checker *checker, const char *const *texts)
{
	for (; *texts; texts++)
		if (take(checker, *texts))
			return true;
	return false;
}

static bool is_word(const struct print_checker *checker)
{
	return checker->length && strchr(UWC_WORD_CHARACTERS, checker->token[0]);
}

static bool is_quoted(const struct print_checker *checker, char quote)
{
	return checker->length > 1 && checker->token[0] == quote;
}

/* The library joins strings that follow each other. */
static bool take_string(struct print_checker *checker)
{
	bool found = false;

	while (is_quoted(checker, '"'))
		found = advance(checker);
	return found;
}

static bool take_number(struct print_checker *checker, uint64_t lowest, uint64_t highest)
{
	uint64_t number = strtoull(checker->token, NULL, 0);

	return isdigit((unsigned char)checker->token[0]) && number >= lowest && number <= highest &&
	       advance(checker);
}

static struct uwc_trace_field *take_field_name(struct print_checker *checker)
{
	for (size_t i = 0; !checker->is_constant && i < checker->format->field_count; i++)
		if (take(checker, checker->format->fields[i].name))
			return &checker->format->fields[i];
	return NULL;
}

static struct uwc_trace_field *take_field(struct print_checker *checker)
{
	return take(checker, "REC") && take(checker, "->") ? take_field_name(checker) : NULL;
}

/* The argument of a helper such as __get_str(). */
static struct uwc_trace_field *take_dynamic_field(struct print_checker *checker)
{
	struct uwc_trace_field *field = take(checker, "(") ? take_field_name(checker) : NULL;

	return field && uwc_trace_field_is_dynamic(field) && take(checker, ")") ? field : NULL;
}

static bool take_array(struct print_checker *checker)
{
	if (TAKE_ANY(checker, "__get_dynamic_array", "__get_rel_dynamic_array"))
		return take_dynamic_field(checker);
	return take_field(checker);
}

static bool take_count(struct print_checker *checker)
{
	struct uwc_trace_field *field;

	if (take_number(checker, 0, UWC_MAX_PRINTED_COUNT))
		return true;
	if (TAKE_ANY(checker, "__get_dynamic_array_len", "__get_rel_dynamic_array_len"))
		field = take_dynamic_field(checker);
	else if ((field = take_field(checker)) && field->shape != UWC_SHAPE_SCALAR)
		return false;
	if (field)
		field->is_count = true;
	return field;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_OPERANDS bounds it */
static bool take_expression(struct print_checker *checker);
static bool take_operand(struct print_checker *checker);

/* Such as `, { 1 << 2, "name" }`, up to the helper's end. */
static bool take_names(struct print_checker *checker)
{
	unsigned operands = checker->operands;

	checker->is_constant = true;
	do {
		checker->operands = operands;
		if (!take(checker, ",") || !take(checker, "{") || !take_expression(checker) ||
		    !take(checker, ",") || strchr("-~", checker->token[0]) ||
		    !take_operand(checker) || !take(checker, "}"))
			return false;
	} while (!take(checker, ")"));
	checker->is_constant = false;
	checker->operands = operands;
	return true;
}

/* A name, a number, or a call of one of the kernel's helpers. */
static bool take_word(struct print_checker *checker)
{
	if (checker->is_constant)
		return advance(checker);
	if (TAKE_ANY(checker, "__get_str", "__get_rel_str", "__get_dynamic_array_len"))
		return take_dynamic_field(checker);
	if (take(checker, "__print_symbolic"))
		return take(checker, "(") && take_expression(checker) && take_names(checker);
	if (take(checker, "__print_flags"))
		return take(checker, "(") && take_expression(checker) && take(checker, ",") &&
		       take_string(checker) && take_names(checker);
	if (TAKE_ANY(checker, "__print_hex", "__print_hex_str"))
		return take(checker, "(") && take_array(checker) && take(checker, ",") &&
		       take_count(checker) && take(checker, ")");
	if (take(checker, "__print_array"))
		return take(checker, "(") && take_array(checker) && take(checker, ",") &&
		       take_count(checker) && take(checker, ",") &&
		       take_number(checker, 1, sizeof(uint64_t)) && take(checker, ")");
	return advance(checker);
}

/* Words up to a closing parenthesis, which are a type if an operand follows. */
static bool take_type(struct print_checker *checker)
{
	struct print_checker ahead = *checker;

	while (is_word(&ahead) && !is_token(&ahead, "REC"))
		advance(&ahead);
	if (ahead.token == checker->token)
		return false;
	take(&ahead, "*");
	if (!take(&ahead, ")"))
		return false;
	*checker = ahead;
	return true;
}

static bool take_parenthesized(struct print_checker *checker)
{
	bool was_in_else = checker->is_in_else;

	if (take_type(checker))
		return !(is_word(checker) || is_token(checker, "(")) || take_operand(checker);
	checker->is_in_else = false;
	if (!take_expression(checker))
		return false;
	checker->is_in_else = was_in_else;
	return take(checker, ")");
}

static bool take_subscript(struct print_checker *checker, const struct uwc_trace_field *field)
{
	return field->shape == UWC_SHAPE_ARRAY && field->length && !checker->is_in_else &&
	       take_number(checker, 0, field->length - 1) && take(checker, "]");
}

static bool take_operand(struct print_checker *checker)
{
	if (++checker->operands > MAX_OPERANDS)
		return false;
	if (TAKE_ANY(checker, "-", "~") || (!checker->is_constant && take(checker, "!")))
		return take_operand(checker);
	if (take(checker, "("))
		return take_parenthesized(checker);
	if (is_token(checker, "REC")) {
		const struct uwc_trace_field *field = take_field(checker);

		return field && (!take(checker, "[") || take_subscript(checker, field));
	}
	if (is_word(checker))
		return take_word(checker);
	return is_quoted(checker, '\'') ? advance(checker) : take_string(checker);
}

static bool take_operator(struct print_checker *checker)
{
	return TAKE_ANY(checker, "|", "&", "<<", ">>", "+", "-") ||
	       (!checker->is_constant &&
		TAKE_ANY(checker, "*", "^", "<", ">", "<=", ">=", "==", "!=", "&&", "||"));
}

static bool take_expression(struct print_checker *checker)
{
	do {
		if (!take_operand(checker))
			return false;
	} while (take_operator(checker));
	if (checker->is_constant)
		return true;
	/* A division ends the expression, as the library would join what follows to the divisor. */
	if (TAKE_ANY(checker, "/", "%"))
		return take_number(checker, 1, INT64_MAX) && strchr(",)", checker->token[0]);
	if (!take(checker, "?"))
		return true;
	if (!take_expression(checker) || !take(checker, ":"))
		return false;
	checker->is_in_else = true;
	return take_expression(checker);
}
/* NOLINTEND(misc-no-recursion) */

static bool start_argument(struct print_checker *checker)
{
	checker->operands = 0;
	checker->is_in_else = false;
	return take(checker, ",");
}

/* Steps over a conversion, from after its "%", and takes its arguments. */
static bool take_conversion(struct print_checker *checker, const char **text)
{
	const char *at = *text + UWC_MIN(strspn(*text, "-#0"), 2);

	at += UWC_MIN(strspn(at, "0123456789"), MAX_WIDTH_DIGITS);
	at += at[0] == '.';
	if (at[0] != '*')
		at += at[-1] == '.' ? UWC_MIN(strspn(at, "0123456789"), MAX_WIDTH_DIGITS) : 0;
	else if (!strchr("%-.", at++ [-1]) || !start_argument(checker) || !take_count(checker))
		return false;

	size_t modifiers =
		at[0] == 'h' || at[0] == 'l' ? 1 + (at[1] == at[0]) : at[0] == 'L' || at[0] == 'z';

	at += modifiers;
	if (!strchr(modifiers ? "diouxX" : "diouxXcsp", at[0]) || !start_argument(checker))
		return false;
	*text = at + 1;
	/* Only these read a dynamic array. The others would print its address in this process. */
	if (at[0] == 'p' && (at[1] == 'I' || at[1] == 'h') && take(checker, "__get_dynamic_array"))
		return take_dynamic_field(checker);
	return take_expression(checker);
}

/* The library takes a byte beyond ASCII for the end, and has strings of its own for some names. */
static bool would_be_misread(const struct uwc_trace_format *format)
{
	for (const char *at = format->print; *at; at++)
		if (!isascii((unsigned char)*at))
			return true;
	for (size_t i = 0; i < format->field_count; i++)
		if (strstr(format->fields[i].name, "_PR_FMT"))
			return true;
	return strstr(format->print, "_PR_FMT");
}

bool uwc_print_format_is_safe(struct uwc_trace_format *format)
{
	struct print_checker checker = { .format = format, .token = format->print };
	unsigned arguments = 0;

	advance(&checker);
	if (!is_quoted(&checker, '"') || would_be_misread(format))
		return false;

	const char *at = checker.token + 1;
	const char *end = checker.token + checker.length - 1;

	for (advance(&checker); at < end;) {
		if (at[0] == '\\' || (at[0] == '%' && at[1] == '%'))
			at += 2;
		else if (*at++ == '%' &&
			 (++arguments > MAX_ARGUMENTS || !take_conversion(&checker, &at)))
			return false;
	}
	return checker.length == 0;
}
