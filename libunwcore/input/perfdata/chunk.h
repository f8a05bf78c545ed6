/* SPDX-License-Identifier: MIT */
/* The memory that records lie in: mapped windows of a file, or buffers that are used again. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Large enough that carrying a record over is rare, small enough for hundreds of streams. */
#define UWC_BUFFER_SIZE ((size_t)512 << 10)

struct uwc_chunk {
	atomic_size_t references;
	uint8_t *bytes;
	size_t size;
	struct uwc_pool *pool; /* NULL if mapped */
	struct uwc_chunk *next_spare;
	/* For the reader's thread, so that it takes one reference for many records. */
	size_t queued;
	uint64_t last_batch;
};

/* Zeroed, it is empty. Only one thread takes from it. */
struct uwc_pool {
	struct uwc_chunk *_Atomic spare;
};

/* Each returns a chunk with one reference, or NULL. */
struct uwc_chunk *uwc_chunk_buffer(struct uwc_pool *pool);
struct uwc_chunk *uwc_chunk_map(int fd, uint64_t offset, size_t size);

static inline void uwc_chunk_ref(struct uwc_chunk *chunk)
{
	atomic_fetch_add_explicit(&chunk->references, 1, memory_order_relaxed);
}

/* Any thread. */
void uwc_chunk_unref(struct uwc_chunk *chunk);
/* Once every chunk is released. */
void uwc_pool_clear(struct uwc_pool *pool);
