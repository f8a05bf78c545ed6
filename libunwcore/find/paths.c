/* SPDX-License-Identifier: MIT */
/* Resolving a path under another machine's root, one name at a time. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "find/paths.h"

#define MAX_LINKS 40 /* as in Linux */

struct tree_walk {
	char *resolved;
	size_t root_length;
	size_t length;
	unsigned links;
	char pending[PATH_MAX];
	const char *next; /* in `pending` */
};

static bool fail(int error)
{
	errno = error;
	return false;
}

static void leave_folder(struct tree_walk *walk)
{
	while (walk->length > walk->root_length && walk->resolved[--walk->length] != '/')
		;
}

/* Replaces the last resolved name, a link, by what it points to. */
static bool follow(struct tree_walk *walk, char target[PATH_MAX], size_t length)
{
	size_t rest = strlen(walk->next) + 1;

	if (++walk->links > MAX_LINKS)
		return fail(ELOOP);
	if (length + rest > PATH_MAX)
		return fail(ENAMETOOLONG);
	memcpy(target + length, walk->next, rest);
	memcpy(walk->pending, target, length + rest);
	walk->next = walk->pending;
	if (target[0] == '/')
		walk->length = walk->root_length;
	else
		leave_folder(walk);
	return true;
}

static bool enter(struct tree_walk *walk, const char *name, size_t length)
{
	char target[PATH_MAX];

	if (walk->length + length + 2 > PATH_MAX)
		return fail(ENAMETOOLONG);
	walk->resolved[walk->length++] = '/';
	memcpy(walk->resolved + walk->length, name, length);
	walk->length += length;
	walk->resolved[walk->length] = '\0';

	ssize_t target_length = readlink(walk->resolved, target, sizeof(target));

	return target_length < 0 ? errno == EINVAL : follow(walk, target, target_length);
}

bool uwc_resolve_path(const char *root, const char *path, char resolved[PATH_MAX])
{
	struct tree_walk walk = { .resolved = resolved };

	if (strlen(path) >= PATH_MAX || (root && strlen(root) >= PATH_MAX))
		return fail(ENAMETOOLONG);
	walk.length = walk.root_length = snprintf(resolved, PATH_MAX, "%s", root ? root : path);
	if (!root)
		return true;
	snprintf(walk.pending, PATH_MAX, "%s", path);
	for (walk.next = walk.pending; *(walk.next += strspn(walk.next, "/"));) {
		const char *name = walk.next;
		size_t length = strcspn(name, "/");

		walk.next += length;
		if (length == 2 && name[0] == '.' && name[1] == '.')
			leave_folder(&walk);
		else if ((length != 1 || name[0] != '.') && !enter(&walk, name, length))
			return false;
	}
	resolved[walk.length] = '\0';
	return true;
}

int uwc_open_under(const struct unwcore_store_options *options, const char *root, const char *path)
{
	char resolved[PATH_MAX];
	int fd = uwc_resolve_path(root, path, resolved) ? uwc_open_regular(resolved) : -1;

	if (fd >= 0)
		return fd;
	return uwc_warn_if_exhausted(options, errno, path) ? UNWCORE_E_NO_MEMORY
							   : UNWCORE_E_NOT_FOUND;
}

bool uwc_is_host_root(const char *root)
{
	return root && *root && !root[strspn(root, "/")];
}

bool uwc_is_absence(int error)
{
	return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG;
}

bool uwc_undeleted_path(const char *path, char plain[PATH_MAX])
{
	static const char mark[] = " (deleted)";
	size_t length = strlen(path), mark_length = sizeof(mark) - 1;
	bool deleted = length > mark_length && strcmp(path + length - mark_length, mark) == 0;

	if (deleted)
		length -= mark_length;
	if (length >= PATH_MAX)
		length = 0;
	memcpy(plain, path, length);
	plain[length] = '\0';
	return deleted;
}

const char *uwc_process_path(int32_t pid, const char *name, char path[UWC_PROCESS_PATH_SIZE])
{
	snprintf(path, UWC_PROCESS_PATH_SIZE, "/proc/%d/%s", (int)pid, name);
	return path;
}
