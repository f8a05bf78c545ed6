/* SPDX-License-Identifier: MIT */
/*
 * Takes the input as the header and the tables of a name index, gives it right lengths and
 * checksums, and looks addresses up in it.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "names/index/tables.h"

#define LENGTH_AT 16
#define PAGE_BITS_AT 36
#define TABLE_COUNT_AT 37
#define SEGMENT_COUNT_AT 38
#define MAX_GROUPS 8
#define BYTES_PER_GROUP 96

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put_word(uint8_t *at, uint64_t value)
{
	value = htole64(value);
	memcpy(at, &value, sizeof(value));
}

/* The last table gets the bytes that the others leave. */
static void fit_last_table(struct uwc_le_writer *header, uint64_t left)
{
	size_t count = header->bytes[TABLE_COUNT_AT];
	size_t at = UWC_INDEX_FIXED_HEADER_BYTES +
		    (size_t)uwc_le16(header->bytes + SEGMENT_COUNT_AT) * UWC_CACHE_SEGMENT_BYTES;

	if (count == 0 || at + count * sizeof(uint64_t) > header->size)
		return;
	for (; count > 1; count--, at += sizeof(uint64_t))
		left -= uwc_le64(header->bytes + at);
	put_word(header->bytes + at, left);
}

static void seal(const uint8_t *data, size_t size, size_t header_size, struct uwc_le_writer *image)
{
	size_t page = (size_t)1 << data[PAGE_BITS_AT] % (UWC_INDEX_MAX_PAGE_BITS + 2);

	uwc_put_bytes(image, data, header_size);
	if (image->error)
		abort();
	fit_last_table(image, size - header_size);
	put_word(image->bytes + LENGTH_AT,
		 size + (size - header_size + page - 1) / page * UWC_INDEX_CHECKSUM_BYTES);

	uint64_t checksum = uwc_seal_envelope(image), number = 0;

	for (size_t at = header_size; at < size; at += page) {
		size_t part = UWC_MIN(page, size - at);

		uwc_put_bytes(image, data + at, part);
		uwc_put(image, uwc_index_page_checksum(checksum, number++, data + at, part),
			UWC_INDEX_CHECKSUM_BYTES);
	}
}

/* Keeps the compiler from dropping the reads. */
static volatile size_t last_length;

static void read_string(const char *text)
{
	last_length = text ? strlen(text) : 0;
}

static void look_up(struct uwc_index_reader *reader, uint64_t vaddr, uint32_t flags)
{
	struct uwc_description found;

	if (uwc_index_look_up(reader, vaddr, flags, &found) != 0)
		return;
	if (found.symbol && (!*found.symbol || !found.demangled))
		abort();
	read_string(found.symbol);
	read_string(found.demangled);
	for (size_t i = 0; i < found.source.count; i++) {
		read_string(found.source.frames[i].name);
		read_string(found.source.frames[i].linkage_name);
		read_string(found.source.frames[i].file);
	}
}

static void look_up_groups(struct uwc_index_reader *reader)
{
	for (uint64_t group = 0; group < MAX_GROUPS; group++) {
		struct uwc_cursor start = uwc_index_read(&reader->file, UWC_INDEX_GROUPS,
							 group * UWC_INDEX_GROUP_BYTES, 8);
		uint64_t vaddr = uwc_take_u64(&start) - BYTES_PER_GROUP / 2;

		look_up(reader, vaddr, 0);
		for (uint64_t i = 0; i < BYTES_PER_GROUP && !start.failed; i += 3)
			look_up(reader, vaddr + i, UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t header_size =
		size > SEGMENT_COUNT_AT ? uwc_le32(data + UWC_INDEX_HEADER_LENGTH_AT) : 0;
	struct uwc_le_writer image = { 0 };
	struct uwc_index_reader reader = { 0 };
	struct uwc_account account = { 0 };

	if (header_size < SEGMENT_COUNT_AT + 2 || header_size > size)
		return 0;
	seal(data, size, header_size, &image);

	int fd = memfd_create("index", MFD_CLOEXEC);

	if (fd < 0 || !uwc_write_all(fd, image.bytes, image.size))
		abort();
	free(image.bytes);
	if (uwc_index_open(fd, &account, &reader.file) == 0) {
		if (uwc_index_verify(&reader.file) != 0)
			abort();
		look_up_groups(&reader);
	}
	uwc_index_reader_close(&reader);
	if (account.bytes != 0)
		abort();
	return 0;
}
