/* SPDX-License-Identifier: MIT */
/* Splits tracing data, as perf and simpleperf write it, into its files. */
#include "input/perfdata/tracepoints/tracing_data.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/strings.h"

bool uwc_take_line(struct uwc_tracing_file *rest, char *line, size_t size)
{
	if (rest->size == 0)
		return false;

	const char *end = memchr(rest->text, '\n', rest->size);
	size_t length = end ? (size_t)(end - rest->text) : rest->size;

	*(char *)mempcpy(line, rest->text, UWC_MIN(length, size - 1)) = '\0';
	rest->text += length + !!end;
	rest->size -= length + !!end;
	return true;
}

static struct uwc_tracing_file take_file(struct uwc_cursor *cursor, uint64_t size)
{
	const char *text = (const char *)uwc_take(cursor, size);

	return (struct uwc_tracing_file){ text, text ? size : 0 };
}

static void skip_name(struct uwc_cursor *cursor)
{
	uwc_take(cursor, strnlen((const char *)cursor->at, cursor->left) + 1);
}

/* The first line of a format has its name, and the second its id. */
static bool find_id(struct uwc_format_file *format)
{
	struct uwc_tracing_file rest = format->file;
	char line[32];

	uwc_take_line(&rest, line, sizeof(line));
	if (!uwc_take_line(&rest, line, sizeof(line)) || !uwc_starts_with(line, "ID: "))
		return false;
	format->id = strtoull(line + strlen("ID: "), NULL, 10);
	return true;
}

/* False if out of memory. */
static bool take_formats(struct uwc_tracing_data *data, struct uwc_cursor *cursor)
{
	for (uint32_t left = uwc_take_u32(cursor); left > 0 && !cursor->failed; left--) {
		struct uwc_format_file format = { .file = take_file(cursor, uwc_take_u64(cursor)) };

		if (find_id(&format) && !UWC_ARRAY_ADD(NULL, data->formats, format))
			return false;
	}
	return true;
}

bool uwc_tracing_data_read(struct uwc_tracing_data *data, const uint8_t *bytes, size_t size)
{
	struct uwc_cursor cursor = uwc_cursor_over(bytes, size, false);
	const uint8_t *magic = uwc_take(&cursor, strlen(UWC_TRACING_MAGIC));

	if (!magic || memcmp(magic, UWC_TRACING_MAGIC, strlen(UWC_TRACING_MAGIC)) != 0)
		return true;
	skip_name(&cursor); /* the version */
	cursor.big_endian = data->big_endian = uwc_take_u8(&cursor);
	data->long_size = uwc_take_u8(&cursor) == 4 ? 4 : 8;
	uwc_take_u32(&cursor); /* the size of a page */
	/* header_page and header_event describe ftrace's buffer, which is not used. */
	for (int i = 0; i < 2; i++) {
		skip_name(&cursor);
		uwc_take(&cursor, uwc_take_u64(&cursor));
	}
	/* ftrace's own events come first, and then those of each subsystem. */
	if (!take_formats(data, &cursor))
		return false;
	for (uint32_t left = uwc_take_u32(&cursor); left > 0 && !cursor.failed; left--) {
		skip_name(&cursor);
		if (!take_formats(data, &cursor))
			return false;
	}
	uwc_take(&cursor, uwc_take_u32(&cursor)); /* kallsyms, which perf leaves empty */
	data->strings = take_file(&cursor, uwc_take_u32(&cursor));
	return UWC_ARRAY_SORT(NULL, data->formats);
}

const struct uwc_format_file *uwc_tracing_data_find(const struct uwc_tracing_data *data,
						    uint64_t id)
{
	size_t count = UWC_ARRAY_UP_TO(data->formats, id);

	return count && data->formats.items[count - 1].id == id ? &data->formats.items[count - 1]
								: NULL;
}
