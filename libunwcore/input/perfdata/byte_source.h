/* SPDX-License-Identifier: MIT */
/* Sequential access to the bytes of a file or a pipe, one record's worth at a time. */
#pragma once

#include <stdbool.h>

#include "input/perfdata/chunk.h"

/* The unread bytes of a chunk. Zeroed, it is empty. */
struct uwc_window {
	struct uwc_chunk *chunk;
	uint8_t *at;
	size_t left;
};

/* Makes room after the unread bytes for a record of any size. Returns the room, or 0. */
size_t uwc_window_make_room(struct uwc_window *window, struct uwc_pool *pool);
void uwc_window_clear(struct uwc_window *window);

struct uwc_byte_source {
	int fd;
	bool seekable;
	bool may_map;
	uint64_t offset; /* of `window.at` */
	uint64_t end;	 /* of the bytes to read; UINT64_MAX for a pipe */
	struct uwc_pool *pool;
	struct uwc_window window;
};

/* Besides 0 and an enum unwcore_error, a call that was told not to wait for a pipe may return: */
#define UWC_WOULD_WAIT (-1000)

/*
 * Gets `size` bytes, at most UWC_MAX_RECORD_SIZE, into the window, or all that remain.
 * After UNWCORE_E_IO, errno has the cause.
 */
int uwc_byte_source_fill(struct uwc_byte_source *input, size_t size, bool may_wait);
/* Returns UNWCORE_E_DAMAGED if there are fewer bytes. `copy` may be NULL. */
int uwc_byte_source_take(struct uwc_byte_source *input, void *copy, uint64_t size);

static inline void uwc_byte_source_advance(struct uwc_byte_source *input, size_t size)
{
	input->window.at += size;
	input->window.left -= size;
	input->offset += size;
}
