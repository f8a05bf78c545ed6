/* SPDX-License-Identifier: MIT */
/* Parses a pack's manifest, and makes sure that nothing in the pack leads out of it. */
#include "find/pack.h"

#include <ctype.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"

#define MAX_MANIFEST_MIB 256
/* A question has several answers only if so many files of split DWARF had one path. */
#define MAX_ANSWERS 1024
#define OPEN_FOLDERS 4
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

__attribute__((format(printf, 3, 4))) static int refuse(char *problem, int error,
							const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, UNWCORE_MAX_MESSAGE, format, arguments);
	va_end(arguments);
	return error;
}

static int refuse_unreadable(char *problem, const char *name)
{
	return refuse(problem, uwc_is_exhaustion(errno) ? UNWCORE_E_NO_MEMORY : UNWCORE_E_IO,
		      "cannot read the pack's %s: %s", name, strerror(errno));
}

bool uwc_is_pack(const char *path)
{
	char manifest[PATH_MAX];
	struct stat status;

	return uwc_join_path(manifest, path, UWC_PACK_MANIFEST) && lstat(manifest, &status) == 0;
}

enum entry_flaw {
	NO_FLAW,
	UNREADABLE,
	NOT_PLAIN
};

static int flaw_of(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)path;
	(void)place;
	if (type == FTW_DNR || type == FTW_NS)
		return UNREADABLE;
	return type == FTW_D || (type == FTW_F && S_ISREG(status->st_mode)) ? NO_FLAW : NOT_PLAIN;
}

/* Without links, a name that has no ".." stays inside the pack. */
static int check_plain(const char *folder, char *problem)
{
	static const char *const names[] = { UWC_PACK_MANIFEST, UWC_PACK_RECORDING, UWC_PACK_FILES,
					     UWC_PACK_CACHE };
	char path[PATH_MAX];

	for (size_t i = 0; i < UWC_COUNT(names); i++) {
		/* NOLINTBEGIN(concurrency-mt-unsafe): only FTW_CHDIR would make it so */
		int result = uwc_join_path(path, folder, names[i])
				     ? nftw(path, flaw_of, OPEN_FOLDERS, FTW_PHYS)
				     : -1;
		/* NOLINTEND(concurrency-mt-unsafe) */

		if (result == UNREADABLE)
			errno = EACCES;
		if (result == UNREADABLE || (result < 0 && errno != ENOENT))
			return refuse_unreadable(problem, names[i]);
		if (result == NOT_PLAIN)
			return refuse(problem, UNWCORE_E_FORMAT,
				      "a pack holds only plain files and folders, but "
				      "there is a link or something else at or in %s",
				      names[i]);
	}
	return 0;
}

static int read_text(int fd, char **text, char *problem)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return refuse_unreadable(problem, UWC_PACK_MANIFEST);
	if (status.st_size > MAX_MANIFEST_MIB << 20)
		return refuse(problem, UNWCORE_E_LIMIT,
			      UWC_PACK_MANIFEST " is past the limit of %d MiB", MAX_MANIFEST_MIB);
	*text = calloc(1, status.st_size + 1);
	if (!*text)
		return UNWCORE_E_NO_MEMORY;
	return uwc_read_at(fd, *text, status.st_size, 0) < 0
		       ? refuse_unreadable(problem, UWC_PACK_MANIFEST)
		       : 0;
}

static int read_manifest(struct uwc_pack *pack, char *problem)
{
	char path[PATH_MAX];
	int fd = uwc_join_path(path, pack->folder, UWC_PACK_MANIFEST) ? uwc_open_regular(path) : -1;

	if (fd < 0)
		return refuse_unreadable(problem, UWC_PACK_MANIFEST);

	int error = read_text(fd, &pack->manifest, problem);

	close(fd);
	return error;
}

/* Cuts the next line off the text, without its line end. NULL after the last. */
static char *take_line(char **rest)
{
	char *line = strsep(rest, "\n");

	if (line)
		line[strcspn(line, "\r")] = '\0';
	return line;
}

/* Turns each \xNN into its byte. */
static const char *unescape(char *field)
{
	char *to = field;

	for (const char *from = field; *from; from++) {
		if (from[0] == '\\' && from[1] == 'x' && isxdigit((unsigned char)from[2]) &&
		    isxdigit((unsigned char)from[3])) {
			*to++ = (char)strtol((char[]){ from[2], from[3], '\0' }, NULL, 16);
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return field;
}

static bool stays_inside(const char *file)
{
	return (uwc_starts_with(file, UWC_PACK_FILES "/") ||
		uwc_starts_with(file, UWC_PACK_CACHE "/") ||
		uwc_starts_with(file, UWC_PACK_RECORDING "/") ||
		strcmp(file, UWC_PACK_RECORDING) == 0) &&
	       !strstr(file, "/../");
}

static bool has_question(const void *answer, const void *question)
{
	return strcmp(((const struct uwc_answer *)answer)->question, question) == 0;
}

static struct uwc_answer *first_answer(const struct uwc_pack *pack, const char *question)
{
	return uwc_map_find(&pack->answers, uwc_hash(question, strlen(question)), has_question,
			    question);
}

const struct uwc_answer *uwc_pack_answer(const struct uwc_pack *pack, const char *question)
{
	return first_answer(pack, question);
}

static int keep_answer(struct uwc_pack *pack, const struct uwc_answer *parsed)
{
	struct uwc_answer *answer = uwc_arena_copy(&pack->arena, parsed, sizeof(*parsed));
	struct uwc_answer *last = first_answer(pack, parsed->question);
	uint64_t key = uwc_hash(parsed->question, strlen(parsed->question));

	if (!answer)
		return UNWCORE_E_NO_MEMORY;
	if (!last)
		return uwc_map_add(&pack->answers, key, answer) ? 0 : UNWCORE_E_NO_MEMORY;
	for (size_t count = 1; last->next; last = last->next)
		if (++count == MAX_ANSWERS)
			return UNWCORE_E_DAMAGED;
	last->next = answer;
	return 0;
}

/* The fields are the question, the file, the number and the text. Any more are passed over. */
static int parse_answer(struct uwc_pack *pack, char *line)
{
	char *fields[4], *end;

	for (size_t i = 0; i < UWC_COUNT(fields); i++)
		if (!(fields[i] = strsep(&line, "\t")))
			return UNWCORE_E_DAMAGED;

	struct uwc_answer answer = { .question = unescape(fields[0]),
				     .file = fields[1],
				     .number = strtoll(fields[2], &end, 10),
				     .text = unescape(fields[3]) };

	if (end == fields[2] || *end || (*answer.file && !stays_inside(answer.file)))
		return UNWCORE_E_DAMAGED;
	return keep_answer(pack, &answer);
}

static int check_heading(const char *line, char *problem)
{
	unsigned long version;

	if (uwc_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	if (!uwc_starts_with(line, UWC_PACK_HEADING) ||
	    !(version = strtoul(line + strlen(UWC_PACK_HEADING), NULL, 10)))
		return refuse(problem, UNWCORE_E_FORMAT,
			      UWC_PACK_MANIFEST " is not the manifest of a pack");
	if (version > UWC_PACK_VERSION)
		return refuse(problem, UNWCORE_E_UNSUPPORTED,
			      "the pack has format version %lu, and this unwcore reads only up to "
			      "%d; use a newer unwcore",
			      version, UWC_PACK_VERSION);
	return 0;
}

int uwc_pack_parse(struct uwc_pack *pack, char *problem)
{
	char *rest = pack->manifest;
	int error = check_heading(take_line(&rest), problem);

	for (size_t number = 2; !error; number++) {
		char *line = take_line(&rest);

		if (line && strcmp(line, UWC_PACK_LAST_LINE) == 0)
			break;
		if (!rest)
			return refuse(problem, UNWCORE_E_DAMAGED,
				      UWC_PACK_MANIFEST " is cut short; copy the pack again");
		error = parse_answer(pack, line);
		if (error == UNWCORE_E_DAMAGED)
			refuse(problem, error, "line %zu of " UWC_PACK_MANIFEST " is corrupt",
			       number);
	}
	return error;
}

static int load(struct uwc_pack *pack, const char *folder, char *problem)
{
	char path[PATH_MAX], question[UWC_MAX_QUESTION];
	int error = check_plain(folder, problem);

	if (error)
		return error;
	if (!(pack->folder = uwc_arena_string(&pack->arena, folder, strlen(folder))))
		return UNWCORE_E_NO_MEMORY;
	if (uwc_join_path(path, folder, UWC_PACK_CACHE) && access(path, F_OK) == 0 &&
	    !(pack->cache_dir = uwc_arena_string(&pack->arena, path, strlen(path))))
		return UNWCORE_E_NO_MEMORY;
	error = read_manifest(pack, problem);
	if (!error)
		error = uwc_pack_parse(pack, problem);
	uwc_spell_question(&(struct uwc_host_question){ .topic = UWC_TOPIC_NAMED_KERNEL },
			   question);
	pack->has_named_kernel = first_answer(pack, question);
	return error;
}

int uwc_pack_open(const char *folder, struct uwc_pack **pack, char *problem)
{
	struct uwc_pack *opened = calloc(1, sizeof(*opened));
	int error = opened ? load(opened, folder, problem) : UNWCORE_E_NO_MEMORY;

	if (error == UNWCORE_E_NO_MEMORY)
		refuse(problem, error, "%s", unwcore_strerror(error));
	if (error)
		uwc_pack_close(opened);
	else
		*pack = opened;
	return error;
}

void uwc_pack_close(struct uwc_pack *pack)
{
	if (!pack)
		return;
	uwc_map_clear(&pack->answers, NULL);
	uwc_arena_clear(&pack->arena);
	free(pack->manifest);
	free(pack);
}
