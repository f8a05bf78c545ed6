/* SPDX-License-Identifier: MIT */
/*
 * Finds the records of jit-PID.dump, as Linux's tools/perf/Documentation/jitdump-specification.txt
 * defines it.
 *
 * Each record has its size, and nothing else leads to the next. After one that makes no sense, the
 * file is searched for a load whose size is just what its fields need. Such a load also tells a
 * corrupt size from a torn file, whose writer was killed or has yet to write the rest.
 */
#include "tables/jit/jitdump.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"

#define MAGIC 0x4a695444
#define HEADER_BYTES 40
#define RECORD_HEADER_BYTES 16
#define LOAD_FIXED_BYTES 40
#define MOVE_BYTES 48
#define MAX_PADDING 16
#define MAX_KIND 255 /* five are defined, and others are passed over */
#define FLAG_ARCH_TIMESTAMP 1
#define MIN_WINDOW_BYTES 65536
#define MAX_RECORD_BYTES (64 << 20) /* not counting code */
/* V8 marks its header's padding, which settles the question of its lines' bias. */
#define V8_PADDING 0xdeadbeef
#define V8_BIAS_VOTES (INT64_MAX / 2)

struct reader {
	struct uwc_jit_file *file;
	int fd;
	int error; /* once it is set, every view is empty */
	uint8_t *window;
	size_t window_capacity;
	size_t window_size;
	uint64_t window_off;
};

struct record {
	uint64_t at;
	uint32_t kind;
	uint32_t size; /* with its header */
	uint64_t time;
};

enum soundness {
	UNSOUND,
	PLAUSIBLE,
	EXACT_LOAD /* its name has ended, and its size is that of its fields and its code */
};

/* At most `size` bytes, up to the end of the file. The cursor lasts until the next call. */
static struct uwc_cursor view(struct reader *reader, uint64_t file_off, size_t size)
{
	const struct uwc_jit_file *file = reader->file;

	size = UWC_MIN(size, file->size - UWC_MIN(file->size, file_off));
	if (!reader->error && size &&
	    (file_off < reader->window_off ||
	     file_off + size > reader->window_off + reader->window_size)) {
		size_t wanted = UWC_MIN(UWC_MAX(size, MIN_WINDOW_BYTES), file->size - file_off);

		reader->window_off = file_off;
		reader->window_size = wanted;
		if (!UWC_RESERVE(NULL, reader->window, reader->window_capacity, wanted))
			reader->error = UNWCORE_E_NO_MEMORY;
		else if (uwc_read_at(reader->fd, reader->window, wanted, file_off) !=
			 (int64_t)wanted)
			reader->error = UNWCORE_E_IO;
	}
	if (reader->error || !size)
		return uwc_cursor_over("", 0, false);
	return uwc_cursor_over(reader->window + (file_off - reader->window_off), size,
			       file->dump.big_endian);
}

static struct record record_at(struct reader *reader, uint64_t at)
{
	struct uwc_cursor header = view(reader, at, RECORD_HEADER_BYTES);
	struct record record = { .at = at, .kind = uwc_take_u32(&header) };

	record.size = uwc_take_u32(&header);
	record.time = uwc_take_u64(&header);
	return record;
}

/* A load's code is left out. */
static struct uwc_cursor body_of(struct reader *reader, struct record record)
{
	size_t size = record.size - RECORD_HEADER_BYTES;

	if (record.kind == UWC_JITDUMP_LOAD)
		size = UWC_MIN(size, LOAD_FIXED_BYTES + UWC_JIT_MAX_NAME);
	return view(reader, record.at + RECORD_HEADER_BYTES, size);
}

static enum soundness judge_load(struct reader *reader, struct record record, bool is_whole)
{
	if (record.size <= RECORD_HEADER_BYTES + LOAD_FIXED_BYTES)
		return UNSOUND;

	struct uwc_cursor body = body_of(reader, record);
	size_t seen = body.left;
	struct uwc_jitdump_load load = uwc_jitdump_take_load(&body);

	if (seen <= LOAD_FIXED_BYTES + load.name_length)
		return PLAUSIBLE;

	uint64_t room = record.size - RECORD_HEADER_BYTES - LOAD_FIXED_BYTES - load.name_length - 1;

	if (load.size && room >= load.size && room - load.size < MAX_PADDING)
		return EXACT_LOAD;
	/* A writer may leave out the code. */
	return room < MAX_PADDING || (is_whole && room >= load.size) ? PLAUSIBLE : UNSOUND;
}

/* Whether a record that reaches beyond the file is no larger than its first fields allow. */
static bool may_be_torn(struct reader *reader, struct record record)
{
	struct uwc_cursor body =
		view(reader, record.at + RECORD_HEADER_BYTES, 2 * sizeof(uint64_t));
	uint64_t first = uwc_take_u64(&body), second = uwc_take_u64(&body);
	uint64_t size = record.size - RECORD_HEADER_BYTES;

	switch (record.kind) {
	case UWC_JITDUMP_MOVE:
		return size < MOVE_BYTES + MAX_PADDING;
	case UWC_JITDUMP_LINES:
		return body.failed || size / UWC_JIT_MAX_NAME <= second;
	case UWC_JITDUMP_UNWIND:
		return body.failed || size - first < 3 * sizeof(uint64_t) + MAX_PADDING;
	default:
		return size < MAX_PADDING;
	}
}

static enum soundness judge(struct reader *reader, struct record record)
{
	bool is_whole = record.size <= reader->file->size - record.at;

	if (record.kind > MAX_KIND || record.size < RECORD_HEADER_BYTES)
		return UNSOUND;
	if (record.kind == UWC_JITDUMP_LOAD)
		return judge_load(reader, record, is_whole);
	return is_whole || may_be_torn(reader, record) ? PLAUSIBLE : UNSOUND;
}

/*
 * Finds the next exact load, or returns 0. It starts within the previous record, whose size may be
 * what was wrong. No byte is searched twice, however often the file grows.
 */
static uint64_t search(struct reader *reader)
{
	struct uwc_jitdump_state *dump = &reader->file->dump;
	uint64_t at = UWC_MAX(dump->searched_to, dump->previous_at + RECORD_HEADER_BYTES);

	for (; !reader->error && at + RECORD_HEADER_BYTES <= reader->file->size; at++) {
		struct record record = record_at(reader, at);

		dump->searched_to = at + 1;
		if (record.kind == UWC_JITDUMP_LOAD && record.size <= reader->file->size - at &&
		    judge_load(reader, record, true) == EXACT_LOAD)
			return at;
	}
	return 0;
}

static void note_corruption(struct uwc_jit_file *file, uint64_t at)
{
	uwc_jit_file_note(file, UWC_JIT_CORRUPT,
			  "it is corrupt at byte %" PRIu64 ", and only its intact records are used",
			  at);
	/* What waits for a load must not go to a later one. */
	uwc_map_clear(&file->dump.lines, NULL);
	file->dump.eh_frame_size = 0;
}

static void add_record(struct reader *reader, struct record record)
{
	struct uwc_jit_file *file = reader->file;

	if (record.kind != UWC_JITDUMP_LOAD && record.size > MAX_RECORD_BYTES)
		return;

	struct uwc_cursor body = body_of(reader, record);
	int error = reader->error;

	if (!error)
		error = uwc_jitdump_add_record(file, record.kind,
					       file->status.has_cpu_times ? 0 : record.time, body);
	if (error == UNWCORE_E_DAMAGED)
		note_corruption(file, record.at);
	else
		reader->error = error;
}

/* Reads or passes over the record at `resume_at`. False if the file has nothing more for now. */
static bool advance(struct reader *reader)
{
	struct uwc_jit_file *file = reader->file;
	struct record record = record_at(reader, file->resume_at);
	enum soundness soundness = judge(reader, record);

	/* A load is of use even before its code has been written. */
	if (soundness == EXACT_LOAD ||
	    (soundness == PLAUSIBLE && record.size <= file->size - record.at)) {
		add_record(reader, record);
		if (reader->error)
			return false;
		file->dump.previous_at = record.at;
		file->resume_at += record.size;
		return true;
	}

	uint64_t next = search(reader);

	/* Writers that map the file leave zeros after their last record. */
	file->dump.ends_in_zeros = !next && !record.kind && !record.size && !record.time;
	if (!reader->error && (next || (soundness == UNSOUND && !file->dump.ends_in_zeros)))
		note_corruption(file, record.at);
	if (next)
		file->resume_at = next;
	return next;
}

static bool read_header(struct reader *reader)
{
	struct uwc_jit_file *file = reader->file;
	struct uwc_cursor header = view(reader, 0, HEADER_BYTES);

	if (header.left < sizeof(uint32_t))
		return false;
	file->dump.big_endian = header.big_endian = uwc_le32(header.at) != MAGIC;
	if (uwc_take_u32(&header) != MAGIC) {
		uwc_jit_file_note(file, UWC_JIT_CORRUPT, "it is not a jitdump");
		return false;
	}
	uwc_take(&header, 4); /* versions 1 and 2 are alike */

	uint32_t size = uwc_take_u32(&header);

	uwc_take(&header, 4); /* the CPU, which early releases of CPython 3.13 give as 0 */
	file->dump.bias_votes = uwc_take_u32(&header) == V8_PADDING ? V8_BIAS_VOTES : 0;
	uwc_take(&header, 12); /* pid, time */
	file->status.has_cpu_times = uwc_take_u64(&header) & FLAG_ARCH_TIMESTAMP;
	if (header.failed)
		return false;
	file->resume_at = size;
	if (size < HEADER_BYTES || size > file->size) {
		note_corruption(file, 0);
		file->resume_at = HEADER_BYTES;
	}
	file->dump.searched_to = HEADER_BYTES;
	return true;
}

int uwc_read_jitdump(struct uwc_jit_file *file, int fd)
{
	struct reader reader = { .file = file, .fd = fd };
	bool has_more = file->resume_at || read_header(&reader);

	while (has_more && file->resume_at + RECORD_HEADER_BYTES <= file->size)
		has_more = advance(&reader);
	free(reader.window);
	if (!reader.error && file->resume_at != file->size && !file->dump.ends_in_zeros)
		uwc_jit_file_note(file, UWC_JIT_TORN, "it ends within a record, at byte %" PRIu64,
				  file->size);
	return reader.error;
}
