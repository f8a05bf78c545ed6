/* SPDX-License-Identifier: MIT */
/* Finds a cgroup's folder from the files `cgroup` and `mountinfo`, which proc(5) describes. */
#include "cli/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/path.h"

/* Where the process is in each hierarchy that can limit memory, or NULL. */
struct groups {
	char *v1;
	char *v2;
};

static FILE *open_in(const char *folder, const char *name)
{
	char path[PATH_MAX];

	return uwc_join_path(path, folder, name) ? fopen(path, "re") : NULL;
}

/* The number on the line that starts with `key`. Without one, as for "max", there is no limit. */
static uint64_t read_limit(const char *folder, const char *name, const char *key)
{
	FILE *file = open_in(folder, name);
	uint64_t limit = UINT64_MAX;
	size_t length = strlen(key);
	char line[128];

	if (!file)
		return limit;
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, key, length) && line[length] >= '0' && line[length] <= '9')
			limit = strtoull(line + length, NULL, 10);
	fclose(file);
	return limit;
}

static uint64_t own_limit(const char *folder, bool is_v2)
{
	if (!is_v2)
		return read_limit(folder, "memory.limit_in_bytes", "");

	/* Above memory.high a process is not killed, but all but stopped. */
	uint64_t max = read_limit(folder, "memory.max", ""),
		 high = read_limit(folder, "memory.high", "");

	return UWC_MIN(max, high);
}

/* `root` is the group that is mounted, which in a container may be deep in the hierarchy. */
static uint64_t limit_in_mount(const char *mount_point, const char *root, const char *group,
			       bool is_v2)
{
	size_t skipped = strcmp(root, "/") ? strlen(root) : 0;
	char folder[PATH_MAX];

	if (!group || strncmp(group, root, skipped) != 0 ||
	    (group[skipped] && group[skipped] != '/') ||
	    snprintf(folder, sizeof(folder), "%s%s", mount_point, group + skipped) >= PATH_MAX)
		return UINT64_MAX;

	/* Version 1 also tells of the ancestors above the mount. */
	uint64_t least = is_v2 ? UINT64_MAX
			       : read_limit(folder, "memory.stat", "hierarchical_memory_limit ");

	for (char *end = strchr(folder, '\0'); end;
	     end = strrchr(folder + strlen(mount_point), '/')) {
		*end = '\0';

		uint64_t limit = own_limit(folder, is_v2);

		least = UWC_MIN(least, limit);
	}
	return least;
}

/* Whether a list with commas has the memory controller. */
static bool has_memory(char *list)
{
	for (const char *name; (name = strsep(&list, ","));)
		if (!strcmp(name, "memory"))
			return true;
	return false;
}

/* Each line is ID:CONTROLLERS:PATH, and that of version 2 has no controllers. */
static void note_group(struct groups *groups, char *line)
{
	strsep(&line, ":");

	char *controllers = strsep(&line, ":");
	char **group = !line			 ? NULL
		       : !*controllers		 ? &groups->v2
		       : has_memory(controllers) ? &groups->v1
						 : NULL;

	if (group && !*group)
		*group = strndup(line, strcspn(line, "\n"));
}

/* Blanks and backslashes in paths are written as a backslash and three octal digits. */
static char *unescape(char *path)
{
	for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
		*at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
	return path;
}

/* A line is: ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS [TAG]... - TYPE SOURCE SUPER-OPTIONS */
static uint64_t limit_for_line(const struct groups *groups, char *line)
{
	char *rest = strstr(line, " - cgroup"), *fields[5], *after[4];

	if (!rest)
		return UINT64_MAX;
	*rest++ = '\0';
	for (size_t i = 0; i < UWC_COUNT(fields); i++)
		fields[i] = strsep(&line, " ");
	for (size_t i = 0; i < UWC_COUNT(after); i++)
		after[i] = strsep(&rest, " \n");

	bool is_v2 = !strcmp(after[1], "cgroup2");

	if (!fields[4] || !(is_v2 || has_memory(after[3])))
		return UINT64_MAX;
	return limit_in_mount(unescape(fields[4]), unescape(fields[3]),
			      is_v2 ? groups->v2 : groups->v1, is_v2);
}

uint64_t cgroup_memory_limit(const char *proc_dir)
{
	struct groups groups = { 0 };
	uint64_t least = UINT64_MAX;
	char *line = NULL;
	size_t capacity = 0;
	FILE *file = open_in(proc_dir, "cgroup");

	if (!file)
		return least;
	while (getline(&line, &capacity, file) > 0)
		note_group(&groups, line);
	fclose(file);
	file = open_in(proc_dir, "mountinfo");
	while (file && getline(&line, &capacity, file) > 0) {
		uint64_t limit = limit_for_line(&groups, line);

		least = UWC_MIN(least, limit);
	}
	if (file)
		fclose(file);
	free(line);
	free(groups.v1);
	free(groups.v2);
	return least;
}
