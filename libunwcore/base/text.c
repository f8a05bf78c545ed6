/* SPDX-License-Identifier: MIT */
/* Growing a text, and appending numbers to it. */
#include "base/text.h"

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

void uwc_text_decimal(struct uwc_text *text, uint64_t value, unsigned width, char padding)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);

	size_t count = (size_t)(end - first), gap = width > count ? width - count : 0;
	char *room = uwc_text_room(text, gap + count);

	if (!room)
		return;
	memset(room, padding, gap);
	memcpy(room + gap, first, count);
	text->size += gap + count;
}

void uwc_text_signed(struct uwc_text *text, int value, unsigned width)
{
	if (value < 0)
		uwc_text_printf(text, "%*d", (int)width, value);
	else
		uwc_text_decimal(text, (uint64_t)value, width, ' ');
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
