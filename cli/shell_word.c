/* SPDX-License-Identifier: MIT */
/* Quotes arguments for the commands that messages suggest. */
#include "cli/shell_word.h"

#include "cli/errors.h"
#include "replay/escape.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_"

static bool is_printable(const char *word)
{
	struct uwc_text escaped = { 0 };

	uwc_text_escaped(&escaped, word);

	bool is_same = !strcmp(must_string(&escaped), word);

	uwc_text_free(&escaped);
	return is_same;
}

void write_shell_word(struct uwc_text *text, const char *word)
{
	if (*word && !word[strspn(word, PLAIN_CHARACTERS)]) {
		uwc_text_string(text, word);
		return;
	}

	bool needs_escapes = !is_printable(word);

	uwc_text_string(text, needs_escapes ? "$'" : "'");
	for (; *word; word++) {
		if (needs_escapes && !strchr(PLAIN_CHARACTERS, *word))
			uwc_text_printf(text, "\\%03o", (unsigned char)*word);
		else if (*word == '\'')
			uwc_text_string(text, "'\\''");
		else
			uwc_text_char(text, *word);
	}
	uwc_text_char(text, '\'');
}
