/* SPDX-License-Identifier: MIT */
/* Telling by its inode whether a file without a build-id is the one that was recorded. */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "find/find.h"

#define INJECTED_GENERATION 1 /* what perf inject makes up for the files that it writes */

enum uwc_likeness uwc_compare_file(const struct unwcore_module_id *id, int fd)
{
	/* File systems write an int, although the request is declared with a long. */
	union {
		uint32_t value;
		long room;
	} generation = { .room = 0 };
	struct stat status;

	if (!id->inode || fstat(fd, &status) != 0)
		return UWC_FILE_UNKNOWN;
	/* Overlay file systems use the high bits. */
	if ((uint32_t)status.st_ino != (uint32_t)id->inode)
		return uwc_nanoseconds(status.st_ctim) >= id->recording_end ? UWC_FILE_OTHER
									    : UWC_FILE_MAYBE_COPY;
	if (id->recording_end && uwc_nanoseconds(status.st_mtim) > id->recording_end)
		return UWC_FILE_OTHER;
	if (id->inode_generation <= INJECTED_GENERATION ||
	    ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 || !generation.value)
		return UWC_FILE_SAME_NUMBER;
	return generation.value == (uint32_t)id->inode_generation ? UWC_FILE_SAME : UWC_FILE_OTHER;
}
