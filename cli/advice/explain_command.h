/* SPDX-License-Identifier: MIT */
/* Writes the command that explains a sample, so that it can be pasted into a shell. */
#pragma once

#include "base/text.h"
#include "cli/advice/tally.h"
#include "cli/options.h"

/* It gives the same chain as this run. A sample whose dump or pipe is gone is only named. */
void write_explain_command(const struct options *options, struct tally example,
			   struct uwc_text *text);
