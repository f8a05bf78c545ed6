/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/errors.h"
#include "cli/record/saver/roots.h"
#include "find/find.h"
#include "find/paths.h"

#define MAX_VDSO_BYTES (1 << 20)

/* The path is looked up once, so its owner cannot put a device there after the check. */
static int open_if_regular(const char *path, int flags)
{
	int handle = open(path, O_PATH | O_CLOEXEC | flags), fd = -1;
	char link[UWC_PROCESS_PATH_SIZE];
	struct stat status;

	if (handle < 0)
		return -1;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode))
		fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	close(handle);
	return fd;
}

int open_under_root(const struct process_root *root, const char *path)
{
	char resolved[PATH_MAX];

	if (!root)
		return open_if_regular(path, 0);
	return uwc_resolve_path(root->path, path, resolved) ? open_if_regular(resolved, O_NOFOLLOW)
							    : -1;
}

/* On an overlay, stat() and the kernel's records can give one file different inodes. */
static bool is_old_file_of_overlay(const struct uwc_elf *file, int64_t start_date)
{
	struct statfs status;

	return fstatfs(file->fd, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC &&
	       uwc_compare_file(
		       &(struct unwcore_module_id){ .inode = 1, .recording_end = start_date },
		       file->fd) == UWC_FILE_MAYBE_COPY;
}

/* Takes over the descriptor. A `start_date` of 0 admits no other inode than the recorded one. */
static struct uwc_elf *take_if_mapped(int fd, const struct mapped_file *mapping, int64_t start_date)
{
	struct unwcore_module_id id = { .inode = mapping->inode,
					.inode_generation = mapping->generation };
	struct uwc_elf *file;

	if (fd < 0 || uwc_elf_from_fd(fd, NULL, &file) != 0)
		return NULL;
	if (mapping->build_id_size ? uwc_elf_has_id(file, mapping->build_id, mapping->build_id_size)
				   : uwc_file_is_same(uwc_compare_file(&id, fd)) ||
					     is_old_file_of_overlay(file, start_date))
		return file;
	uwc_elf_close(file);
	return NULL;
}

struct uwc_elf *open_mapped_file(const struct process_root *root, const struct mapped_file *mapping,
				 int64_t start_date)
{
	struct uwc_elf *file = take_if_mapped(open_under_root(root, mapping->path), mapping, 0);
	struct process_root live;
	char link[80];

	uwc_process_path(mapping->tid, "root", live.path);
	if (!file && !mapping->build_id_size)
		file = take_if_mapped(open_under_root(&live, mapping->path), mapping, start_date);
	/* These links also lead to a deleted file. The second takes privileges. */
	if (!file)
		file = take_if_mapped(
			open_if_regular(uwc_process_path(mapping->tid, "exe", link), 0), mapping,
			0);
	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->tid,
		 mapping->start, mapping->start + mapping->size);
	if (!file)
		file = take_if_mapped(open_if_regular(link, 0), mapping, 0);
	/* Under chroot, /proc/PID/maps shows our paths. A container may share our files too. */
	if (!file && root)
		file = take_if_mapped(open_under_root(NULL, mapping->path), mapping, 0);
	return file;
}

/* All processes of one word size have the same vdso, and our own can always be read. */
struct uwc_elf *read_vdso(const struct mapped_file *mapping, bool is_like_ours)
{
	const void *ours = is_like_ours ? (const void *)getauxval(AT_SYSINFO_EHDR) : NULL;
	size_t size = UWC_MIN(mapping->size, MAX_VDSO_BYTES);
	char *image = allocate(1, size), path[UWC_PROCESS_PATH_SIZE];
	int memory = open(uwc_process_path(ours ? getpid() : mapping->tid, "mem", path),
			  O_RDONLY | O_CLOEXEC);
	int copy = memory < 0 ? -1 : memfd_create("vdso", MFD_CLOEXEC);
	struct uwc_elf *file = NULL;

	if (copy >= 0 &&
	    uwc_read_at(memory, image, size, ours ? (uintptr_t)ours : mapping->start) > 0)
		uwc_write_all(copy, image, size);
	if (memory >= 0)
		close(memory);
	free(image);
	return copy >= 0 && uwc_elf_from_fd(copy, NULL, &file) == 0 ? file : NULL;
}
