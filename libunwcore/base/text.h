/* SPDX-License-Identifier: MIT */
/* A growing buffer of output. */
#pragma once

#include "base/array.h"

/*
 * A zeroed text is empty. An append that cannot allocate is dropped and sets `out_of_memory`, so
 * that only the code which finally uses the text has to check.
 */
struct uwc_text {
	char *bytes;
	size_t size;
	size_t capacity;
	bool out_of_memory;
};

bool uwc_text_grow(struct uwc_text *text, size_t size);

/* Returns room for `size` more bytes, or NULL if out of memory. The caller advances text->size. */
static inline char *uwc_text_room(struct uwc_text *text, size_t size)
{
	if (text->capacity - text->size <= size && !uwc_text_grow(text, size))
		return NULL;
	return text->bytes + text->size;
}

static inline void uwc_text_add(struct uwc_text *text, const void *bytes, size_t size)
{
	char *room = uwc_text_room(text, size);

	if (room) {
		memcpy(room, bytes, size);
		text->size += size;
	}
}

static inline void uwc_text_string(struct uwc_text *text, const char *string)
{
	uwc_text_add(text, string, strlen(string));
}

static inline void uwc_text_char(struct uwc_text *text, char byte)
{
	uwc_text_add(text, &byte, 1);
}

/* Appends another text, and inherits its `out_of_memory`. */
static inline void uwc_text_append(struct uwc_text *text, const struct uwc_text *other)
{
	text->out_of_memory |= other->out_of_memory;
	if (other->size)
		uwc_text_add(text, other->bytes, other->size);
}

/* The contents as a C string, which lasts until the next change. It is "" if out of memory. */
const char *uwc_text_terminated(struct uwc_text *text);
/* These pad the number on the left to `width`. */
void uwc_text_decimal(struct uwc_text *text, uint64_t value, unsigned width, char padding);
void uwc_text_signed(struct uwc_text *text, int value, unsigned width);
void uwc_text_hex(struct uwc_text *text, uint64_t value, unsigned width);
__attribute__((format(printf, 2, 3))) void uwc_text_printf(struct uwc_text *text,
							   const char *format, ...);
void uwc_text_free(struct uwc_text *text);
