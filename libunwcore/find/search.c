/* SPDX-License-Identifier: MIT */
/* Judging candidate files, and keeping the best. */
#include "find/search.h"

#include <errno.h>
#include <gelf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/interrupt.h"
#include "base/io.h"
#include "base/path.h"

/* Files of one build differ in what was stripped from them. Higher bits matter more. */
enum rank {
	RANK_FITS = 1 << 0,
	RANK_SYMBOLS = 1 << 1,
	RANK_FRAMES = 1 << 2,
	RANK_DWARF = 1 << 3,
	RANK_WHOLE = 1 << 4,
	RANK_ENOUGH = RANK_WHOLE | RANK_DWARF | RANK_SYMBOLS
};

struct uwc_file_search uwc_search_begin(struct uwc_finder *finder, enum uwc_topic topic,
					const struct unwcore_module_id *id)
{
	return (struct uwc_file_search){
		.finder = finder,
		.options = finder->options,
		.role = topic == UWC_TOPIC_BINARY ? UNWCORE_ROLE_BINARY : UNWCORE_ROLE_DEBUG,
		.id = *id,
		.question = uwc_question_about(topic, id),
		.may_use_host = !(finder->options->flags & UNWCORE_STORE_NO_HOST_FILES),
	};
}

int uwc_search_end(struct uwc_file_search *search, struct uwc_elf **file)
{
	/* A better file may have been passed over, and the result must not depend on that. */
	if (search->error == UNWCORE_E_NO_MEMORY && search->best) {
		uwc_elf_close(search->best);
		search->best = NULL;
	}
	if (!search->best) {
		int error = search->error ? search->error : UNWCORE_E_NOT_FOUND;

		if (error != UNWCORE_E_NO_MEMORY)
			uwc_tell(search->finder, search->question,
				 (struct uwc_finding){ .number = error, .text = search->problem });
		return error;
	}
	uwc_tell(search->finder, search->question, (struct uwc_finding){ .elf = search->best });
	if (search->best->path)
		uwc_log(search->options, UNWCORE_LOG_DEBUG, "using %s", search->best->path);
	if (search->best->path && !uwc_elf_is_whole(search->best))
		uwc_log(search->options, UNWCORE_LOG_WARNING,
			"%s: it is cut short or damaged, so frames and names may be missing",
			search->best->path);
	search->best->live_pid = search->live_pid;
	search->best->log = search->finder->lasting_log;
	*file = search->best;
	return 0;
}

void uwc_search_refuse(struct uwc_file_search *search, int error, const char *format, ...)
{
	char problem[UNWCORE_MAX_MESSAGE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	uwc_log(search->options, UNWCORE_LOG_DEBUG, "%s", problem);
	if (!search->error || error == UNWCORE_E_NO_MEMORY) {
		search->error = error;
		memcpy(search->problem, problem, sizeof(problem));
	}
}

bool uwc_search_is_settled(const struct uwc_file_search *search)
{
	return (search->best_rank & RANK_ENOUGH) == RANK_ENOUGH;
}

/* A debug-only file keeps the headers of the code, but not its bytes. */
static bool is_debug_only(const struct uwc_elf *file)
{
	bool hollow = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		if (header.sh_type != SHT_NOBITS && header.sh_size > 0)
			return false;
		hollow |= header.sh_type == SHT_NOBITS;
	}
	return hollow;
}

static unsigned rank_of(const struct uwc_elf *file)
{
	return RANK_FITS | (uwc_elf_section(file, ".symtab") ? RANK_SYMBOLS : 0) |
	       (uwc_elf_section(file, ".debug_frame") ? RANK_FRAMES : 0) |
	       (uwc_elf_section(file, ".debug_info") ? RANK_DWARF : 0) |
	       (uwc_elf_is_whole(file) ? RANK_WHOLE : 0);
}

/* Returns 0, UNWCORE_E_MISMATCH, or UNWCORE_E_NO_MEMORY if the call is interrupted. */
static int compare_checksum(const struct uwc_elf *file, uint32_t expected)
{
	uint8_t buffer[16384];
	uLong crc = 0;
	size_t count;

	for (uint64_t at = 0; (count = uwc_elf_read(file, at, buffer, sizeof(buffer)));
	     at += count) {
		if (uwc_must_stop())
			return UNWCORE_E_NO_MEMORY;
		crc = crc32(crc, buffer, count);
	}
	return crc == expected ? 0 : UNWCORE_E_MISMATCH;
}

static bool is_same_build(struct uwc_file_search *search, const struct uwc_elf *file,
			  const char *name)
{
	char found[UWC_HEX_ID_SIZE], wanted[UWC_HEX_ID_SIZE];

	if (search->has_crc && (!search->id.build_id_size || !file->build_id_size)) {
		int error = compare_checksum(file, search->crc);

		if (error == UNWCORE_E_MISMATCH)
			uwc_search_refuse(search, error,
					  "%s does not have the checksum that the debug link gives",
					  name);
		else if (error)
			search->error = error;
		return !error;
	}
	if (!search->id.build_id_size)
		return !search->is_unverifiable;
	if (uwc_elf_has_id(file, search->id.build_id, search->id.build_id_size))
		return true;
	uwc_hex_id(file->build_id, file->build_id_size, found);
	uwc_hex_id(search->id.build_id, search->id.build_id_size, wanted);
	uwc_search_refuse(search, UNWCORE_E_MISMATCH, "build-id %s was recorded, but %s has %s",
			  wanted, name, *found ? found : "none");
	return false;
}

static bool is_verified(struct uwc_file_search *search, struct uwc_elf *file, const char *name)
{
	/* After a failed allocation no file is handed over, and so none may be taken. */
	int error = search->error == UNWCORE_E_NO_MEMORY
			    ? search->error
			    : search->verify(search->verify_context, file);

	if (error)
		uwc_search_refuse(search, error, "%s is %s", name,
				  error == UNWCORE_E_MISMATCH ? "from another build" : "damaged");
	return !error;
}

static void keep_if_best(struct uwc_file_search *search, struct uwc_elf *file, const char *name)
{
	unsigned rank;

	if (search->verify)
		rank = is_verified(search, file, name) ? RANK_ENOUGH : 0;
	else
		rank = is_same_build(search, file, name) ? rank_of(file) : 0;
	if (rank && search->role == UNWCORE_ROLE_BINARY && is_debug_only(file)) {
		if (!search->among_debug_files)
			uwc_search_refuse(search, UNWCORE_E_FORMAT,
					  "%s holds only debug information, not the code", name);
		search->has_met_debug_file = true;
		rank = 0;
	}
	if (rank <= search->best_rank) {
		uwc_elf_close(file);
		return;
	}
	uwc_elf_close(search->best);
	search->best = file;
	search->best_rank = rank;
	if (file->fd >= 0 && fstat(file->fd, &search->best_status) != 0)
		search->best_status = (struct stat){ 0 };
}

void uwc_search_offer(struct uwc_file_search *search, int error, struct uwc_elf *file,
		      const char *name)
{
	if (!error)
		keep_if_best(search, file, name);
	else if (error == UNWCORE_E_FORMAT)
		uwc_search_refuse(search, error, "%s is not an ELF file", name);
	else if (error == UNWCORE_E_DAMAGED)
		uwc_search_refuse(search, error, "%s is a damaged ELF file", name);
	else
		uwc_search_refuse(search, error, "%s: %s", name, unwcore_strerror(error));
}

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

int uwc_open_under(const struct unwcore_store_options *options, const char *root, const char *path)
{
	char resolved[PATH_MAX];
	int fd = uwc_resolve_path(root, path, resolved) ? uwc_open_regular(resolved) : -1;

	if (fd >= 0)
		return fd;
	return uwc_warn_if_exhausted(options, errno, path) ? UNWCORE_E_NO_MEMORY
							   : UNWCORE_E_NOT_FOUND;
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
	if (!search->options->sysroot && !search->may_use_host)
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
	bool lacks = search->role == UNWCORE_ROLE_DEBUG ? !(search->best_rank & RANK_DWARF)
							: !search->best;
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
