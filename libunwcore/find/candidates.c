/* SPDX-License-Identifier: MIT */
/* Opening the candidates of a search: by path, from a pack, from the caller and from servers. */
#include "find/search.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/io.h"
#include "base/path.h"
#include "find/debuginfod.h"

/* Messages about a binary are shown after its path, and so need not repeat that. */
static const char *name_of(const struct uwc_file_search *search, const char *path)
{
	return search->role == UNWCORE_ROLE_BINARY && !strcmp(path, search->id.path) ? "the file"
										     : path;
}

static void offer_fd(struct uwc_file_search *search, int fd, const char *path)
{
	struct uwc_elf *file = NULL;
	char magic[4] = "";

	/* A library that is known to be in an archive has come as ARCHIVE!/ENTRY instead. */
	uwc_read_at(fd, magic, sizeof(magic), 0);
	if (memcmp(magic, "PK\3\4", sizeof(magic)) == 0)
		uwc_search_refuse(
			search, UNWCORE_E_FORMAT,
			"%s is a zip archive, and no entry of it is known to be the mapped library",
			name_of(search, path));

	int error = uwc_elf_from_fd(fd, path, &file);

	uwc_search_offer(search, error, file, name_of(search, path));
}

static void refuse_unreadable(struct uwc_file_search *search, const char *path)
{
	int cause = errno;

	if (uwc_is_absence(cause) || search->error == UNWCORE_E_NO_MEMORY)
		return;
	uwc_search_refuse(search,
			  uwc_warn_if_exhausted(search->options, cause, path) ? UNWCORE_E_NO_MEMORY
									      : UNWCORE_E_IO,
			  "cannot read %s: %s", name_of(search, path), strerror(cause));
}

/* With an `entry`, the path is that of an archive. */
static void offer_path(struct uwc_file_search *search, const char *path, const char *entry)
{
	const char *name = name_of(search, path);
	struct stat status;
	int fd;

	if (stat(path, &status) != 0) {
		refuse_unreadable(search, path);
		return;
	}
	if (S_ISDIR(status.st_mode) && name != path)
		uwc_search_refuse(search, UNWCORE_E_NOT_FOUND, "it is a folder");
	if (S_ISDIR(status.st_mode) || (status.st_dev == search->best_status.st_dev &&
					status.st_ino == search->best_status.st_ino))
		return;
	if (!S_ISREG(status.st_mode))
		uwc_search_refuse(search, UNWCORE_E_FORMAT, "%s is not a regular file", name);
	else if (status.st_size == 0) /* as are the files in /proc, where a read can have effects */
		uwc_search_refuse(search, UNWCORE_E_FORMAT, "%s is empty", name);
	else if ((fd = uwc_open_regular(path)) < 0)
		refuse_unreadable(search, path);
	else if (search->admits && !search->admits(search, fd, path))
		close(fd);
	else if (entry)
		uwc_search_offer_entry(search, fd, path, entry);
	else
		offer_fd(search, fd, path);
}

static void offer_under(struct uwc_file_search *search, const char *root, const char *path,
			const char *entry)
{
	char resolved[PATH_MAX];

	if (uwc_resolve_path(root, path, resolved))
		offer_path(search, resolved, entry);
	else
		refuse_unreadable(search, resolved);
}

__attribute__((format(printf, 3, 0))) static void offer_formatted(struct uwc_file_search *search,
								  const char *root,
								  const char *format,
								  va_list arguments)
{
	char path[PATH_MAX];

	if (uwc_search_is_settled(search) ||
	    vsnprintf(path, sizeof(path), format, arguments) >= PATH_MAX)
		return;
	offer_under(search, root, path, NULL);

	char *mark = strstr(path, UWC_ENTRY_MARK);

	if (mark && search->role == UNWCORE_ROLE_BINARY && !search->among_debug_files) {
		*mark = '\0';
		offer_under(search, root, path, mark + strlen(UWC_ENTRY_MARK));
	}
}

void uwc_search_path(struct uwc_file_search *search, const char *root, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	offer_formatted(search, root, format, arguments);
	va_end(arguments);
}

void uwc_search_target(struct uwc_file_search *search, const char *format, ...)
{
	char root[UWC_PROCESS_PATH_SIZE];
	va_list arguments;

	if (search->live_pid) {
		va_start(arguments, format);
		offer_formatted(search, uwc_process_path(search->live_pid, "root", root), format,
				arguments);
		va_end(arguments);
	}
	if (!uwc_may_look_in_place(search->options))
		return;
	va_start(arguments, format);
	offer_formatted(search, search->options->sysroot, format, arguments);
	va_end(arguments);
}

void uwc_search_beside(struct uwc_file_search *search, const char *path, const char *name)
{
	const char *root = search->options->sysroot;
	size_t root_length = root ? strlen(root) : 0;
	char real[PATH_MAX];

	if (!path || !*path || uwc_search_is_settled(search))
		return;
	if (root && strncmp(path, root, root_length) == 0 && path[root_length] == '/') {
		path += root_length;
	} else {
		root = NULL;
		if (!search->may_use_host || !realpath(path, real))
			return;
		path = real;
	}
	uwc_search_path(search, root, "%.*s%s", (int)(uwc_base_name(path) - path), path, name);
}

/* A pack is not trusted to name an error that means more than a file's absence. */
static int error_of_miss(const struct uwc_answer *miss)
{
	return miss->number <= UNWCORE_E_UNSUPPORTED && miss->number >= UNWCORE_E_MISMATCH
		       ? (int)miss->number
		       : UNWCORE_E_NOT_FOUND;
}

bool uwc_search_pack(struct uwc_file_search *search)
{
	char path[PATH_MAX];

	for (const struct uwc_answer *answer = uwc_recall(search->finder, search->question);
	     answer && !search->best; answer = answer->next) {
		if (uwc_answer_path(search->finder, answer, path))
			offer_path(search, path, NULL);
		else if (*answer->file)
			uwc_search_refuse(search, UNWCORE_E_NOT_FOUND,
					  "its copy in the pack is lost or cut");
		else if (*answer->text)
			uwc_search_refuse(search, error_of_miss(answer), "%s", answer->text);
	}
	return search->best != NULL;
}

bool uwc_search_caller(struct uwc_file_search *search)
{
	const struct unwcore_store_options *options = search->options;
	struct unwcore_file given = { .size = sizeof(given) };
	struct uwc_elf *file = NULL;
	int answer = options->find
			     ? options->find(options->context, &search->id, search->role, &given)
			     : UNWCORE_E_NOT_FOUND;

	if (answer == UNWCORE_E_PENDING)
		search->error = uwc_interrupt(UNWCORE_E_PENDING);
	if (answer)
		return answer == UNWCORE_E_PENDING;

	int error = uwc_elf_from_caller(&given, &file);

	uwc_search_offer(search, error, file, "the file from the find callback");
	return search->best != NULL;
}

static void offer_download_in_memory(struct uwc_file_search *search, int fd)
{
	struct uwc_elf *file = NULL;
	int error = uwc_elf_from_fd(fd, NULL, &file);

	if (!error)
		file->heap_bytes += file->size;
	uwc_search_offer(search, error, file, "the download");
}

void uwc_search_servers(struct uwc_file_search *search)
{
	const struct unwcore_module_id *id = &search->id;
	bool lacks = !search->best || (search->role == UNWCORE_ROLE_DEBUG &&
				       !uwc_elf_section(search->best, ".debug_info"));
	char *path = NULL;

	if (!lacks || !id->build_id_size || search->error == UNWCORE_E_NO_MEMORY ||
	    search->finder->pack)
		return;

	int fd = uwc_debuginfod_fetch(search->finder->debuginfod, search->options, search->role,
				      id->build_id,
				      uwc_unpadded_id_size(id->build_id, id->build_id_size), &path);

	if (fd >= 0 && path)
		offer_fd(search, fd, path);
	else if (fd >= 0)
		offer_download_in_memory(search, fd);
	else if (fd == UNWCORE_E_NO_MEMORY)
		search->error = fd;
	search->has_fetch_failed = fd == UNWCORE_E_IO;
	free(path);
}
