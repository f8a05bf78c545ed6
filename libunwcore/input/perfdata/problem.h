/* SPDX-License-Identifier: MIT */
/* Why a recording could not be read to its end. */
#pragma once

#include "unwcore.h"

struct uwc_problem {
	int error; /* 0, or an enum unwcore_error */
	char text[UNWCORE_MAX_MESSAGE];
};

/*
 * Keeps the first problem, except that any other kind outranks damage, after which reading goes
 * on where it can. Each returns its error.
 */
__attribute__((format(printf, 3, 4))) int uwc_fail(struct uwc_problem *problem, int error,
						   const char *format, ...);
/* Describes errno, after `action`. */
int uwc_fail_io(struct uwc_problem *problem, const char *action);
int uwc_fail_memory(struct uwc_problem *problem);
