/* SPDX-License-Identifier: MIT */
/* A process that still runs, and the files that only it leads to. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/strings.h"
#include "find/jit.h"
#include "find/search.h"

static bool differs_from_ours(int32_t pid, const char *name, const char *our_path)
{
	char path[UWC_PROCESS_PATH_SIZE];
	struct stat theirs, ours;

	return stat(uwc_process_path(pid, name, path), &theirs) == 0 &&
	       stat(our_path, &ours) == 0 &&
	       (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

bool uwc_process_has_other_root(int32_t pid)
{
	/* Most processes have ended, which this tells far sooner than a look into /proc. */
	if (getpgid(pid) < 0)
		return false;
	return differs_from_ours(pid, "ns/mnt", "/proc/self/ns/mnt") ||
	       differs_from_ours(pid, "root", "/");
}

int32_t uwc_process_inner_pid(int32_t pid)
{
	char path[UWC_PROCESS_PATH_SIZE], line[512];
	FILE *status = fopen(uwc_process_path(pid, "status", path), "re");
	long inner = 0;

	if (!status)
		return 0;
	/* The line has a number for each namespace, the innermost last. */
	while (!inner && fgets(line, sizeof(line), status))
		if (uwc_starts_with(line, "NSpid:\t"))
			inner = strtol(strrchr(line, '\t'), NULL, 10);
	fclose(status);
	return (int32_t)inner;
}

/* Whether a line of the process's maps overlaps the range and holds the text. */
static bool has_line(int32_t pid, struct uwc_range range, const char *text)
{
	char path[UWC_PROCESS_PATH_SIZE], line[PATH_MAX + 128];
	FILE *maps = fopen(uwc_process_path(pid, "maps", path), "re");
	bool found = false;

	if (!maps)
		return false;
	while (!found && fgets(line, sizeof(line), maps)) {
		char *dash;
		uint64_t start = strtoull(line, &dash, 16);

		found = *dash == '-' && start < range.end &&
			strtoull(dash + 1, NULL, 16) > range.start && strstr(line, text);
	}
	fclose(maps);
	return found;
}

bool uwc_process_has_mapped(int32_t pid, struct uwc_range range, const char *path)
{
	char plain[PATH_MAX];

	uwc_undeleted_path(path, plain);
	return has_line(pid, range, plain);
}

bool uwc_process_maps_path(int32_t pid, const char *path)
{
	char ending[PATH_MAX];

	return snprintf(ending, sizeof(ending), "%s\n", path) < PATH_MAX &&
	       has_line(pid, (struct uwc_range){ 0, UINT64_MAX }, ending);
}

/* Whether a link of /proc leads to a file that was deleted from the path `plain`. */
static bool leads_to_deleted(const char *link, const char *plain)
{
	char target[PATH_MAX] = "", undeleted[PATH_MAX];

	return readlink(link, target, sizeof(target) - 1) > 0 &&
	       uwc_undeleted_path(target, undeleted) && strcmp(undeleted, plain) == 0;
}

/* Anyone may follow `exe` of their own process, but `map_files` takes privileges. */
void uwc_search_deleted(struct uwc_file_search *search, const char *plain)
{
	char folder[UWC_PROCESS_PATH_SIZE], link[PATH_MAX];

	if (!search->live_pid || search->best)
		return;
	if (leads_to_deleted(uwc_process_path(search->live_pid, "exe", link), plain))
		uwc_search_path(search, NULL, "%s", link);

	DIR *stream = opendir(uwc_process_path(search->live_pid, "map_files", folder));

	if (!stream)
		return;
	for (const struct dirent *found; !search->best && (found = readdir(stream));) {
		snprintf(link, sizeof(link), "%s/%s", folder, found->d_name);
		if (leads_to_deleted(link, plain))
			uwc_search_path(search, NULL, "%s", link);
	}
	closedir(stream);
}
