/* SPDX-License-Identifier: MIT */
/* Makes the files of a pack, and remembers them in case they have to go again. */
#include "cli/pack/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"
#include "cli/output.h"

#define BLOCK_BYTES ((size_t)256 << 10)

struct made_file {
	struct made_file *earlier;
	bool is_folder;
	char name[];
};

static const char *folder_path;
static int folder_fd = -1;
static bool is_folder_new;
static struct made_file *_Atomic newest;

/* Safe in a signal handler. */
static void remove_all(void)
{
	for (const struct made_file *made = newest; made; made = made->earlier)
		unlinkat(folder_fd, made->name, made->is_folder ? AT_REMOVEDIR : 0);
	if (is_folder_new)
		rmdir(folder_path);
}

static void remember(const char *name, bool is_folder)
{
	struct made_file *made = allocate(1, sizeof(*made) + strlen(name) + 1);

	*made = (struct made_file){ newest, is_folder };
	memcpy(made->name, name, strlen(name) + 1);
	newest = made;
}

static _Noreturn void fail_to_write(const char *name)
{
	fail("cannot write %s/%s: %s", folder_path, name, strerror(errno));
}

static bool is_empty_folder(const char *path)
{
	DIR *stream = opendir(path);
	bool is_empty = stream;

	for (const struct dirent *entry; is_empty && (entry = readdir(stream));)
		is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
	if (stream)
		closedir(stream);
	return is_empty;
}

void pack_folder_begin(const char *path)
{
	folder_path = path;
	is_folder_new = mkdir(path, S_IRWXU) == 0;
	if (!is_folder_new && errno != EEXIST)
		fail("cannot make %s: %s", path, strerror(errno));
	if (!is_folder_new && !is_empty_folder(path))
		fail("%s is there already, and is not an empty folder; a pack replaces nothing",
		     path);
	output_on_abandon(remove_all);
	folder_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0)
		fail("cannot open %s: %s", path, strerror(errno));
}

void pack_folder_end(void)
{
	output_on_abandon(NULL);
	while (newest) {
		struct made_file *made = newest;

		newest = made->earlier;
		free(made);
	}
	close(folder_fd);
}

void pack_make_folder(const char *name)
{
	struct stat status;

	if (mkdirat(folder_fd, name, S_IRWXU) == 0)
		remember(name, true);
	else if (errno != EEXIST || fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) ||
		 !S_ISDIR(status.st_mode))
		fail_to_write(name);
}

static int create(const char *name)
{
	int fd =
		openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0)
		fail_to_write(name);
	remember(name, false);
	return fd;
}

static int64_t read_stream(int fd, char *block)
{
	size_t size = 0;

	while (size < BLOCK_BYTES) {
		ssize_t got = read(fd, block + size, BLOCK_BYTES - size);

		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return -1;
		size += got < 0 ? 0 : (size_t)got;
	}
	return (int64_t)size;
}

/* The block is full, unless it is the last. */
static size_t read_block(struct pack_source source, uint64_t offset, char *block)
{
	if (source.elf)
		return uwc_elf_read(source.elf, offset, block, BLOCK_BYTES);

	int64_t size = source.is_stream ? read_stream(source.fd, block)
					: uwc_read_at(source.fd, block, BLOCK_BYTES, offset);

	if (size < 0)
		fail("cannot read %s: %s", source.name, strerror(errno));
	return (size_t)size;
}

/* Keeps an endless stream of other bytes off the disk. The reader checks the format properly. */
static bool may_start_recording(const char *block, size_t size)
{
	static const char *const starts[] = { "PERFILE2",	  "2ELIFREP", ELFMAG,
					      "\x28\xb5\x2f\xfd", "\x1f\x8b", "\xfd\x37zXZ" };

	for (size_t i = 0; i < UWC_COUNT(starts); i++)
		if (size >= strlen(starts[i]) && !memcmp(block, starts[i], strlen(starts[i])))
			return true;
	return false;
}

/* A block of zeros stays a hole, as most of a core dump may be. */
static bool write_block(int fd, const char *block, size_t size)
{
	if (!block[0] && !memcmp(block, block + 1, size - 1))
		return lseek(fd, (off_t)size, SEEK_CUR) >= 0;
	return uwc_write_all(fd, block, size);
}

struct pack_copy pack_copy_file(struct pack_source source, const char *name)
{
	char *block = allocate(BLOCK_BYTES, 1);
	struct pack_copy copy = { 0 };
	int fd = create(name);

	for (bool goes_on = true; goes_on;) {
		size_t size = read_block(source, copy.size, block);

		if (size && !write_block(fd, block, size))
			fail_to_write(name);
		goes_on = size == BLOCK_BYTES &&
			  (!source.is_stream || copy.size || may_start_recording(block, size));
		copy.hash = uwc_mix(copy.hash) + uwc_hash(block, size);
		copy.size += size;
	}
	if (source.elf && (copy.size != source.elf->size || uwc_elf_check_changed(source.elf)))
		fail("%s changed or became unreadable while it was being packed", source.name);
	if (ftruncate(fd, (off_t)copy.size) || close(fd))
		fail_to_write(name);
	free(block);
	return copy;
}

void pack_write_file(const char *name, const void *bytes, size_t size)
{
	int fd = create(name);

	if (!uwc_write_all(fd, bytes, size) || close(fd))
		fail_to_write(name);
}

void pack_rename(const char *name, const char *new_name)
{
	remember(new_name, false);
	if (renameat(folder_fd, name, folder_fd, new_name))
		fail_to_write(new_name);
}

void pack_remove(const char *name)
{
	if (unlinkat(folder_fd, name, 0))
		fail_to_write(name);
}

int pack_open_file(const char *name)
{
	int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		fail("cannot read %s/%s: %s", folder_path, name, strerror(errno));
	return fd;
}
