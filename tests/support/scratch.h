/* SPDX-License-Identifier: MIT */
/* A scratch folder for C tests, which is their working directory. */
#pragma once

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/check.h"

static char scratch_dir[PATH_MAX];

static inline int scratch_remove(const char *path, const struct stat *status, int type,
				 struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	return remove(path);
}

static inline void scratch_leave(void)
{
	nftw(scratch_dir, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
}

static inline void scratch_enter(void)
{
	const char *parent = getenv("TMPDIR");

	snprintf(scratch_dir, sizeof(scratch_dir), "%s/unwcore-test-XXXXXX",
		 parent && parent[0] == '/' ? parent : "/tmp");
	REQUIRE(mkdtemp(scratch_dir) && chdir(scratch_dir) == 0);
	atexit(scratch_leave);
}

/* `mode` is fopen's. */
static inline void scratch_write(const char *path, const char *mode, const void *bytes, size_t size)
{
	FILE *file = fopen(path, mode);

	REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

/* Returns the count. */
static inline size_t scratch_read(const char *path, void *buffer, size_t size)
{
	FILE *file = fopen(path, "rb");

	REQUIRE(file);
	size = fread(buffer, 1, size, file);
	fclose(file);
	return size;
}

/* Call it before scratch_enter(), since the top of the sources may be relative. */
static inline void source_path(const char *name, char path[PATH_MAX])
{
	const char *top = getenv("TOP_SRCDIR");
	char joined[PATH_MAX];

	snprintf(joined, sizeof(joined), "%s/%s", top ? top : ".", name);
	REQUIRE(realpath(joined, path));
}
