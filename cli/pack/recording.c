/* SPDX-License-Identifier: MIT */
/* The forms in which a recording comes: a stream, a file, or a directory of files. */
#include "cli/pack/recording.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"
#include "cli/open.h"
#include "cli/pack/folder.h"
#include "find/pack.h"

bool is_stream(const char *recording)
{
	struct stat status;

	return !strcmp(recording, "-") ||
	       (!stat(recording, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static void copy_in(struct packer *packer, struct pack_source source, const char *name)
{
	packer_note_recording(packer, name, pack_copy_file(source, name).size);
}

void pack_stream(struct packer *packer, const char *recording)
{
	struct pack_source source = { .name = recording_name(recording),
				      .fd = STDIN_FILENO,
				      .is_stream = true };
	struct stat status;

	if (!strcmp(recording, "-"))
		prepare_stdin();
	else if ((source.fd = open(recording, O_RDONLY | O_CLOEXEC | O_NOCTTY)) < 0)
		fail("%s: cannot open: %s", recording, strerror(errno));
	copy_in(packer, source, UWC_PACK_RECORDING);

	int copy = pack_open_file(UWC_PACK_RECORDING);

	/* The date tells which files without a build-id are newer than the recording. */
	if (!fstat(source.fd, &status) && S_ISREG(status.st_mode))
		futimens(copy, (struct timespec[]){ status.st_atim, status.st_mtim });
	if (source.fd != STDIN_FILENO)
		close(source.fd);
	if (dup2(copy, STDIN_FILENO) < 0)
		fail("cannot read the copy of %s: %s", source.name, strerror(errno));
	close(copy);
}

static void copy_path(struct packer *packer, const char *path, const char *name)
{
	struct pack_source source = { .name = path, .fd = uwc_open_regular(path) };

	if (source.fd < 0)
		fail("cannot read %s: %s", path, strerror(errno));
	copy_in(packer, source, name);
	close(source.fd);
}

/* "data", or "data.N". */
static int is_part(const struct dirent *entry)
{
	const char *rest = uwc_after_prefix(entry->d_name, "data");

	return rest &&
	       (!*rest || (*rest == '.' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]));
}

static void copy_part(struct packer *packer, const char *folder, const char *part)
{
	struct uwc_text path = { 0 }, name = { 0 };
	struct stat status;

	uwc_text_printf(&path, "%s/%s", folder, part);
	uwc_text_printf(&name, UWC_PACK_RECORDING "/%s", part);
	if (lstat(must_string(&path), &status))
		fail("cannot read %s: %s", path.bytes, strerror(errno));
	/* Only `data` has a header, which shows it to be what its name says. */
	if (S_ISLNK(status.st_mode) && strcmp(part, "data") != 0)
		fail("%s is a link, which may lead to any file; put the file itself there",
		     path.bytes);
	if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))
		copy_path(packer, path.bytes, must_string(&name));
	uwc_text_free(&path);
	uwc_text_free(&name);
}

static void copy_parts(struct packer *packer, const char *folder)
{
	struct dirent **parts;
	int count = scandir(folder, &parts, is_part, alphasort);

	if (count < 0)
		fail("cannot read %s: %s", folder, strerror(errno));
	pack_make_folder(UWC_PACK_RECORDING);
	for (int i = 0; i < count; i++) {
		copy_part(packer, folder, parts[i]->d_name);
		free(parts[i]);
	}
	free(parts);
}

void pack_recording(struct packer *packer, const char *path, bool has_parts)
{
	struct uwc_text folder = { 0 };
	struct stat status;

	if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
		copy_parts(packer, path);
	} else if (has_parts) {
		uwc_text_printf(&folder, "%.*s.", (int)(uwc_base_name(path) - path), path);
		copy_parts(packer, must_string(&folder));
		uwc_text_free(&folder);
	} else {
		copy_path(packer, path, UWC_PACK_RECORDING);
	}
}
