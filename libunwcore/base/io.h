/* SPDX-License-Identifier: MIT */
/* File access that survives signals, short counts and paths from a recording. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* Opens a regular file for reading. Anything else is never opened: -1 with errno EINVAL. */
int uwc_open_regular(const char *path);
/* Returns the count, which is short only at the end of the file, or -1 with errno set. */
int64_t uwc_read_at(int fd, void *buffer, size_t size, uint64_t offset);
bool uwc_write_all(int fd, const void *bytes, size_t size);

/* Whether an errno says that memory or descriptors have run out, which may soon pass. */
static inline bool uwc_is_exhaustion(int error)
{
	return error == ENOMEM || error == EMFILE || error == ENFILE;
}

#define UWC_SECOND INT64_C(1000000000) /* in nanoseconds */

/* Saturates at 0 and in the year 2262. */
static inline int64_t uwc_nanoseconds(struct timespec time)
{
	if (time.tv_sec < 0)
		return 0;
	return (int64_t)time.tv_sec >= INT64_MAX / UWC_SECOND
		       ? INT64_MAX
		       : time.tv_sec * UWC_SECOND + time.tv_nsec;
}
