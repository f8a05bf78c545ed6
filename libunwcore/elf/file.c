/* SPDX-License-Identifier: MIT */
/* Opening and reading an ELF file, and noticing when it changes. */
#include "elf/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/log.h"
#include "elf/build_id.h"

#define RECORD_BUFFER_BYTES (24 * 1024)
/* What the memory budget allows for libelf, which does not say how much it holds. */
#define BYTES_PER_FILE 2048
#define BYTES_PER_SECTION 320

static struct uwc_file_stamp stamp_from(const struct stat *status)
{
	return (struct uwc_file_stamp){ status->st_ino, status->st_size,
					uwc_nanoseconds(status->st_mtim) };
}

bool uwc_file_stamp_of(int fd, struct uwc_file_stamp *stamp)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return false;
	*stamp = stamp_from(&status);
	return true;
}

static bool is_at_its_path(const struct uwc_elf *file)
{
	struct stat status;

	if (!file->path || stat(file->path, &status) != 0)
		return false;

	struct uwc_file_stamp now = stamp_from(&status);

	return uwc_same_stamp(&now, &file->stamp);
}

static bool differs_from(const struct uwc_elf *file, int fd)
{
	struct uwc_file_stamp now;

	return uwc_file_stamp_of(fd, &now) && !uwc_same_stamp(&now, &file->stamp);
}

/* The lender is marked too, since a handle that fails to open is not there to be asked. */
static void note_change(const struct uwc_elf *file)
{
	const struct uwc_elf *owner = file->lender ? file->lender : file;
	bool was_known = atomic_exchange((atomic_bool *)&owner->has_changed, true);

	atomic_store((atomic_bool *)&file->has_changed, true);
	if (!was_known && file->log)
		uwc_log(file->log, UNWCORE_LOG_WARNING,
			"%s: it changed while it was being read, so frames and names may be missing or false",
			file->path ? file->path : "a file that was supplied");
}

static int lasting_descriptor(const struct uwc_elf *file)
{
	return file->lender ? file->lender->fd : file->fd;
}

/* Returns a descriptor for put_descriptor(), or -1. */
static int get_descriptor(const struct uwc_elf *file)
{
	if (!uwc_elf_is_parked(file))
		return lasting_descriptor(file);

	int fd = uwc_open_regular(file->path);

	if (fd < 0 && uwc_warn_if_exhausted(file->log, errno, file->path)) {
		uwc_allocated(file->account, false);
	} else if (fd < 0 || differs_from(file, fd)) {
		note_change(file);
		if (fd >= 0)
			close(fd);
		return -1;
	}
	return fd;
}

static void put_descriptor(const struct uwc_elf *file, int fd)
{
	if (fd >= 0 && uwc_elf_is_parked(file))
		close(fd);
}

bool uwc_elf_check_changed(const struct uwc_elf *file)
{
	if (!file || file->bytes)
		return false;
	if (!file->has_changed &&
	    (uwc_elf_is_parked(file) ? !is_at_its_path(file)
				     : differs_from(file, lasting_descriptor(file))))
		note_change(file);
	return file->has_changed;
}

/* A check after every read would add about 2% to a replay of a large program. */
bool uwc_elf_poll_changed(const struct uwc_elf *file)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);

	unsigned tick = (unsigned)(uwc_nanoseconds(now) / 1000);

	if (file->checked_at == tick)
		return file->has_changed;
	atomic_store((atomic_uint *)&file->checked_at, tick);
	return uwc_elf_check_changed(file);
}

size_t uwc_elf_read(const struct uwc_elf *file, uint64_t file_off, void *buffer, size_t size)
{
	if (file_off >= file->size)
		return 0;
	size = UWC_MIN(size, file->size - file_off);
	if (file->bytes) {
		memcpy(buffer, file->bytes + file_off, size);
		return size;
	}

	int fd = get_descriptor(file);

	if (fd < 0)
		return 0;

	int64_t count = uwc_read_at(fd, buffer, size, file_off);

	put_descriptor(file, fd);

	bool has_changed =
		count == (int64_t)size ? uwc_elf_poll_changed(file) : uwc_elf_check_changed(file);

	return count < 0 || has_changed ? 0 : (size_t)count;
}

bool uwc_elf_map(const struct uwc_elf *file, uint64_t file_off, void *into, size_t size)
{
	int fd = get_descriptor(file);
	bool is_mapped =
		fd >= 0 && mmap(into, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd,
				(off_t)file_off) != MAP_FAILED;

	put_descriptor(file, fd);
	return is_mapped;
}

/* Has libelf read the section names and program headers now, so that no later look-up can fail. */
static void read_headers(struct uwc_elf *file)
{
	size_t sections = 0;
	GElf_Shdr section;
	GElf_Phdr segment;

	gelf_getshdr(elf_getscn(file->elf, 0), &section);
	uwc_elf_section_name(file, &(GElf_Shdr){ 0 });
	gelf_getphdr(file->elf, 0, &segment);
	elf_getshdrnum(file->elf, &sections);
	file->heap_bytes += BYTES_PER_FILE + sections * BYTES_PER_SECTION;
}

/* libelf's error numbers are private, so errno tells a failed allocation from a bad file. */
static int start_libelf(struct uwc_elf *file, int fd)
{
	errno = 0;
	file->elf = file->bytes ? elf_memory((char *)file->bytes, file->size)
				: elf_begin(fd, ELF_C_READ, NULL);

	bool valid = file->elf && gelf_getehdr(file->elf, &file->header);

	if (valid) {
		read_headers(file);
		if (!file->lender)
			uwc_elf_read_build_id(file);
		/* libelf has read all that we need, and the descriptor may be closed soon. */
		elf_cntl(file->elf, ELF_C_FDDONE);
	}
	if (errno == ENOMEM)
		return UNWCORE_E_NO_MEMORY;
	return valid ? 0 : UNWCORE_E_DAMAGED;
}

static int begin_borrowed(struct uwc_elf *file)
{
	if (uwc_elf_check_changed(file))
		return UNWCORE_E_MISMATCH;

	int fd = get_descriptor(file);
	int error = fd >= 0 || file->bytes ? start_libelf(file, fd)
		    : file->has_changed	   ? UNWCORE_E_MISMATCH
					   : UNWCORE_E_NO_MEMORY;

	put_descriptor(file, fd);
	return error;
}

static int begin(struct uwc_elf *file)
{
	uint8_t magic[SELFMAG];

	if (file->lender)
		return begin_borrowed(file);
	if (!file->bytes) {
		/* Anything but a regular file has no size, and so no magic number. */
		if (!uwc_file_stamp_of(file->fd, &file->stamp))
			return UNWCORE_E_IO;
		file->size = file->stamp.size;
	}
	if (uwc_elf_read(file, 0, magic, SELFMAG) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return UNWCORE_E_FORMAT;
	return start_libelf(file, file->fd);
}

static void release_parts(struct uwc_elf *file)
{
	elf_end(file->elf);
	if (file->owns_fd && !file->is_parked)
		close(file->fd);
	if (file->release)
		file->release(file->context);
	free(file->path);
}

static int open_from(struct uwc_elf source, const char *path, struct uwc_elf **file)
{
	int error = path && !(source.path = strdup(path)) ? UNWCORE_E_NO_MEMORY : begin(&source);
	struct uwc_elf *opened = error ? NULL : malloc(sizeof(*opened));

	if (!opened) {
		release_parts(&source);
		return error ? error : UNWCORE_E_NO_MEMORY;
	}
	*opened = source;
	*file = opened;
	return 0;
}

int uwc_elf_from_fd(int fd, const char *path, struct uwc_elf **file)
{
	return open_from((struct uwc_elf){ .fd = fd, .owns_fd = true }, path, file);
}

int uwc_elf_from_heap(void *bytes, size_t size, const char *path, struct uwc_elf **file)
{
	struct uwc_elf source = { .fd = -1,
				  .bytes = bytes,
				  .size = size,
				  .heap_bytes = size,
				  .release = free,
				  .context = bytes };

	return open_from(source, path, file);
}

static int error_of_open(int cause)
{
	if (uwc_is_exhaustion(cause))
		return UNWCORE_E_NO_MEMORY;
	return cause == ENOENT ? UNWCORE_E_NOT_FOUND : UNWCORE_E_IO;
}

int uwc_elf_from_caller(const struct unwcore_file *given, struct uwc_elf **file)
{
	struct uwc_elf source = { .fd = -1, .release = given->release, .context = given->context };
	int error = UNWCORE_E_INVALID;

	if (given->kind == UNWCORE_FILE_PATH && given->path) {
		source.fd = uwc_open_regular(given->path);
		source.owns_fd = source.fd >= 0;
		error = source.owns_fd ? 0 : error_of_open(errno);
	} else if (given->kind == UNWCORE_FILE_FD && given->fd >= 0 && given->fd <= INT32_MAX) {
		source.fd = (int)given->fd;
		error = 0;
	} else if (given->kind == UNWCORE_FILE_BYTES && given->bytes) {
		source.bytes = given->bytes;
		source.size = given->byte_count;
		error = 0;
	} else if (given->kind > UNWCORE_FILE_BYTES) {
		error = UNWCORE_E_UNSUPPORTED;
	}
	if (!error)
		return open_from(source, given->path, file);
	release_parts(&source);
	return error;
}

int uwc_elf_borrow(const struct uwc_elf *first, struct uwc_elf **file)
{
	struct uwc_elf source = { .fd = -1,
				  .bytes = first->bytes,
				  .size = first->size,
				  .lender = first->lender ? first->lender : first,
				  .build_id_size = first->build_id_size,
				  .live_pid = first->live_pid,
				  .stamp = first->stamp,
				  .log = first->log };

	memcpy(source.build_id, first->build_id, sizeof(source.build_id));
	return open_from(source, first->path, file);
}

void uwc_elf_close(struct uwc_elf *file)
{
	/* Each read of a parked file has looked for itself. */
	if (file && file->log && !uwc_elf_is_parked(file))
		uwc_elf_check_changed(file);
	if (file)
		release_parts(file);
	free(file);
}

bool uwc_elf_park(struct uwc_elf *file)
{
	if (!file || !file->owns_fd)
		return false;
	if (!file->is_parked && is_at_its_path(file)) {
		close(file->fd);
		file->fd = -1;
		file->is_parked = true;
	}
	return file->is_parked;
}

bool uwc_elf_unpark(struct uwc_elf *file)
{
	if (file->is_parked) {
		file->fd = get_descriptor(file);
		file->is_parked = file->fd < 0;
	}
	return !file->is_parked;
}

bool uwc_elf_each_record(const struct uwc_elf *file, uint64_t file_off, uint64_t count, size_t size,
			 bool (*visit)(void *context, const uint8_t *record, uint64_t index),
			 void *context)
{
	uint8_t buffer[RECORD_BUFFER_BYTES];

	for (uint64_t index = 0; index < count && file_off < file->size;) {
		size_t wanted = UWC_MIN(count - index, sizeof(buffer) / size);
		size_t got = uwc_elf_read(file, file_off, buffer, wanted * size) / size;

		for (size_t i = 0; i < got; i++)
			if (!visit(context, buffer + i * size, index++))
				return false;
		if (got < wanted)
			break;
		file_off += got * size;
	}
	return true;
}
