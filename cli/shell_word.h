/* SPDX-License-Identifier: MIT */
/* Quotes arguments for the commands that messages suggest. */
#pragma once

#include "base/text.h"

/* What a terminal must not be sent is written in $'...', with octal escapes. */
void write_shell_word(struct uwc_text *text, const char *word);
