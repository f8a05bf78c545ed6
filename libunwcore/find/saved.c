/* SPDX-License-Identifier: MIT */
/* Looking in the build-id caches for what the recorder has saved. */
#include "find/saved.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/map.h"
#include "find/search.h"

const char *uwc_saved_binary_name(const struct unwcore_module_id *id,
				  char name[UWC_SAVED_NAME_SIZE])
{
	snprintf(name, UWC_SAVED_NAME_SIZE, "%016" PRIx64 "-%" PRIu64 "-%" PRIu64 ".elf",
		 uwc_hash(id->path, strlen(id->path)), id->inode, id->inode_generation);
	return name;
}

/* Writes the path of the folder of the recording with this date. False if there is none. */
static bool find_folder(const struct uwc_finder *finder, int64_t date, char path[PATH_MAX])
{
	struct uwc_tree cache;

	for (size_t i = 0; date && uwc_build_id_cache(finder->options, i, &cache); i++) {
		int length = snprintf(path, PATH_MAX, "%s%s/" UWC_SAVED_FOLDER_FORMAT,
				      cache.root ? cache.root : "", cache.top, date);

		if (length < PATH_MAX - UWC_SAVED_NAME_SIZE && access(path, F_OK) == 0)
			return true;
	}
	return false;
}

static bool has_binary(const struct uwc_finder *finder, int64_t date,
		       const struct unwcore_module_id *id, char path[PATH_MAX])
{
	if (!find_folder(finder, date, path))
		return false;
	uwc_saved_binary_name(id, stpcpy(path + strlen(path), "/"));
	return access(path, F_OK) == 0;
}

bool uwc_find_saved_binary(const struct uwc_finder *finder, int64_t date,
			   const struct unwcore_module_id *id, char path[PATH_MAX])
{
	struct uwc_host_question question = uwc_question_about(UWC_TOPIC_SAVED_BINARY, id);
	struct uwc_elf *file;

	if (!uwc_answer_path(finder, uwc_recall(finder, question), path) &&
	    !has_binary(finder, date, id, path))
		return false;

	int fd = finder->observer ? uwc_open_regular(path) : -1;

	if (fd >= 0 && uwc_elf_from_fd(fd, path, &file) == 0) {
		uwc_tell(finder, question, (struct uwc_finding){ .elf = file });
		uwc_elf_close(file);
	}
	return true;
}

static uint64_t distance(uint64_t left, uint64_t right)
{
	return UWC_MAX(left, right) - UWC_MIN(left, right);
}

int uwc_find_saved_process(const struct uwc_finder *finder, int64_t date, int32_t pid,
			   uint64_t time, char path[PATH_MAX])
{
	if (!find_folder(finder, date, path))
		return 0;

	char *end = path + strlen(path);
	uint64_t nearest = 0;

	snprintf(end, UWC_SAVED_NAME_SIZE, "/%" PRId32, pid);

	DIR *stream = opendir(path);

	if (!stream)
		return uwc_is_exhaustion(errno) ? UNWCORE_E_NO_MEMORY : 0;
	for (const struct dirent *entry; (entry = readdir(stream));) {
		uint64_t named = strtoull(entry->d_name, NULL, 10);

		if (named && (!nearest || distance(named, time) < distance(nearest, time)))
			nearest = named;
	}
	closedir(stream);
	snprintf(end, UWC_SAVED_NAME_SIZE, "/" UWC_SAVED_PROCESS_FORMAT, pid, nearest);
	return nearest != 0;
}
