/* SPDX-License-Identifier: MIT */
/* Reads perf-PID.map: lines of a start and a size in hexadecimal, and a name. */
#include <stdlib.h>

#include "base/array.h"
#include "base/io.h"
#include "tables/jit/loads.h"

#define CHUNK_BYTES 65536

struct line {
	const char *at;
	const char *end;
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool skip_blanks(struct line *line)
{
	const char *start = line->at;

	while (line->at < line->end && is_blank(*line->at))
		line->at++;
	return line->at > start;
}

/* A number and the blanks after it. */
static bool take_hex(struct line *line, uint64_t *value)
{
	const char *start;

	if (line->end - line->at > 2 && line->at[0] == '0' && (line->at[1] | 0x20) == 'x')
		line->at += 2;
	*value = 0;
	for (start = line->at; line->at < line->end && hex_digit(*line->at) >= 0; line->at++) {
		if (*value >> 60)
			return false;
		*value = *value << 4 | hex_digit(*line->at);
	}
	return line->at > start && skip_blanks(line);
}

/* Lines of any other form, such as the later lines of a name, are passed over. */
static int add_line(struct uwc_jit_file *table, struct line line)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct uwc_jit_code *body;
	uint64_t start, size;

	if (line.end - line.at >= 3 && memcmp(line.at, byte_order_mark, 3) == 0)
		line.at += 3;
	while (line.end > line.at && is_blank(line.end[-1]))
		line.end--;
	skip_blanks(&line);
	if (!take_hex(&line, &start) || !take_hex(&line, &size))
		return 0;
	body = uwc_arena_alloc(&table->arena, sizeof(*body));
	if (!body)
		return UNWCORE_E_NO_MEMORY;
	*body = (struct uwc_jit_code){
		.name = uwc_arena_string(&table->arena, line.at,
					 UWC_MIN(line.end - line.at, UWC_JIT_MAX_NAME)),
	};
	return body->name ? uwc_jit_file_add(table, start, size, 0, body) : UNWCORE_E_NO_MEMORY;
}

static const char *find_line_end(const char *at, const char *end)
{
	while (at < end && *at != '\n' && *at != '\r')
		at++;
	return at;
}

/* `continued` says that the chunk starts inside a line that was longer than the one before. */
static int add_chunk(struct uwc_jit_file *table, const char *chunk, size_t size, bool *continued)
{
	const char *end = chunk + size;
	int error = 0;

	for (struct line line = { .at = chunk }; !error && line.at < end; line.at = line.end + 1) {
		line.end = find_line_end(line.at, end);

		bool whole = line.end < end, last = size < CHUNK_BYTES;

		if (!whole && !last && line.at > chunk)
			break;
		if (!*continued)
			error = add_line(table, line);
		/* A last line without its end may be half written, and is then read again. */
		if (!whole && last)
			break;
		*continued = !whole;
		table->resume_at += line.end - line.at + whole;
		if (!whole)
			break;
	}
	return error;
}

int uwc_read_perf_map(struct uwc_jit_file *table, int fd)
{
	char *chunk = malloc(CHUNK_BYTES);
	int error = chunk ? 0 : UNWCORE_E_NO_MEMORY;
	bool continued = false;

	for (int64_t size = CHUNK_BYTES; !error && size == CHUNK_BYTES;) {
		size = uwc_read_at(fd, chunk, CHUNK_BYTES, table->resume_at);
		error = size < 0 ? UNWCORE_E_IO : add_chunk(table, chunk, size, &continued);
	}
	free(chunk);
	return !error && table->loads.count == 0 ? UNWCORE_E_FORMAT : error;
}
