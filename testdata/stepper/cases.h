// SPDX-License-Identifier: MIT
// The kinds of sampling hardware that a recording can imitate.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Of the three instants of a precise sample, the one that the registers come from. */
enum instant {
	AT_EVENT,     /* before the sampled instruction */
	AT_RECORD,    /* just after it */
	AT_INTERRUPT, /* some instructions later, when the stack is copied */
};

enum flags_source {
	FLAGS_PLAIN,
	FLAGS_WITH_EXACT, /* bit 3 is set as well */
	FLAGS_ONLY_EXACT, /* adaptive PEBS: nothing but bit 3 */
};

struct machine {
	const char *name, *summary, *cpuid, *osrelease;
	enum instant regs;
	enum flags_source flags;
	bool regs_intr, skid_ip, branch_stack;
	unsigned one_late_percent; /* the rest are spread evenly; with 0, all are */
};

struct sampling_case {
	const char *name;
	const struct machine *machine;
	unsigned max_delay; /* of the interrupt, in instructions */
};

/* @name is that of a machine, perhaps followed by the largest delay: "late40". */
bool case_parse(const char *name, struct sampling_case *result);
/* How many instructions late the interrupt comes, for a random @draw below 2^32. */
unsigned case_delay(const struct sampling_case *sampling, uint64_t draw);
void case_list(FILE *file);
