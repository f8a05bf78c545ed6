/* SPDX-License-Identifier: MIT */
/* Buffered writing, through a temporary file where that is possible. */
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/progress.h"

#define WRITE_BYTES ((size_t)64 << 10)
#define MAX_SYMLINKS 40

static const char *_Atomic unfinished;

void output_abandon(void)
{
	const char *path = atomic_load(&unfinished);

	if (path)
		unlink(path);
}

void output_fail(const struct output_file *output, int error)
{
	if (error == EPIPE) {
		progress_clear();
		_exit(STATUS_DONE);
	}
	fail("cannot write %s: %s", output->name, strerror(error));
}

void check_stdout(void)
{
	if (fflush(stdout) || ferror(stdout))
		output_fail(&(struct output_file){ .name = "standard output" }, errno);
}

static size_t folder_size(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (size_t)(slash - path) + 1 : 0;
}

/* A link such as /proc/self/fd/1, to which /dev/stdout leads, means an open file and not a name. */
static bool is_descriptor_link(const struct stat *link)
{
	struct stat proc;

	return !lstat("/proc/self", &proc) && proc.st_dev == link->st_dev;
}

/* The name of the regular or absent file that `path` leads to, or NULL for anything else. */
static char *replaceable_name(const char *path)
{
	struct uwc_text name = { 0 };

	uwc_text_string(&name, path);
	for (int hops = 0; hops < MAX_SYMLINKS && *must_string(&name); hops++) {
		char link[PATH_MAX];
		struct stat status;

		if (lstat(name.bytes, &status)) {
			if (errno == ENOENT)
				return name.bytes;
			break;
		}
		if (S_ISREG(status.st_mode))
			return name.bytes;
		ssize_t size = readlink(name.bytes, link, sizeof(link));

		if (size <= 0 || is_descriptor_link(&status))
			break;
		name.size = link[0] == '/' ? 0 : folder_size(name.bytes);
		uwc_text_add(&name, link, (size_t)size);
	}
	uwc_text_free(&name);
	return NULL;
}

/* The new file gets the permissions of the old one, or those of any new file. */
static void copy_permissions(int fd, const char *target)
{
	struct stat old;
	mode_t mask = umask(0);

	umask(mask);
	if (stat(target, &old))
		old.st_mode = 0666 & ~mask;
	else if (fchown(fd, old.st_uid, old.st_gid) && fchown(fd, (uid_t)-1, old.st_gid))
		old.st_mode &= ~(mode_t)070;
	fchmod(fd, old.st_mode & 0777);
}

/* False if the folder takes no new file, although the target itself may be writable. */
static bool open_temporary(struct output_file *output)
{
	struct uwc_text name = { 0 };

	if (access(output->target, W_OK) && errno != ENOENT)
		output_fail(output, errno);
	uwc_text_add(&name, output->target, folder_size(output->target));
	uwc_text_string(&name, ".unwcore-XXXXXX");
	output->fd = mkostemp(must_string(&name), O_CLOEXEC);
	if (output->fd < 0) {
		if (errno != EACCES && errno != EPERM && errno != EROFS)
			output_fail(output, errno);
		uwc_text_free(&name);
		return false;
	}
	output->temporary = name.bytes;
	atomic_store(&unfinished, name.bytes);
	copy_permissions(output->fd, output->target);
	return true;
}

void output_open(struct output_file *output, const char *path)
{
	*output = (struct output_file){ .fd = STDOUT_FILENO,
					.name = path ? path : "standard output" };
	if (!path)
		return;
	output->target = replaceable_name(path);
	if (output->target && open_temporary(output))
		return;
	output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (output->fd < 0)
		output_fail(output, errno);
}

void output_protect(const char *path, const char *recording)
{
	struct stat out, in;

	if (!path || stat(path, &out) || !S_ISREG(out.st_mode) ||
	    (strcmp(recording, "-") ? stat(recording, &in) : fstat(STDIN_FILENO, &in)))
		return;
	if (out.st_dev == in.st_dev && out.st_ino == in.st_ino)
		fail("cannot write %s: it is the recording that is being read", path);
}

static void write_all(struct output_file *output, const char *bytes, size_t size)
{
	while (size) {
		ssize_t written = write(output->fd, bytes, size);

		if (written >= 0) {
			bytes += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			output_fail(output, errno);
		}
	}
}

void output_flush(struct output_file *output)
{
	must_allocate(!output->buffer.out_of_memory);
	write_all(output, output->buffer.bytes, output->buffer.size);
	output->buffer.size = 0;
}

void output_drain(struct output_file *output)
{
	if (output->buffer.size >= WRITE_BYTES)
		output_flush(output);
}

void output_write(struct output_file *output, const void *bytes, size_t size)
{
	if (size >= WRITE_BYTES) {
		output_flush(output);
		write_all(output, bytes, size);
	} else if (size) {
		uwc_text_add(&output->buffer, bytes, size);
		output_drain(output);
	}
}

void output_close(struct output_file *output)
{
	output_flush(output);
	if (output->fd != STDOUT_FILENO && close(output->fd) && errno != EINTR)
		output_fail(output, errno);
	if (output->temporary && rename(output->temporary, output->target))
		output_fail(output, errno);
	atomic_store(&unfinished, NULL);
	free(output->temporary);
	free(output->target);
	uwc_text_free(&output->buffer);
}
