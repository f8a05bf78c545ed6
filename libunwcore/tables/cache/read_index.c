/* SPDX-License-Identifier: MIT */
/* Checking the header of a name index, and reading its pages as they are needed. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/io.h"
#include "tables/cache/index_file.h"

#define MAX_FILE_BYTES UINT32_MAX

static size_t page_bytes(const struct uwc_index_file *file)
{
	return (size_t)1 << file->header.page_bits;
}

static uint64_t page_count(const struct uwc_index_file *file)
{
	return (file->paged_bytes + page_bytes(file) - 1) >> file->header.page_bits;
}

static int read_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
	int64_t count = uwc_read_at(fd, bytes, size, offset);

	if (count < 0)
		return UNWCORE_E_IO;
	return (size_t)count == size ? 0 : UNWCORE_E_DAMAGED;
}

/* The envelope is the same in every version, so damage is never taken for a newer format. */
static int take_envelope(struct uwc_cursor *cursor, uint64_t file_size, struct uwc_index_file *file)
{
	file->header_checksum = uwc_cache_checksum(cursor->at, cursor->left);
	uwc_take(cursor, strlen(UWC_INDEX_MAGIC));
	file->header.version = uwc_take_u32(cursor);
	file->header.inputs.revision = uwc_take_u32(cursor);
	if (uwc_take_u64(cursor) != file_size || uwc_take_u64(cursor) != file->header_checksum)
		return UNWCORE_E_DAMAGED;
	file->first_page_at = uwc_take_u32(cursor);
	return file->header.version == UWC_INDEX_VERSION ? 0 : UNWCORE_E_UNSUPPORTED;
}

static bool take_identity(struct uwc_cursor *cursor, struct uwc_index_header *header)
{
	header->key.is_index = true;
	header->key.source_hash = uwc_take_u64(cursor);
	header->entry_point = uwc_take_u64(cursor);

	uint16_t machine = uwc_take_u16(cursor);

	header->arch = uwc_arch_by_elf(machine, uwc_take_u8(cursor));
	header->mode_mask = uwc_take_u8(cursor);
	header->key.id_is_hash = uwc_take_u8(cursor);

	uint8_t id_size = uwc_take_u8(cursor);

	uwc_take(cursor, 2);

	const uint8_t *id = uwc_take(cursor, sizeof(header->key.id));

	if (!id || id_size == 0 || id_size > sizeof(header->key.id))
		return false;
	memcpy(header->key.id, id, id_size);
	header->key.id_size = id_size;
	return true;
}

static void take_inputs(struct uwc_cursor *cursor, struct uwc_index_inputs *inputs)
{
	for (size_t i = 0; i < UWC_INPUT_COUNT; i++)
		inputs->amounts[i] = uwc_take_u64(cursor);
	inputs->symbols_hash = uwc_take_u64(cursor);
	inputs->features = uwc_take_u32(cursor);
	inputs->is_dwarf_partial = uwc_take_u32(cursor) & 1;
}

static int take_segments(struct uwc_cursor *cursor, size_t count, struct uwc_index_file *file)
{
	struct uwc_index_header *header = &file->header;
	const uint8_t *bytes = uwc_take(cursor, count * UWC_CACHE_SEGMENT_BYTES);

	if (!bytes || count > UWC_CACHE_MAX_SEGMENTS)
		return UNWCORE_E_DAMAGED;
	header->segments = uwc_arena_alloc(&file->arena, count * sizeof(header->segments[0]));
	if (!header->segments)
		return UNWCORE_E_NO_MEMORY;
	for (size_t i = 0; i < count; i++)
		header->segments[i] = uwc_cache_segment_at(bytes + i * UWC_CACHE_SEGMENT_BYTES);
	header->segment_count = count;
	return 0;
}

/* Tables after those that are known here are only counted. */
static bool take_tables(struct uwc_cursor *cursor, size_t count, struct uwc_index_file *file)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t size = uwc_take_u64(cursor);

		if (size > MAX_FILE_BYTES)
			return false;
		if (i < UWC_INDEX_TABLE_COUNT)
			file->tables[i] =
				(struct uwc_range){ file->paged_bytes, file->paged_bytes + size };
		file->paged_bytes += size;
	}
	return count >= UWC_INDEX_TABLE_COUNT && !cursor->failed;
}

static int take_header(struct uwc_cursor *cursor, uint64_t file_size, struct uwc_index_file *file)
{
	struct uwc_index_header *header = &file->header;
	int error = take_envelope(cursor, file_size, file);

	if (error)
		return error;
	header->page_bits = uwc_take_u8(cursor);

	size_t table_count = uwc_take_u8(cursor), segment_count = uwc_take_u16(cursor);

	uwc_take(cursor, 8); /* the hash of the tables, which only sets the checksum apart */
	if (file_size > MAX_FILE_BYTES || header->page_bits < UWC_INDEX_MIN_PAGE_BITS ||
	    header->page_bits > UWC_INDEX_MAX_PAGE_BITS || !take_identity(cursor, header))
		return UNWCORE_E_DAMAGED;
	header->function_count = uwc_take_u64(cursor);
	take_inputs(cursor, &header->inputs);
	error = take_segments(cursor, segment_count, file);
	if (error)
		return error;
	if (!take_tables(cursor, table_count, file) ||
	    file->first_page_at + file->paged_bytes + page_count(file) * UWC_INDEX_CHECKSUM_BYTES !=
		    file_size)
		return UNWCORE_E_DAMAGED;
	return 0;
}

static int read_header(struct uwc_index_file *file)
{
	uint8_t envelope[UWC_INDEX_ENVELOPE_BYTES];
	struct stat status;
	int error = fstat(file->fd, &status) == 0
			    ? read_exactly(file->fd, envelope, sizeof(envelope), 0)
			    : UNWCORE_E_IO;

	if (error)
		return error;

	size_t size = uwc_le32(envelope + UWC_INDEX_HEADER_LENGTH_AT);

	if (memcmp(envelope, UWC_INDEX_MAGIC, strlen(UWC_INDEX_MAGIC)) != 0 ||
	    size < sizeof(envelope) || size > UWC_INDEX_MAX_HEADER_BYTES)
		return UNWCORE_E_DAMAGED;

	uint8_t *bytes = malloc(size);
	struct uwc_cursor cursor = uwc_cursor_over(bytes, size, false);

	error = bytes ? read_exactly(file->fd, bytes, size, 0) : UNWCORE_E_NO_MEMORY;
	if (!error)
		error = take_header(&cursor, status.st_size, file);
	free(bytes);
	return error;
}

int uwc_index_open(int fd, struct uwc_account *account, struct uwc_index_file *file)
{
	*file = (struct uwc_index_file){ .fd = fd,
					 .arena.account = account,
					 .joined.account = account };

	int error = read_header(file);

	if (error)
		return error;

	size_t size = page_count(file) * sizeof(file->pages[0]);

	file->pages = uwc_arena_alloc(&file->arena, size);
	if (!file->pages)
		return UNWCORE_E_NO_MEMORY;
	memset(file->pages, 0, size);
	return 0;
}

void uwc_index_close(struct uwc_index_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
	uwc_arena_clear(&file->arena);
	uwc_arena_clear(&file->joined);
}

/* The seed ties a page to its place, and to the one file that has this header. */
uint64_t uwc_index_page_checksum(uint64_t header_checksum, uint64_t number, const uint8_t *bytes,
				 size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, header_checksum + number);
}

/* Reads a page into file->unused_page. */
static int read_page(struct uwc_index_file *file, uint64_t number)
{
	size_t stride = page_bytes(file) + UWC_INDEX_CHECKSUM_BYTES;
	size_t size = UWC_MIN(page_bytes(file), file->paged_bytes - number * page_bytes(file));

	if (!file->unused_page)
		file->unused_page = uwc_arena_alloc(&file->arena, stride);

	uint8_t *page = file->unused_page;
	int error = page ? read_exactly(file->fd, page, size + UWC_INDEX_CHECKSUM_BYTES,
					file->first_page_at + number * stride)
			 : UNWCORE_E_NO_MEMORY;

	if (!error && uwc_le64(page + size) !=
			      uwc_index_page_checksum(file->header_checksum, number, page, size))
		error = UNWCORE_E_DAMAGED;
	return error;
}

int uwc_index_verify(struct uwc_index_file *file)
{
	int error = 0;

	for (uint64_t number = 0; number < page_count(file) && !error; number++)
		error = read_page(file, number);
	return error;
}

static const uint8_t *page_at(struct uwc_index_file *file, uint64_t at)
{
	uint64_t number = at >> file->header.page_bits;

	if (!file->pages[number]) {
		int error = read_page(file, number);

		if (error) {
			file->error = error;
			return NULL;
		}
		file->pages[number] = file->unused_page;
		file->unused_page = NULL;
	}
	return file->pages[number];
}

const uint8_t *uwc_index_load(struct uwc_index_file *file, uint64_t at, size_t size)
{
	size_t in_page = at & (page_bytes(file) - 1);

	if (size <= page_bytes(file) - in_page) {
		const uint8_t *page = page_at(file, at);

		return page ? page + in_page : NULL;
	}

	uint8_t *joined = uwc_arena_alloc(&file->joined, size);

	if (!joined)
		file->error = UNWCORE_E_NO_MEMORY;
	for (size_t done = 0, part; joined && done < size; done += part, in_page = 0) {
		const uint8_t *page = page_at(file, at + done);

		if (!page)
			return NULL;
		part = UWC_MIN(size - done, page_bytes(file) - in_page);
		memcpy(joined + done, page + in_page, part);
	}
	return joined;
}
