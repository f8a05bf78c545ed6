/* SPDX-License-Identifier: MIT */
/* Putting a header before the tables of a name index, and cutting them into pages. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/array.h"
#include "tables/cache/index_file.h"

static void put_identity(struct uwc_le_writer *image, const struct uwc_index_header *header)
{
	uwc_put(image, header->key.source_hash, 8);
	uwc_put(image, header->entry_point, 8);
	uwc_put(image, header->arch ? header->arch->elf_machine : EM_NONE, 2);
	uwc_put(image, header->arch ? header->arch->word_size : 0, 1);
	uwc_put(image, header->mode_mask, 1);
	uwc_put(image, header->key.id_is_hash, 1);
	uwc_put(image, header->key.id_size, 1);
	uwc_put(image, 0, 2);
	uwc_put_bytes(image, header->key.id, sizeof(header->key.id));
}

void uwc_index_put_inputs(struct uwc_le_writer *buffer, const struct uwc_index_inputs *inputs)
{
	for (size_t i = 0; i < UWC_INPUT_COUNT; i++)
		uwc_put(buffer, inputs->amounts[i], 8);
	uwc_put(buffer, inputs->symbols_hash, 8);
	uwc_put(buffer, inputs->features, 4);
	uwc_put(buffer, inputs->is_dwarf_partial, 4);
}

static void put_header(struct uwc_le_writer *image, const struct uwc_index_header *header,
		       const struct uwc_le_writer *tables, size_t header_size, size_t file_size)
{
	uint64_t tables_hash = 0;

	for (size_t i = 0; i < UWC_INDEX_TABLE_COUNT; i++)
		tables_hash = XXH3_64bits_withSeed(tables[i].bytes, tables[i].size, tables_hash);
	uwc_put_bytes(image, UWC_INDEX_MAGIC, strlen(UWC_INDEX_MAGIC));
	uwc_put(image, UWC_INDEX_VERSION, 4);
	uwc_put(image, header->inputs.revision, 4);
	uwc_put(image, file_size, 8);
	uwc_put(image, 0, 8); /* for the checksum */
	uwc_put(image, header_size, 4);
	uwc_put(image, header->page_bits, 1);
	uwc_put(image, UWC_INDEX_TABLE_COUNT, 1);
	uwc_put(image, header->segment_count, 2);
	uwc_put(image, tables_hash, 8);
	put_identity(image, header);
	uwc_put(image, header->function_count, 8);
	uwc_index_put_inputs(image, &header->inputs);
	for (size_t i = 0; i < header->segment_count; i++)
		uwc_put_segment(image, &header->segments[i]);
	for (size_t i = 0; i < UWC_INDEX_TABLE_COUNT; i++)
		uwc_put(image, tables[i].size, 8);
}

/* The image must have room for them. */
static void put_pages(struct uwc_le_writer *image, const struct uwc_le_writer *tables,
		      size_t page_bytes, uint64_t left)
{
	uint64_t header_checksum = uwc_seal_envelope(image);
	size_t taken = 0; /* of the table */

	for (uint64_t number = 0; left > 0; number++) {
		size_t start = image->size, size = UWC_MIN(page_bytes, left);

		while (image->size < start + size) {
			size_t part = UWC_MIN(tables->size - taken, start + size - image->size);

			if (part == 0) {
				tables++;
				taken = 0;
				continue;
			}
			uwc_put_bytes(image, tables->bytes + taken, part);
			taken += part;
		}
		uwc_put(image,
			uwc_index_page_checksum(header_checksum, number, image->bytes + start,
						size),
			UWC_INDEX_CHECKSUM_BYTES);
		left -= size;
	}
}

int uwc_index_assemble(const struct uwc_index_header *header,
		       const struct uwc_le_writer tables[UWC_INDEX_TABLE_COUNT],
		       struct uwc_le_writer *image)
{
	size_t page_bytes = (size_t)1 << header->page_bits;
	size_t header_size = UWC_INDEX_FIXED_HEADER_BYTES +
			     header->segment_count * UWC_CACHE_SEGMENT_BYTES +
			     UWC_INDEX_TABLE_COUNT * sizeof(uint64_t);
	uint64_t paged_bytes = 0;

	for (size_t i = 0; i < UWC_INDEX_TABLE_COUNT; i++) {
		if (tables[i].error)
			return tables[i].error;
		paged_bytes += tables[i].size;
	}

	uint64_t size = header_size + paged_bytes +
			(paged_bytes + page_bytes - 1) / page_bytes * UWC_INDEX_CHECKSUM_BYTES;

	if (size > UINT32_MAX)
		return UNWCORE_E_LIMIT;
	*image = (struct uwc_le_writer){ .bytes = malloc(size), .capacity = size };
	if (!image->bytes)
		return UNWCORE_E_NO_MEMORY;
	put_header(image, header, tables, header_size, size);
	put_pages(image, tables, page_bytes, paged_bytes);
	return 0;
}
