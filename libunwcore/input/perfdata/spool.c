/* SPDX-License-Identifier: MIT */
/* Copies a piped recording to a temporary file, without ever filling the file system. */
#include "input/perfdata/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/io.h"
#include "input/perfdata/constants.h"

#define DATA_SIZE_AT 48 /* in the file header */
#define CANNOT_COPY "cannot copy the piped recording to a temporary file"

static int refuse(uint64_t limit, const char *cause, struct uwc_problem *problem)
{
	return uwc_fail(problem, UNWCORE_E_LIMIT,
			"a piped perf.data file is copied to /tmp, and this one is larger than the "
			"limit of %" PRIu64 " MiB%s; save it as a file and give its name",
			limit >> 20, cause);
}

/*
 * Whether the copy, which has `copied` bytes, may grow to `size`. The free space is read anew each
 * time, so several copies at once cannot fill the file system either.
 */
static int check_size(int fd, uint64_t copied, uint64_t size, struct uwc_problem *problem)
{
	struct rlimit file_size;
	struct statvfs disk;

	if (size > UWC_MAX_SPOOL_BYTES)
		return refuse(UWC_MAX_SPOOL_BYTES, "", problem);
	/* A write past this limit would kill the process with SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur)
		return refuse(file_size.rlim_cur, " (ulimit -f)", problem);
	/* A file system with no fixed size reports no blocks at all. */
	if (fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0)
		return 0;

	uint64_t half = ((uint64_t)disk.f_bavail * disk.f_frsize + copied) / 2;

	return size > half ? refuse(half, " (half of the free space there)", problem) : 0;
}

static int copy(struct uwc_byte_source *piped, bool big_endian, int fd, struct uwc_problem *problem)
{
	const struct uwc_window *window = &piped->window;
	int error = uwc_byte_source_fill(piped, UWC_FILE_HEADER_SIZE, true);

	/* The header gives the size of the records, so most refusals need no copying. */
	if (!error && window->left >= UWC_FILE_HEADER_SIZE &&
	    check_size(fd, 0, uwc_load64(window->at + DATA_SIZE_AT, big_endian), problem))
		return UNWCORE_E_LIMIT;
	while (!error && window->left) {
		if (check_size(fd, piped->offset, piped->offset + window->left, problem))
			return UNWCORE_E_LIMIT;
		if (!uwc_write_all(fd, window->at, window->left))
			return uwc_fail_io(problem, CANNOT_COPY);
		uwc_byte_source_advance(piped, window->left);
		error = uwc_byte_source_fill(piped, 1, true);
	}
	if (error == UNWCORE_E_NO_MEMORY)
		return uwc_fail_memory(problem);
	return error || lseek(fd, 0, SEEK_SET) != 0 ? uwc_fail_io(problem, CANNOT_COPY) : 0;
}

int uwc_spool(struct uwc_byte_source *piped, bool big_endian, struct uwc_problem *problem)
{
	FILE *file = tmpfile();
	int fd = file ? fcntl(fileno(file), F_DUPFD_CLOEXEC, 0) : -1;
	int error = fd < 0 ? uwc_fail_io(problem, CANNOT_COPY) : 0;

	if (file)
		fclose(file);
	if (!error && (error = copy(piped, big_endian, fd, problem)) != 0)
		close(fd);
	return error ? error : fd;
}
