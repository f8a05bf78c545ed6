/* SPDX-License-Identifier: MIT */
/* Reads perf-PID.map: lines of a start and a size in hexadecimal, and a name. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/io.h"
#include "tables/jit/file.h"

#define CHUNK_BYTES 65536
#define MIN_ADDRESS_DIGITS 8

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

/* A name may go on in further lines, but those are text and do not start with an address. */
static bool is_corrupt(struct line line)
{
	const char *digit = line.at + (line.end - line.at > 2 && line.at[1] == 'x' ? 2 : 0);
	const char *start = digit;

	while (digit < line.end && hex_digit(*digit) >= 0)
		digit++;
	return digit - start >= MIN_ADDRESS_DIGITS || memchr(line.at, 0, line.end - line.at);
}

static struct line trimmed(struct line line)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";

	/* A map that was emptied while its writer had it open starts with zeros. */
	while (line.at < line.end && !*line.at)
		line.at++;
	if (line.end - line.at >= 3 && memcmp(line.at, byte_order_mark, 3) == 0)
		line.at += 3;
	while (line.end > line.at && (is_blank(line.end[-1]) || !line.end[-1]))
		line.end--;
	skip_blanks(&line);
	return line;
}

/* Lines of any other form are passed over. */
static int add_line(struct uwc_jit_file *file, struct line text, bool is_whole)
{
	struct line line = text;
	struct uwc_jit_code *body;
	uint64_t start, size;

	if (!take_hex(&line, &start) || !take_hex(&line, &size)) {
		if (is_whole && is_corrupt(text) && !file->first_corrupt_line)
			file->first_corrupt_line = file->line_count + 1;
		return 0;
	}
	body = uwc_arena_alloc(&file->arena, sizeof(*body));
	if (!body)
		return UNWCORE_E_NO_MEMORY;
	*body = (struct uwc_jit_code){
		.name = uwc_arena_string(&file->arena, line.at,
					 UWC_MIN(line.end - line.at, UWC_JIT_MAX_NAME)),
	};
	if (!body->name)
		return UNWCORE_E_NO_MEMORY;
	return uwc_jit_loads_add(file->arena.account, &file->loads, start, size, 0, body);
}

static const char *find_line_end(const char *at, const char *end)
{
	while (at < end && *at != '\n' && *at != '\r')
		at++;
	return at;
}

static int add_chunk(struct uwc_jit_file *file, const char *chunk, size_t size)
{
	const char *end = chunk + size;

	for (struct line line = { .at = chunk }; line.at < end; line.at = line.end + 1) {
		line.end = find_line_end(line.at, end);

		bool whole = line.end < end, last = size < CHUNK_BYTES;
		struct line text = trimmed(line);

		if (!whole && !last && line.at > chunk)
			break;

		int error = file->is_in_long_line ? 0 : add_line(file, text, whole);

		/* A last line without its end may be half written, and is then read again. */
		if (error || (!whole && last))
			return error;
		file->is_in_long_line = !whole && (file->is_in_long_line || text.at < text.end);
		file->resume_at += line.end - line.at + whole;
		if (!whole)
			break;
		file->line_count += *line.end == '\n';
	}
	return 0;
}

static void note_no_code(struct uwc_jit_file *file, int fd)
{
	uint8_t start[2] = { 0 };

	uwc_read_at(fd, start, sizeof(start), 0);
	if (start[0] + start[1] == 0xff + 0xfe || !start[0] != !start[1])
		uwc_jit_file_note(file, UWC_JIT_CORRUPT, "it is UTF-16; save it as UTF-8");
	else if (file->resume_at)
		uwc_jit_file_note(file, UWC_JIT_CORRUPT,
				  "it is not a perf map: no line is START SIZE NAME");
	else
		uwc_jit_file_note(file, UWC_JIT_TORN, "it ends within its first line");
}

int uwc_read_perf_map(struct uwc_jit_file *file, int fd)
{
	char *chunk = malloc(CHUNK_BYTES);
	int error = chunk ? 0 : UNWCORE_E_NO_MEMORY;

	for (int64_t size = CHUNK_BYTES; !error && size == CHUNK_BYTES;) {
		size = uwc_read_at(fd, chunk, CHUNK_BYTES, file->resume_at);
		error = size < 0 ? UNWCORE_E_IO : add_chunk(file, chunk, size);
	}
	free(chunk);
	if (!error && !file->loads.all.count)
		note_no_code(file, fd);
	else if (!error && file->first_corrupt_line)
		uwc_jit_file_note(file, UWC_JIT_CORRUPT,
				  "line %" PRIu64
				  " is not START SIZE NAME, and only the intact lines are used",
				  file->first_corrupt_line);
	return error;
}
