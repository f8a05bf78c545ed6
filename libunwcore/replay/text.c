/* SPDX-License-Identifier: MIT */
/* Growing a text, and appending numbers to it. */
#include "replay/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SPARE_BYTES 64

bool uwc_text_grow(struct uwc_text *text, size_t size)
{
	if (!uwc_array_grow(NULL, &text->bytes, &text->capacity, text->size + size + SPARE_BYTES,
			    1))
		text->out_of_memory = true;
	return !text->out_of_memory;
}

const char *uwc_text_terminated(struct uwc_text *text)
{
	char *end = uwc_text_room(text, 1);

	if (!end)
		return "";
	*end = '\0';
	return text->bytes;
}

static void add_padded(struct uwc_text *text, const char *digits, size_t count, size_t width,
		       char padding)
{
	size_t gap = width > count ? width - count : 0;
	char *room = uwc_text_room(text, gap + count);

	if (!room)
		return;
	memset(room, padding, gap);
	memcpy(room + gap, digits, count);
	text->size += gap + count;
}

/* Writes backwards from `end`, and returns the first digit. */
static char *decimal_digits(char *end, uint64_t value)
{
	do
		*--end = (char)('0' + value % 10);
	while (value /= 10);
	return end;
}

void uwc_text_decimal(struct uwc_text *text, uint64_t value, unsigned width, char padding)
{
	char digits[20], *end = digits + sizeof(digits), *first = decimal_digits(end, value);

	add_padded(text, first, (size_t)(end - first), width, padding);
}

void uwc_text_signed(struct uwc_text *text, int64_t value, unsigned width)
{
	char digits[21], *end = digits + sizeof(digits);
	char *first = decimal_digits(end, value < 0 ? -(uint64_t)value : (uint64_t)value);

	if (value < 0)
		*--first = '-';
	add_padded(text, first, (size_t)(end - first), width, ' ');
}

void uwc_text_hex(struct uwc_text *text, uint64_t value, unsigned width)
{
	size_t count = (size_t)(67 - __builtin_clzll(value | 1)) / 4;
	size_t size = width > count ? width : count;
	char *room = uwc_text_room(text, size);

	if (!room)
		return;

	char *next = room + size;

	for (; count; count--, value >>= 4)
		*--next = "0123456789abcdef"[value & 15];
	while (next > room)
		*--next = ' ';
	text->size += size;
}

void uwc_text_printf(struct uwc_text *text, const char *format, ...)
{
	for (size_t room = 256; uwc_text_room(text, room);) {
		va_list arguments;

		va_start(arguments, format);
		int size = vsnprintf(text->bytes + text->size, room, format, arguments);
		va_end(arguments);
		if (size < 0)
			return;
		if ((size_t)size < room) {
			text->size += (size_t)size;
			return;
		}
		room = (size_t)size + 1;
	}
}

void uwc_text_free(struct uwc_text *text)
{
	free(text->bytes);
	*text = (struct uwc_text){ 0 };
}
