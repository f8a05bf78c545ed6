/* SPDX-License-Identifier: MIT */
/*
 * The file of a name index, which unwcore-cache(5) defines: a header, and tables that are read and
 * checked a page at a time. What the tables mean is for names/index to say.
 */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/bytes.h"
#include "base/le_writer.h"
#include "tables/cache/entry.h"

#define UWC_INDEX_MAGIC "UNWNAMES"
#define UWC_INDEX_VERSION 1

enum uwc_index_sizes {
	UWC_INDEX_HEADER_LENGTH_AT = 32,
	UWC_INDEX_ENVELOPE_BYTES = 36,
	UWC_INDEX_FIXED_HEADER_BYTES = 200,
	UWC_INDEX_MAX_HEADER_BYTES = 1 << 16,
	UWC_INDEX_CHECKSUM_BYTES = 8,
	UWC_INDEX_MIN_PAGE_BITS = 6,
	UWC_INDEX_MAX_PAGE_BITS = 20
};

/* In their order in the file. */
enum uwc_index_table {
	UWC_INDEX_GROUPS,
	UWC_INDEX_ROWS,
	UWC_INDEX_FUNCTIONS,
	UWC_INDEX_FRAMES,
	UWC_INDEX_PATHS,
	UWC_INDEX_NAME_BLOCKS,
	UWC_INDEX_NAMES,
	UWC_INDEX_TABLE_COUNT
};

/* What names are made from. Files of one build differ in how much of each they have kept. */
enum uwc_index_input {
	UWC_INPUT_CODE,
	UWC_INPUT_UNWIND_TABLES,
	UWC_INPUT_MINIDEBUG,
	UWC_INPUT_SYMBOLS,
	UWC_INPUT_DWARF,
	UWC_INPUT_COUNT
};

struct uwc_index_inputs {
	uint64_t amounts[UWC_INPUT_COUNT]; /* 0 for what is absent */
	uint64_t symbols_hash;
	bool is_dwarf_partial; /* a part of it is missing or damaged */
	/* Of the code that reads them. */
	uint32_t revision;
	uint32_t features;
};

struct uwc_index_header {
	uint32_t version;
	struct uwc_cache_key key;
	struct uwc_index_inputs inputs;
	const struct uwc_arch *arch; /* or NULL */
	uint8_t mode_mask;
	uint8_t page_bits;
	uint64_t entry_point;
	uint64_t function_count;
	/* The binary's; or without UWC_INPUT_CODE, those of code that its debug file suggests. */
	struct uwc_segment *segments;
	size_t segment_count;
};

struct uwc_index_file {
	struct uwc_index_header header;
	struct uwc_range tables[UWC_INDEX_TABLE_COUNT]; /* among the bytes of all pages */
	int error; /* why a page could not be had, which a reader may clear */

	int fd;
	uint64_t first_page_at;
	uint64_t paged_bytes;
	uint64_t header_checksum;
	const uint8_t **pages;	 /* NULL until read */
	uint8_t *unused_page;	 /* left by a read that failed */
	struct uwc_arena arena;	 /* holds the pages and the segments */
	struct uwc_arena joined; /* copies of what lies across pages; a reader may clear it */
};

/*
 * Takes over the descriptor, and reads and checks the header. Returns 0 or an enum unwcore_error.
 * Close the file in any case.
 */
int uwc_index_open(int fd, struct uwc_account *account, struct uwc_index_file *file);
void uwc_index_close(struct uwc_index_file *file);
/* Reads all pages and keeps none. Returns 0 or an enum unwcore_error. */
int uwc_index_verify(struct uwc_index_file *file);

/* For uwc_index_bytes(): bytes among those of all pages. NULL if they cannot be had. */
const uint8_t *uwc_index_load(struct uwc_index_file *file, uint64_t at, size_t size);

static inline uint64_t uwc_index_table_size(const struct uwc_index_file *file,
					    enum uwc_index_table table)
{
	return file->tables[table].end - file->tables[table].start;
}

/* Bytes that must be within their table, and at least one. NULL if they cannot be had. */
static inline const uint8_t *uwc_index_bytes(struct uwc_index_file *file,
					     enum uwc_index_table table, uint64_t offset,
					     uint64_t size)
{
	unsigned bits = file->header.page_bits;
	uint64_t at = file->tables[table].start + offset, in_page = at & ((1U << bits) - 1);
	const uint8_t *page = file->pages[at >> bits];

	return page && in_page + size <= 1U << bits ? page + in_page
						    : uwc_index_load(file, at, size);
}

/* Any bytes of a table, or fewer at its end. The cursor is empty if none can be had. */
static inline struct uwc_cursor uwc_index_read(struct uwc_index_file *file,
					       enum uwc_index_table table, uint64_t offset,
					       uint64_t size)
{
	uint64_t table_size = uwc_index_table_size(file, table);

	size = offset < table_size ? UWC_MIN(size, table_size - offset) : 0;

	const uint8_t *bytes = size ? uwc_index_bytes(file, table, offset, size) : NULL;

	return uwc_cursor_over(bytes, bytes ? size : 0, false);
}

uint64_t uwc_index_page_checksum(uint64_t header_checksum, uint64_t number, const uint8_t *bytes,
				 size_t size);
void uwc_index_put_inputs(struct uwc_le_writer *buffer, const struct uwc_index_inputs *inputs);
/* Makes `image` the bytes of a whole file. Returns 0 or an enum unwcore_error. */
int uwc_index_assemble(const struct uwc_index_header *header,
		       const struct uwc_le_writer tables[UWC_INDEX_TABLE_COUNT],
		       struct uwc_le_writer *image);
