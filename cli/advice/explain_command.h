/* SPDX-License-Identifier: MIT */
/* Writes the command that explains a sample, so that it can be pasted into a shell. */
#pragma once

#include "base/text.h"
#include "cli/advice/tally.h"
#include "cli/options.h"

/* The command gives the same chain as this run. A pipe is gone, so its sample is only named. */
void write_explain_command(const struct options *options, struct tally example,
			   struct uwc_text *text);
