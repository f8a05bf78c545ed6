// SPDX-License-Identifier: MIT
// The stepper's command line.
#pragma once

#include <stdint.h>

#include "cases.h"

#define CASES_MAX 16

enum start {
	START_ENTRY,
	START_LOADER,
	START_GETPPID,
};

struct options {
	const char *prefix, *buildid_dir, *hidden_dir;
	struct sampling_case cases[CASES_MAX];
	size_t case_count;
	enum start start;
	uint64_t period, max_steps, seed, dump_size;
	uint64_t timer; /* in microseconds, or 0 to step all the way */
	uint64_t max_samples;
	bool trim_dumps;
	char **command;
};

/* Exits on bad usage. */
void options_parse(int argc, char **argv, struct options *options);
