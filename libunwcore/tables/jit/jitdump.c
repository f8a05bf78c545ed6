/* SPDX-License-Identifier: MIT */
/* Reads jit-PID.dump, as Linux's tools/perf/Documentation/jitdump-specification.txt defines it. */
#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/io.h"
#include "tables/jit/loads.h"

#define MAGIC 0x4a695444
#define HEADER_BYTES 40
#define RECORD_HEADER_BYTES 16
#define LOAD_FIXED_BYTES 40
#define MIN_LINE_BYTES 17
#define FLAG_ARCH_TIMESTAMP 1 /* times are the CPU's counter, which no sample has */
#define MIN_WINDOW_BYTES 65536
#define MAX_RECORD_BYTES (64 << 20) /* not counting code */

/* V8 marks its header's padding, and adds the size of an ELF header to the addresses of lines. */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_BIAS 0x40

enum record_kind {
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
	RECORD_LINES = 2,
	RECORD_UNWIND = 4
};

struct reader {
	struct uwc_jit_file *table;
	int fd;
	uint8_t *window;
	size_t window_capacity;
	size_t window_size;
	uint64_t window_off;
	bool has_times;
	uint64_t line_bias;
	struct uwc_jit_code next; /* lines and unwind data come before their load */
	uint64_t lines_addr;
	const char *last_file;
};

/* The cursor lasts until the next call. */
static int view(struct reader *reader, uint64_t file_off, size_t size, struct uwc_cursor *cursor)
{
	if (file_off < reader->window_off ||
	    file_off + size > reader->window_off + reader->window_size) {
		size_t wanted = UWC_MAX(size, MIN_WINDOW_BYTES);
		int64_t count;

		if (!UWC_RESERVE(NULL, reader->window, reader->window_capacity, wanted))
			return UNWCORE_E_NO_MEMORY;
		count = uwc_read_at(reader->fd, reader->window, wanted, file_off);
		if (count < (int64_t)size)
			return count < 0 ? UNWCORE_E_IO : UNWCORE_E_DAMAGED;
		reader->window_off = file_off;
		reader->window_size = count;
	}
	*cursor = uwc_cursor_over(reader->window + (file_off - reader->window_off), size,
				  reader->table->big_endian);
	return 0;
}

static const char *take_string(struct uwc_cursor *cursor, size_t *length)
{
	*length = strnlen((const char *)cursor->at, cursor->left);
	return (const char *)uwc_take(cursor, UWC_MIN(*length + 1, cursor->left));
}

static int read_load(struct reader *reader, struct uwc_cursor record, uint64_t time)
{
	struct uwc_jit_file *table = reader->table;
	struct uwc_jit_code next = reader->next, *body;
	size_t length;

	reader->next = (struct uwc_jit_code){ 0 };
	uwc_take(&record, 16); /* pid, tid, and a vma that some writers leave zero */

	uint64_t addr = uwc_take_u64(&record), size = uwc_take_u64(&record);
	uint64_t index = uwc_take_u64(&record);
	const char *name = take_string(&record, &length);

	if (record.failed)
		return UNWCORE_E_DAMAGED;
	if (reader->lines_addr != addr)
		next.line_count = 0;
	next.name = uwc_arena_string(&table->arena, name, length);
	body = next.name ? uwc_arena_copy(&table->arena, &next, sizeof(next)) : NULL;
	if (!body)
		return UNWCORE_E_NO_MEMORY;

	const void *earlier = uwc_map_find(&table->bodies, index, NULL, NULL);

	if (earlier)
		uwc_map_remove(&table->bodies, index, earlier);
	if (!uwc_map_add(&table->bodies, index, body))
		return UNWCORE_E_NO_MEMORY;
	return uwc_jit_file_add(table, addr, size, time, body);
}

static int read_move(struct reader *reader, struct uwc_cursor record, uint64_t time)
{
	uwc_take(&record, 24); /* pid, tid, vma, old address */

	uint64_t addr = uwc_take_u64(&record), size = uwc_take_u64(&record);
	const struct uwc_jit_code *body =
		uwc_map_find(&reader->table->bodies, uwc_take_u64(&record), NULL, NULL);

	if (record.failed)
		return UNWCORE_E_DAMAGED;
	return body ? uwc_jit_file_add(reader->table, addr, size, time, body) : 0;
}

static const char *take_file(struct reader *reader, struct uwc_cursor *record)
{
	const char *last = reader->last_file;
	size_t length;
	const char *file = take_string(record, &length);

	/* A lone 0xff also means the same file as before. */
	if (last && ((length == 1 && file[0] == '\xff') ||
		     (strncmp(last, file, length) == 0 && !last[length])))
		return last;
	reader->last_file = uwc_arena_string(&reader->table->arena, file, length);
	return reader->last_file;
}

static int read_lines(struct reader *reader, struct uwc_cursor record)
{
	uint64_t addr = uwc_take_u64(&record), count = uwc_take_u64(&record);
	struct uwc_jit_line *lines;
	uint32_t kept = 0;

	reader->next.line_count = 0;
	if (count == 0 || count > record.left / MIN_LINE_BYTES)
		return 0;
	lines = uwc_arena_alloc(&reader->table->arena, count * sizeof(*lines));
	if (!lines)
		return UNWCORE_E_NO_MEMORY;
	for (; kept < count && record.left >= MIN_LINE_BYTES; kept++) {
		lines[kept].offset = uwc_take_u64(&record) - addr - reader->line_bias;
		lines[kept].line = uwc_take_u32(&record);
		uwc_take(&record, 4); /* the column */
		lines[kept].file = take_file(reader, &record);
		if (!lines[kept].file)
			return UNWCORE_E_NO_MEMORY;
	}
	if (!uwc_sort_by_key(lines, kept, sizeof(*lines)))
		return UNWCORE_E_NO_MEMORY;
	reader->next.lines = lines;
	reader->next.line_count = kept;
	reader->lines_addr = addr;
	return 0;
}

/* The data is an .eh_frame and then its .eh_frame_hdr, which adds nothing. */
static int read_unwind(struct reader *reader, struct uwc_cursor record)
{
	uint64_t size = uwc_take_u64(&record), header_size = uwc_take_u64(&record);

	uwc_take(&record, 8); /* the mapped size */
	reader->next.eh_frame_size = 0;
	if (size > record.left || header_size >= size)
		return 0;
	reader->next.eh_frame =
		uwc_arena_copy(&reader->table->arena, record.at, size - header_size);
	if (!reader->next.eh_frame)
		return UNWCORE_E_NO_MEMORY;
	reader->next.eh_frame_size = size - header_size;
	return 0;
}

static int read_record(struct reader *reader, uint32_t kind, uint64_t file_off, size_t size,
		       uint64_t time)
{
	struct uwc_cursor record;
	int error;

	if (kind == RECORD_LOAD)
		size = UWC_MIN(size, LOAD_FIXED_BYTES + UWC_JIT_MAX_NAME);
	if (size > MAX_RECORD_BYTES)
		return 0;
	error = view(reader, file_off, size, &record);
	if (error)
		return error;
	switch (kind) {
	case RECORD_LOAD:
		return read_load(reader, record, time);
	case RECORD_MOVE:
		return read_move(reader, record, time);
	case RECORD_LINES:
		return read_lines(reader, record);
	case RECORD_UNWIND:
		return read_unwind(reader, record);
	default:
		return 0;
	}
}

static int read_header(struct reader *reader)
{
	struct uwc_jit_file *table = reader->table;
	struct uwc_cursor header;
	int error = view(reader, 0, HEADER_BYTES, &header);

	if (error)
		return error;
	table->big_endian = header.big_endian = uwc_le32(header.at) != MAGIC;
	if (uwc_take_u32(&header) != MAGIC)
		return UNWCORE_E_FORMAT;
	uwc_take(&header, 4); /* versions 1 and 2 are alike */

	uint32_t size = uwc_take_u32(&header);

	table->elf_machine = uwc_take_u32(&header);
	reader->line_bias = uwc_take_u32(&header) == V8_PADDING ? V8_LINE_BIAS : 0;
	uwc_take(&header, 12); /* pid, time */
	reader->has_times = !(uwc_take_u64(&header) & FLAG_ARCH_TIMESTAMP);
	table->resume_at = UWC_MAX(table->resume_at, size);
	return size < HEADER_BYTES ? UNWCORE_E_DAMAGED : 0;
}

/* A torn last record is no error: the program may still be writing it, or was killed. */
static int read_records(struct reader *reader)
{
	for (uint64_t at = reader->table->resume_at;
	     at + RECORD_HEADER_BYTES <= reader->table->size;) {
		struct uwc_cursor header;
		int error = view(reader, at, RECORD_HEADER_BYTES, &header);

		if (error)
			return error;

		uint32_t kind = uwc_take_u32(&header), size = uwc_take_u32(&header);
		uint64_t time = uwc_take_u64(&header);

		/* Writers that map the file leave zeros after their last record. */
		if (size < RECORD_HEADER_BYTES)
			return kind || size || time ? UNWCORE_E_DAMAGED : 0;
		if (size > reader->table->size - at)
			break;
		error = read_record(reader, kind, at + RECORD_HEADER_BYTES,
				    size - RECORD_HEADER_BYTES, reader->has_times ? time : 0);
		if (error)
			return error;
		at += size;
		if (!reader->next.line_count && !reader->next.eh_frame_size)
			reader->table->resume_at = at;
	}
	return 0;
}

int uwc_read_jitdump(struct uwc_jit_file *table, int fd)
{
	struct reader reader = { .table = table, .fd = fd };
	int error = read_header(&reader);

	if (!error)
		error = read_records(&reader);
	free(reader.window);
	return error;
}
