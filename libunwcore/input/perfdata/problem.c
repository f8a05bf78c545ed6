/* SPDX-License-Identifier: MIT */
/* Words the problems of a recording. */
#include "input/perfdata/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int uwc_fail(struct uwc_problem *problem, int error, const char *format, ...)
{
	va_list arguments;

	if (problem->error && (problem->error != UNWCORE_E_DAMAGED || error == UNWCORE_E_DAMAGED))
		return error;
	problem->error = error;
	va_start(arguments, format);
	vsnprintf(problem->text, sizeof(problem->text), format, arguments);
	va_end(arguments);
	return error;
}

int uwc_fail_io(struct uwc_problem *problem, const char *action)
{
	int cause = errno;

	return uwc_fail(problem, cause == ENOENT ? UNWCORE_E_NOT_FOUND : UNWCORE_E_IO, "%s: %s",
			action, strerror(cause));
}

int uwc_fail_memory(struct uwc_problem *problem)
{
	return uwc_fail(problem, UNWCORE_E_NO_MEMORY, "out of memory");
}
