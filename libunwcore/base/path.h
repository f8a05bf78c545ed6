/* SPDX-License-Identifier: MIT */
/* Taking paths apart, and putting them together. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* What follows the last slash. musl has only POSIX's basename(), which may change its argument. */
static inline const char *uwc_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Writes FOLDER/NAME. False, with errno ENAMETOOLONG, if that does not fit. */
static inline bool uwc_join_path(char path[PATH_MAX], const char *folder, const char *name)
{
	if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
		return true;
	errno = ENAMETOOLONG;
	return false;
}
