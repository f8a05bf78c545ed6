/* SPDX-License-Identifier: MIT */
#include "cli/terminal.h"

#include <locale.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/strings.h"

#define ELLIPSIS "\u2026"

struct terminal_size terminal_size(int fd)
{
	struct terminal_size size = { SIZE_MAX, SIZE_MAX };
	const char *columns = getenv("COLUMNS");
	struct winsize window;

	if (ioctl(fd, TIOCGWINSZ, &window) == 0)
		size = (struct terminal_size){ window.ws_col ? window.ws_col : 80,
					       window.ws_row ? window.ws_row : 24 };
	if (columns && strtol(columns, NULL, 10) > 0)
		size.columns = strtoul(columns, NULL, 10);
	return size;
}

/* Moves *text past its first character. Names are UTF-8 whatever the user's locale is. */
static size_t take_width(const char **text)
{
	static locale_t utf8;
	wchar_t character;

	if ((unsigned char)**text < 0x80 ||
	    (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0))))
		return (*(*text)++ & 0xc0) != 0x80;

	locale_t before = uselocale(utf8);
	int length = mbtowc(&character, *text, MB_CUR_MAX);
	int width = length > 0 ? wcwidth(character) : -1;

	uselocale(before);
	*text += length > 0 ? length : 1;
	return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += take_width(&text);
	return width;
}

/* The length of an operator's name that has brackets, such as "operator<<", at `at`; or 0. */
static size_t operator_length(const char *at)
{
	static const char *const symbols[] = { "()", "<=>", "<<", ">>", "->", "<", ">" };
	const size_t word = strlen("operator");

	if (strncmp(at, "operator", word) != 0)
		return 0;
	for (size_t i = 0; i < UWC_COUNT(symbols); i++)
		if (uwc_starts_with(at + word, symbols[i]))
			return word + strlen(symbols[i]);
	return 0;
}

/* A space parts an operator from its template arguments, as in "operator< <char>". */
static bool follows_name(const char *name, const char *at)
{
	if (at - name >= 2 && !strncmp(at - 2, "< <", 3))
		return true;
	return at > name && !strchr(" :.", at[-1]);
}

/* Replaces what is between each outermost pair of these brackets, if it follows a name. */
static void add_without_brackets(struct uwc_text *text, const char *name, char open, char close)
{
	size_t depth = 0;
	const char *opened = NULL;

	for (const char *at = name; *at;) {
		size_t length = UWC_MAX(operator_length(at), 1);

		if (*at == open && (depth || follows_name(name, at)) && !depth++)
			opened = at;
		if (!depth)
			uwc_text_add(text, at, length);
		/* Rust writes "->" in the type of a function. */
		if (*at == close && depth && at[-1] != '-' && !--depth)
			uwc_text_printf(text, "%c%s%c", open, at > opened + 1 ? ELLIPSIS : "",
					close);
		at += length;
	}
	if (depth)
		uwc_text_string(text, opened);
}

/* Leaves out the emptied brackets that add_without_brackets() writes. */
static void add_without_ellipses(struct uwc_text *text, const char *name)
{
	const size_t length = strlen("<" ELLIPSIS ">");

	while (*name) {
		if (!strncmp(name, "<" ELLIPSIS ">", length) ||
		    !strncmp(name, "(" ELLIPSIS ")", length))
			name += length;
		else
			uwc_text_char(text, *name++);
	}
}

/* Shortens the path of a script that follows a function's name, as in "py::main:/app/main.py". */
static void add_without_folders(struct uwc_text *text, const char *name)
{
	const char *first = strchr(name, '/'), *last = strrchr(name, '/');

	while (first && first > name && !strchr(": ", first[-1]))
		first = strchr(first + 1, '/');
	if (first && first > name && last > first + 1) {
		uwc_text_printf(text, "%.*s" ELLIPSIS, (int)(first - name), name);
		name = last;
	}
	uwc_text_string(text, name);
}

static void add_without_arguments(struct uwc_text *text, const char *name)
{
	add_without_brackets(text, name, '<', '>');
}

static void add_without_parameters(struct uwc_text *text, const char *name)
{
	add_without_brackets(text, name, '(', ')');
}

static size_t add_end(struct uwc_text *text, const char *name, size_t width)
{
	size_t left = text_width(name);
	bool is_cut = left > width;

	if (!width)
		return 0;
	while (left + is_cut > width || (*name & 0xc0) == 0x80)
		left -= take_width(&name);
	uwc_text_string(text, is_cut ? ELLIPSIS : "");
	uwc_text_string(text, name);
	return left + is_cut;
}

size_t add_shortened(struct uwc_text *text, const char *name, size_t width)
{
	static void (*const steps[])(
		struct uwc_text *, const char *) = { add_without_arguments, add_without_parameters,
						     add_without_folders, add_without_ellipses };
	struct uwc_text shorter[UWC_COUNT(steps)] = { 0 };

	for (size_t i = 0; i < UWC_COUNT(steps) && text_width(name) > width; i++) {
		steps[i](&shorter[i], name);
		name = must_string(&shorter[i]);
	}

	size_t taken = add_end(text, name, width);

	for (size_t i = 0; i < UWC_COUNT(steps); i++)
		uwc_text_free(&shorter[i]);
	return taken;
}

void add_padded(struct uwc_text *text, const char *name, size_t width)
{
	size_t taken = add_shortened(text, name, width);

	uwc_text_printf(text, "%*s", (int)(width - taken), "");
}

void add_start(struct uwc_text *text, const char *line, size_t width)
{
	const char *end = line, *next = line;

	if (text_width(line) <= width) {
		uwc_text_string(text, line);
		return;
	}
	for (size_t taken = 0; (taken += take_width(&next)) < width;)
		end = next;
	uwc_text_add(text, line, (size_t)(end - line));
	uwc_text_string(text, width ? ELLIPSIS : "");
}

void add_duration(struct uwc_text *text, uint64_t nanoseconds, unsigned width)
{
	static const char *const units[] = { "ns", "us", "ms", "s " };
	double value = (double)nanoseconds;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < UWC_COUNT(units); unit++)
		value /= 1000;

	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	/* Seconds have a space after them only to line up in a column. */
	uwc_text_printf(text, "%*.*f %.*s", width > 3 ? (int)width - 3 : 0, decimals, value,
			width || unit + 1 < UWC_COUNT(units) ? 2 : 1, units[unit]);
}
