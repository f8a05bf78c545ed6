/* SPDX-License-Identifier: MIT */
/* Keeps a perf map or jitdump in step with its file on disk. */
#include "tables/jit/file.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "find/jit.h"

#define COMPARED_BYTES 128

void uwc_jit_file_note(struct uwc_jit_file *file, enum uwc_jit_condition condition,
		       const char *format, ...)
{
	va_list arguments;

	if (file->status.condition == UWC_JIT_CORRUPT)
		return;
	file->status.condition = condition;
	va_start(arguments, format);
	vsnprintf(file->status.problem, sizeof(file->status.problem), format, arguments);
	va_end(arguments);
}

void uwc_jit_file_clear(struct uwc_jit_file *file)
{
	struct uwc_account *account = file->arena.account;

	uwc_jit_loads_clear(account, &file->loads);
	uwc_arena_clear(&file->arena);
	uwc_map_clear(&file->dump.bodies, NULL);
	uwc_map_clear(&file->dump.lines, NULL);
	*file = (struct uwc_jit_file){ .arena.account = account };
}

static void close_source(struct uwc_jit_source *source, struct uwc_binary *binary)
{
	close(source->fd);
	source->is_open = false;
	binary->descriptors--;
}

/* If no file is found, one that is open stays so: it may be gone with its process or container. */
static void open_source(struct uwc_jit_source *source, struct uwc_binary *binary, bool is_jitdump,
			int32_t live_pid)
{
	int cause;
	int fd = uwc_find_jit_file(binary->finder, binary->id, is_jitdump, live_pid, &cause);

	if (fd >= 0) {
		if (source->is_open)
			close_source(source, binary);
		source->fd = fd;
		source->is_open = true;
		binary->descriptors++;
	} else if (!uwc_allocated(&binary->account, fd != UNWCORE_E_NO_MEMORY) ||
		   source->file.size) {
		return;
	} else if (cause == ENOENT) {
		uwc_jit_file_note(&source->file, UWC_JIT_MISSING, "not found");
	} else if (cause == ENODATA) {
		uwc_jit_file_note(&source->file, UWC_JIT_EMPTY, "it is empty");
	} else {
		uwc_jit_file_note(&source->file, UWC_JIT_UNREADABLE, "it cannot be read: %s",
				  cause == EINVAL ? "it is not a regular file" : strerror(cause));
	}
}

static uint64_t hash_ends(const struct uwc_jit_source *source)
{
	uint64_t end = UWC_MIN(source->file.resume_at, source->file.size);
	size_t size = UWC_MIN(end, COMPARED_BYTES);
	uint8_t bytes[2 * COMPARED_BYTES] = { 0 };

	uwc_read_at(source->fd, bytes, size, 0);
	uwc_read_at(source->fd, bytes + size, size, end - size);
	return uwc_hash(bytes, sizeof(bytes));
}

/* Returns false if out of memory. */
static bool read_changes(struct uwc_jit_source *source, const struct stat *status, bool is_jitdump)
{
	struct uwc_jit_file *file = &source->file;
	uint64_t size = status->st_size;

	/* Java writes its whole map again each time that it is asked for one. */
	if (file->size && (size < file->size || hash_ends(source) != source->ends_hash))
		uwc_jit_file_clear(file);
	file->size = size;
	source->modified = uwc_nanoseconds(status->st_mtim);
	uwc_jit_file_note(file, UWC_JIT_WHOLE, "%s", "");

	int error = is_jitdump ? uwc_read_jitdump(file, source->fd)
			       : uwc_read_perf_map(file, source->fd);

	source->ends_hash = hash_ends(source);
	if (error == UNWCORE_E_IO)
		uwc_jit_file_note(file, UWC_JIT_CORRUPT, "it cannot be read to its end");
	if (error == UNWCORE_E_LIMIT)
		uwc_jit_file_note(file, UWC_JIT_CORRUPT,
				  "only its first %d pieces of code are used", UWC_JIT_MAX_LOADS);
	if (uwc_jit_loads_index(file->arena.account, &file->loads) == 0)
		return error != UNWCORE_E_NO_MEMORY;
	uwc_jit_file_clear(file);
	return false;
}

static bool may_have_changed(const struct uwc_jit_source *source, const struct stat *status)
{
	return (uint64_t)status->st_size != source->file.size || source->file.dump.ends_in_zeros ||
	       uwc_nanoseconds(status->st_mtim) != source->modified;
}

void uwc_jit_source_update(struct uwc_jit_source *source, struct uwc_binary *binary,
			   bool is_jitdump, int32_t live_pid, bool keep_open)
{
	const char *path = is_jitdump ? binary->id->jitdump_path : binary->id->path;
	struct uwc_jit_file *file = &source->file;
	bool was_corrupt = file->status.condition == UWC_JIT_CORRUPT;
	struct stat status;

	if (!path || !*path)
		return;
	file->arena.account = &binary->account;
	if (!source->is_open || fstat(source->fd, &status) != 0 || status.st_nlink == 0) {
		open_source(source, binary, is_jitdump, live_pid);
		if (!source->is_open || fstat(source->fd, &status) != 0)
			return;
	}
	if (status.st_size && may_have_changed(source, &status))
		uwc_allocated(&binary->account, read_changes(source, &status, is_jitdump));
	if (!keep_open)
		close_source(source, binary);
	if (!was_corrupt && file->status.condition == UWC_JIT_CORRUPT)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING, "%s: %s", path,
			file->status.problem);
}

void uwc_jit_source_clear(struct uwc_jit_source *source)
{
	if (source->is_open)
		close(source->fd);
	uwc_jit_file_clear(&source->file);
}
