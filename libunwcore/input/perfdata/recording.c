/* SPDX-License-Identifier: MIT */
/* Opens the files of a recording, and tells its form. */
#include "input/perfdata/recording.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"
#include "find/pack.h"
#include "input/core/unpack.h"
#include "input/perfdata/spool.h"

/* Every mapped stream keeps megabytes resident, so more than these are read instead. */
#define MAX_MAPPED_STREAMS 8
#define PIPE_SIZE (1 << 20)

/* Points the input at a descriptor. Only a regular file that is at its start counts as seekable. */
static int attach(struct uwc_recording *recording, struct uwc_byte_source *input, int fd)
{
	struct stat status;

	*input = (struct uwc_byte_source){ .fd = fd, .end = UINT64_MAX, .pool = &recording->pool };
	if (fstat(fd, &status) != 0)
		return uwc_fail_io(&recording->problem, "cannot read");
	if (S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0) {
		input->seekable = true;
		input->end = status.st_size;
		recording->total_bytes += status.st_size;
		recording->modified = UWC_MAX(recording->modified, uwc_nanoseconds(status.st_mtim));
	} else if (S_ISFIFO(status.st_mode) && fcntl(fd, F_GETPIPE_SZ) < PIPE_SIZE) {
		/* Fewer calls and wake-ups on both sides, if it is allowed. */
		fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
	}
	return 0;
}

/* Takes over the descriptor, once the first stream is there. */
static int add_stream(struct uwc_recording *recording, int fd)
{
	if (!UWC_RESERVE(NULL, recording->streams, recording->stream_capacity,
			 recording->stream_count + 1)) {
		if (recording->stream_count || recording->owns_first_fd)
			close(fd);
		return uwc_fail_memory(&recording->problem);
	}

	struct uwc_stream *stream = &recording->streams[recording->stream_count++];

	*stream = (struct uwc_stream){ .problem = &recording->problem,
				       .big_endian = recording->header.metadata.big_endian };
	return attach(recording, &stream->input, fd);
}

/* Replaces the pipe of the first stream with a temporary copy, which can seek. */
static int spool(struct uwc_recording *recording, const char *folder)
{
	struct uwc_stream *stream = &recording->streams[0];
	int fd = uwc_spool_recording(&stream->input, stream->big_endian, folder,
				     &recording->problem);

	if (fd < 0)
		return fd;
	if (recording->owns_first_fd)
		close(stream->input.fd);
	recording->owns_first_fd = true;
	uwc_window_clear(&stream->input.window);

	int error = attach(recording, &stream->input, fd);

	recording->modified = 0; /* the copy's date is not the recording's */
	return error;
}

static int refuse(const uint8_t *start, size_t size, struct uwc_problem *problem)
{
	static const struct {
		const char *magic;
		const char *reason;
	} known[] = {
		{ "PERFILE2", "the recording is cut off inside its header" },
		{ "PERFFILE", "the recording is in the format of perf before 3.4" },
		{ "\x1f\x8b", "not a perf.data recording: unpack it with gzip first" },
		{ "\x04\x22\x4d\x18", "not a perf.data recording: unpack it with lz4 first" },
		{ "\xfd\x37zXZ", "not a perf.data recording: unpack it with xz first" },
		{ "PK\3\4", "not a perf.data recording: unpack it with unzip first" },
		{ "BZh", "not a perf.data recording: unpack it with bzip2 first" },
	};
	const char *reason = size ? "not a perf.data recording" : "the recording is empty";

	for (size_t i = 0; i < UWC_COUNT(known); i++)
		if (size >= strlen(known[i].magic) &&
		    memcmp(start, known[i].magic, strlen(known[i].magic)) == 0)
			reason = known[i].reason;
	return uwc_fail(problem, UNWCORE_E_FORMAT, "%s", reason);
}

static int read_start(struct uwc_recording *recording, const struct unwcore_reader_options *options)
{
	struct uwc_stream *stream = &recording->streams[0];
	struct uwc_byte_source *input = &stream->input;
	uint64_t end = input->end;

	/* Of a file, read no more than the start: the rest may be mapped. */
	if (input->seekable)
		input->end = UWC_MIN(end, UWC_PIPE_HEADER_SIZE);

	int error = uwc_byte_source_fill(input, UWC_PIPE_HEADER_SIZE, true);
	const uint8_t *start = input->window.at;

	if (input->seekable)
		input->end = end;
	if (error)
		return error == UNWCORE_E_IO ? uwc_fail_io(&recording->problem, "cannot read")
					     : uwc_fail_memory(&recording->problem);
	recording->is_core = uwc_may_be_core(start, input->window.left);
	if (recording->is_core)
		return 0;
	if (input->window.left < UWC_PIPE_HEADER_SIZE ||
	    (uwc_load64(start, false) != UWC_PERF_MAGIC &&
	     uwc_load64(start, true) != UWC_PERF_MAGIC))
		return refuse(start, input->window.left, &recording->problem);
	stream->big_endian = uwc_load64(start, true) == UWC_PERF_MAGIC;
	recording->header.metadata.big_endian = stream->big_endian;
	if (uwc_load64(start + sizeof(uint64_t), stream->big_endian) == UWC_PIPE_HEADER_SIZE) {
		uwc_byte_source_advance(input, UWC_PIPE_HEADER_SIZE);
		stream->start = UWC_PIPE_HEADER_SIZE;
		return 0;
	}
	error = input->seekable ? 0 : spool(recording, options->spool_dir);
	return error ? error : uwc_recording_read_header(recording, options->flags);
}

/* One more than the highest N of the directory's files data.N. */
static unsigned long count_parts(DIR *directory)
{
	unsigned long count = 0;

	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (!uwc_starts_with(entry->d_name, "data."))
			continue;

		const char *number = entry->d_name + strlen("data.");

		if (number[0] && strlen(number) < 8 && !number[strspn(number, "0123456789")])
			count = UWC_MAX(count, strtoul(number, NULL, 10) + 1);
	}
	return count;
}

static int open_part(DIR *directory, const char *name)
{
	struct stat status;

	if (fstatat(dirfd(directory), name, &status, 0) != 0)
		return -1;
	errno = EINVAL;
	return S_ISREG(status.st_mode) ? openat(dirfd(directory), name, O_RDONLY | O_CLOEXEC) : -1;
}

static int add_parts(struct uwc_recording *recording, DIR *directory)
{
	unsigned long count = count_parts(directory);

	if (count > UWC_MAX_STREAMS)
		return uwc_fail(&recording->problem, UNWCORE_E_LIMIT,
				"more data files than the limit of %d", UWC_MAX_STREAMS);
	if (count == 0 && recording->is_directory)
		uwc_fail(&recording->incomplete, UNWCORE_E_DAMAGED, "the file data.0 is missing");
	for (unsigned i = 0; i < count; i++) {
		char name[16];

		snprintf(name, sizeof(name), "data.%u", i);

		int fd = open_part(directory, name);

		if (fd < 0 && errno != ENOENT && errno != EINVAL)
			return uwc_fail_io(&recording->problem, name);
		if (fd < 0) {
			uwc_fail(&recording->incomplete, UNWCORE_E_DAMAGED,
				 "the file %s is missing", name);
			continue;
		}

		int error = add_stream(recording, fd);

		if (error)
			return error;

		struct uwc_stream *stream = &recording->streams[recording->stream_count - 1];

		snprintf(stream->label, sizeof(stream->label), " of %s", name);
	}
	return 0;
}

/* For a path that names the file `data` of a directory, and not the directory itself. */
static int add_siblings(struct uwc_recording *recording, const char *path)
{
	if (!path)
		return uwc_fail(&recording->problem, UNWCORE_E_FORMAT,
				"this is one file of a recording; name its directory instead");

	char *parent = strchr(path, '/') ? strndup(path, uwc_base_name(path) - path) : strdup(".");

	if (!parent)
		return uwc_fail_memory(&recording->problem);

	DIR *directory = opendir(parent);
	int error = directory ? add_parts(recording, directory)
			      : uwc_fail_io(&recording->problem,
					    "cannot open the recording's directory");

	if (directory)
		closedir(directory);
	free(parent);
	return error;
}

/* They become a stream of their own, and come first since their times are 0. */
static int add_first_records(struct uwc_recording *recording)
{
	int fd = fcntl(recording->streams[0].input.fd, F_DUPFD_CLOEXEC, 0);
	uint64_t total_bytes = recording->total_bytes;
	int64_t modified = recording->modified;
	int error = fd < 0 ? uwc_fail_io(&recording->problem, "cannot read")
			   : add_stream(recording, fd);

	if (error)
		return error;

	struct uwc_stream *stream = &recording->streams[recording->stream_count - 1];

	stream->start = stream->input.offset = recording->first_records_start;
	stream->input.end = recording->first_records_end;
	/* It is no further file. */
	recording->total_bytes = total_bytes;
	recording->modified = modified;
	return 0;
}

static int refuse_directory(DIR *directory, struct uwc_problem *problem)
{
	if (faccessat(dirfd(directory), UWC_PACK_RECORDING, F_OK, 0) == 0)
		return uwc_fail(
			problem, UNWCORE_E_FORMAT,
			"not a perf.data recording, and as a pack it lacks " UWC_PACK_MANIFEST
			"; copy or make the pack again");
	return uwc_fail(problem, UNWCORE_E_FORMAT,
			"not a perf.data recording: the directory has no file named data");
}

static int open_streams(struct uwc_recording *recording,
			const struct unwcore_reader_options *options, DIR *directory)
{
	int fd = options->fd;

	if (options->path) {
		/* Opening a FIFO would wait for its writer, in a way that no job can end. */
		int no_wait = uwc_current_job() ? O_NONBLOCK : 0;

		fd = directory ? open_part(directory, "data")
			       : open(options->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | no_wait);
		if (fd < 0 && directory && (errno == ENOENT || errno == EINVAL))
			return refuse_directory(directory, &recording->problem);
		if (fd < 0)
			return uwc_fail_io(&recording->problem, "cannot open");
		recording->owns_first_fd = true;
	}

	int error = add_stream(recording, fd);

	error = error ? error : read_start(recording, options);
	if (!error && recording->first_records_end)
		error = add_first_records(recording);
	if (error)
		return error;
	if (directory)
		return add_parts(recording, directory);
	return recording->is_directory ? add_siblings(recording, options->path) : 0;
}

int uwc_recording_open(struct uwc_recording *recording,
		       const struct unwcore_reader_options *options)
{
	DIR *directory = options->path ? opendir(options->path) : NULL;

	if (options->path && !directory && errno == ENOMEM)
		return uwc_fail_memory(&recording->problem);
	uwc_header_init(&recording->header, &recording->problem);

	int error = open_streams(recording, options, directory);

	if (directory)
		closedir(directory);
	for (size_t i = 0; i < recording->stream_count; i++)
		recording->streams[i].input.may_map = (options->flags & UNWCORE_READER_MAY_MAP) &&
						      recording->streams[i].input.seekable &&
						      recording->stream_count <= MAX_MAPPED_STREAMS;
	return error;
}

void uwc_recording_close(struct uwc_recording *recording)
{
	for (size_t i = 0; i < recording->stream_count; i++) {
		uwc_stream_clear(&recording->streams[i]);
		if (i > 0 || recording->owns_first_fd)
			close(recording->streams[i].input.fd);
	}
	free(recording->streams);
	uwc_header_clear(&recording->header);
	uwc_pool_clear(&recording->pool);
}
