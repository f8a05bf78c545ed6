// SPDX-License-Identifier: MIT
// Writes a guest's samples as perf would have, and their true chains.
#pragma once

#include <stdio.h>

#include "follow.h"
#include "testdata/stepper/perfwriter.h"

#define CODE_RANGES_MAX 64

struct record_options {
	const char *prefix;
	const char *sysroot; /* is cut from the start of recorded paths */
	bool compat;	     /* a 32-bit task is recorded as by a 64-bit kernel */
	uint32_t vg;	     /* the length of an SVE vector to record, or 0 */
	uint32_t dump_size;
};

struct recording {
	struct record_options options;
	struct perf_writer *perf;
	FILE *truth;
	uint64_t time;
	uint32_t thread_count;
	struct {
		uint64_t start, end;
	} code[CODE_RANGES_MAX];
	size_t code_count;
};

void record_open(struct recording *recording, const struct record_options *options,
		 const struct guest *guest, const char *program);
/* Returns the id of a new thread. */
uint32_t record_thread(struct recording *recording);
void record_sample(struct recording *recording, const struct follower *follower);
void record_close(struct recording *recording);
