/* SPDX-License-Identifier: MIT */
/* Buffered writing, through a temporary file where that is possible. */
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/open.h"
#include "cli/progress.h"
#include "replay/profile/gzip.h"

#define WRITE_BYTES ((size_t)64 << 10)
#define MAX_SYMLINKS 40

static const char *_Atomic unfinished;
static void (*_Atomic remove_unfinished)(void);

void reserve_standard_descriptors(void)
{
	/* Unlike /dev/null, a folder cannot be opened anew for writing, as by -o /dev/stdout. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open(fd ? "/" : "/dev/null", O_PATH | O_CLOEXEC) != fd)
			fail("descriptor %d is closed", fd);
}

void output_abandon(void)
{
	const char *path = atomic_load(&unfinished);
	void (*remove_more)(void) = remove_unfinished;

	if (path)
		unlink(path);
	if (remove_more)
		remove_more();
}

void output_on_abandon(void (*remove_more)(void))
{
	remove_unfinished = remove_more;
}

void output_fail(const struct output_file *output, int error)
{
	if (error == EPIPE) {
		progress_clear();
		exit_early(STATUS_DONE);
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

/* Gives the new file the old one's owners. Returns that one's mode, or that of any new file. */
static mode_t inherit_permissions(int fd, const char *target)
{
	struct stat old;
	mode_t mask = umask(0);

	umask(mask);
	if (stat(target, &old))
		old.st_mode = 0666 & ~mask;
	else if (fchown(fd, old.st_uid, old.st_gid) && fchown(fd, (uid_t)-1, old.st_gid))
		old.st_mode &= ~(mode_t)070;
	return old.st_mode & 0777;
}

/* False if the folder takes no new file, although the target itself may be writable. */
static bool open_temporary(struct output_file *output)
{
	struct uwc_text name = { 0 };
	sigset_t all, before;

	if (access(output->target, W_OK) && errno != ENOENT)
		output_fail(output, errno);
	uwc_text_add(&name, output->target, folder_size(output->target));
	uwc_text_string(&name, ".unwcore-XXXXXX");
	/* No signal may come between making the file and noting its name. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	output->fd = mkostemp(must_string(&name), O_CLOEXEC);
	if (output->fd >= 0)
		atomic_store(&unfinished, name.bytes);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (output->fd < 0) {
		if (errno != EACCES && errno != EPERM && errno != EROFS)
			output_fail(output, errno);
		uwc_text_free(&name);
		return false;
	}
	output->temporary = name.bytes;
	output->mode = inherit_permissions(output->fd, output->target);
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

	if (!path || stat(path, &out) || !S_ISREG(out.st_mode) || stat_recording(recording, &in))
		return;
	if (out.st_dev == in.st_dev && out.st_ino == in.st_ino)
		fail("cannot write %s: it is the recording that is being read", path);
}

/* The permissions that a file of this group can have, without letting in more users than `in`. */
static mode_t permitted_by(const struct stat *in, gid_t group)
{
	mode_t everyone = in->st_mode & in->st_mode >> 3 & S_IRWXO;

	return S_IRWXU | (group == in->st_gid ? in->st_mode : everyone << 3 | everyone);
}

void output_restrict(struct output_file *output, const char *recording)
{
	struct uwc_text header = { 0 };
	struct stat out, in;

	if (fstat(output->fd, &out) || !S_ISREG(out.st_mode))
		return;

	mode_t permitted = !recording || stat_recording(recording, &in)
				   ? S_IRWXU
				   : permitted_by(&in, out.st_gid);

	/* A recording that is a folder has its header in this file. */
	uwc_text_printf(&header, "%s/data", recording ? recording : "");
	if (recording && !stat(must_string(&header), &in))
		permitted &= permitted_by(&in, out.st_gid);
	uwc_text_free(&header);
	output->mode &= permitted;
	if (out.st_mode & ~permitted & 0777 && fchmod(output->fd, out.st_mode & permitted & 0777))
		complain("%s is open to more users than the recording is: %s", output->name,
			 strerror(errno));
}

static int write_to_file(void *context, const void *start, size_t size)
{
	struct output_file *output = context;
	const char *bytes = start;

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
	return 0;
}

void output_compress(struct output_file *output)
{
	output->gzip = allocate(1, sizeof(*output->gzip));
	uwc_gzip_open(output->gzip, write_to_file, output);
}

static void write_all(struct output_file *output, const char *bytes, size_t size)
{
	if (!output->gzip) {
		write_to_file(output, bytes, size);
	} else if (size) {
		uwc_text_add(&output->gzip->pending, bytes, size);
		uwc_gzip_compress_if_full(output->gzip);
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

static void replace_target(struct output_file *output)
{
	if (output->temporary && rename(output->temporary, output->target))
		output_fail(output, errno);
	atomic_store(&unfinished, NULL);
	free(output->temporary);
	output->temporary = NULL;
}

void output_publish(struct output_file *output)
{
	if (output->temporary)
		fchmod(output->fd, output->mode);
	replace_target(output);
}

void output_close(struct output_file *output)
{
	output_flush(output);
	if (output->gzip)
		must(uwc_gzip_close(output->gzip));
	free(output->gzip);
	if (output->temporary)
		fchmod(output->fd, output->mode);
	if (output->fd != STDOUT_FILENO && close(output->fd) && errno != EINTR)
		output_fail(output, errno);
	replace_target(output);
	free(output->target);
	uwc_text_free(&output->buffer);
}
