/* SPDX-License-Identifier: MIT */
/* The central directory and the local headers, as in section 4.3 of PKWARE's APPNOTE.TXT. */
#include "elf/zip.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/io.h"

#define END_BYTES 22
#define END64_BYTES 56
#define LOCATOR_BYTES 20
#define CENTRAL_BYTES 46
#define LOCAL_BYTES 30
#define MAX_TAIL_BYTES (END64_BYTES + LOCATOR_BYTES + END_BYTES + UINT16_MAX)
#define EXTRA_ZIP64 1
#define FLAG_ENCRYPTED 1

struct directory {
	uint64_t offset;
	uint64_t size;
	uint64_t
		prefix; /* bytes before the archive, such as a script, that its offsets leave out */
};

struct listed_entry {
	uint64_t header_offset;
	uint64_t size;
	const uint8_t *name; /* NULL if there is no entry */
	uint16_t name_size;
	bool is_stored;
};

static bool read_exactly(int fd, void *buffer, size_t size, uint64_t offset)
{
	return uwc_read_at(fd, buffer, size, offset) == (int64_t)size;
}

static bool is_record(const uint8_t *at, const char *signature)
{
	return memcmp(at, signature, 4) == 0;
}

/* The end record is last but for a comment, and follows the zip64 records if there are any. */
static int read_end(const uint8_t *tail, size_t size, uint64_t tail_offset,
		    struct directory *directory)
{
	for (size_t left = END_BYTES; left <= size; left++) {
		size_t at = size - left;
		const uint8_t *end = tail + at;

		if (!is_record(end, "PK\5\6") || uwc_le16(end + 20) > left - END_BYTES)
			continue;

		uint64_t stated_offset = uwc_le32(end + 16);

		directory->size = uwc_le32(end + 12);
		if (at >= END64_BYTES + LOCATOR_BYTES && is_record(end - LOCATOR_BYTES, "PK\6\7")) {
			at -= END64_BYTES + LOCATOR_BYTES;
			if (!is_record(tail + at, "PK\6\6"))
				return UNWCORE_E_DAMAGED;
			directory->size = uwc_le64(tail + at + 40);
			stated_offset = uwc_le64(tail + at + 48);
		}
		directory->offset = tail_offset + at - directory->size;
		directory->prefix = directory->offset - stated_offset;
		if (directory->size > tail_offset + at || stated_offset > directory->offset)
			return UNWCORE_E_DAMAGED;
		return directory->size > UWC_MAX_ZIP_DIRECTORY_BYTES ? UNWCORE_E_LIMIT : 0;
	}
	return UNWCORE_E_FORMAT;
}

static int find_directory(int fd, uint64_t file_size, struct directory *directory)
{
	size_t size = UWC_MIN(file_size, MAX_TAIL_BYTES);
	uint8_t *tail = malloc(size + 1);
	int error = tail ? UNWCORE_E_IO : UNWCORE_E_NO_MEMORY;

	if (tail && read_exactly(fd, tail, size, file_size - size))
		error = read_end(tail, size, file_size - size, directory);
	free(tail);
	return error;
}

/* The zip64 field has 64 bits for each of these values whose 32 bits are all set, in this order. */
static void widen(struct uwc_cursor extra, uint32_t plain_size, struct listed_entry *entry)
{
	while (extra.left && !extra.failed) {
		uint16_t tag = uwc_take_u16(&extra), size = uwc_take_u16(&extra);
		const uint8_t *data = uwc_take(&extra, size);

		if (!data || tag != EXTRA_ZIP64)
			continue;

		struct uwc_cursor field = uwc_cursor_over(data, size, false);

		if (plain_size == UINT32_MAX)
			uwc_take_u64(&field);
		if (entry->size == UINT32_MAX)
			entry->size = uwc_take_u64(&field);
		if (entry->header_offset == UINT32_MAX)
			entry->header_offset = uwc_take_u64(&field);
	}
}

static bool take_entry(struct uwc_cursor *list, struct listed_entry *entry)
{
	const uint8_t *header = uwc_take(list, CENTRAL_BYTES);

	if (!header || !is_record(header, "PK\1\2"))
		return false;
	*entry = (struct listed_entry){
		.header_offset = uwc_le32(header + 42),
		.size = uwc_le32(header + 20),
		.name = uwc_take(list, uwc_le16(header + 28)),
		.name_size = uwc_le16(header + 28),
		.is_stored = !(uwc_le16(header + 8) & FLAG_ENCRYPTED) && !uwc_le16(header + 10),
	};

	const uint8_t *extra = uwc_take(list, uwc_le16(header + 30));

	uwc_take(list, uwc_le16(header + 32)); /* a comment */
	if (list->failed)
		return false;
	widen(uwc_cursor_over(extra, uwc_le16(header + 30), false), uwc_le32(header + 24), entry);
	return true;
}

/* The first entry of this name, or with no name the last that starts before `offset`. */
static int choose_entry(struct uwc_cursor list, const char *name, uint64_t offset,
			struct listed_entry *chosen)
{
	size_t name_size = name ? strlen(name) : 0;
	struct listed_entry entry;

	while (list.left && !(name && chosen->name)) {
		if (!take_entry(&list, &entry))
			return UNWCORE_E_DAMAGED;
		if (name ? entry.name_size == name_size && !memcmp(entry.name, name, name_size)
			 : entry.header_offset < offset &&
				    entry.header_offset >= chosen->header_offset)
			*chosen = entry;
	}
	return chosen->name && chosen->name_size < PATH_MAX ? 0 : UNWCORE_E_NOT_FOUND;
}

/* The padding that aligns the data is in the local header alone. */
static int locate_data(int fd, const struct directory *directory, const struct listed_entry *listed,
		       struct uwc_zip_entry *entry)
{
	uint64_t at = directory->prefix + listed->header_offset;
	uint8_t header[LOCAL_BYTES];

	if (!read_exactly(fd, header, sizeof(header), at) || !is_record(header, "PK\3\4"))
		return UNWCORE_E_DAMAGED;
	entry->offset = at + LOCAL_BYTES + uwc_le16(header + 26) + uwc_le16(header + 28);
	entry->size = listed->size;
	entry->is_stored = listed->is_stored;
	memcpy(entry->name, listed->name, listed->name_size);
	entry->name[listed->name_size] = '\0';
	if (entry->offset > directory->offset || entry->size > directory->offset - entry->offset)
		return UNWCORE_E_DAMAGED;
	return 0;
}

int uwc_zip_find(int fd, const char *name, uint64_t offset, struct uwc_zip_entry *entry)
{
	struct listed_entry listed = { 0 };
	struct directory directory;
	struct uwc_file_stamp stamp;
	int error = uwc_file_stamp_of(fd, &stamp) ? find_directory(fd, stamp.size, &directory)
						  : UNWCORE_E_IO;

	if (error)
		return error;

	uint8_t *list = malloc(directory.size + 1);

	error = list ? UNWCORE_E_IO : UNWCORE_E_NO_MEMORY;
	if (list && read_exactly(fd, list, directory.size, directory.offset))
		error = choose_entry(uwc_cursor_over(list, directory.size, false), name,
				     offset - directory.prefix, &listed);
	if (!error)
		error = locate_data(fd, &directory, &listed, entry);
	free(list);
	if (!error && !name && offset - entry->offset >= entry->size)
		return UNWCORE_E_NOT_FOUND;
	return error;
}

int uwc_zip_open_elf(int fd, const struct uwc_zip_entry *entry, const char *path,
		     struct uwc_elf **file)
{
	struct uwc_file_stamp before, after;
	uint8_t magic[SELFMAG];

	if (entry->size < SELFMAG || !read_exactly(fd, magic, SELFMAG, entry->offset) ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return UNWCORE_E_FORMAT;
	if (entry->size > UWC_MAX_ZIP_ENTRY_BYTES)
		return UNWCORE_E_LIMIT;

	void *bytes = malloc(entry->size);

	if (!bytes)
		return UNWCORE_E_NO_MEMORY;
	if (!uwc_file_stamp_of(fd, &before) ||
	    !read_exactly(fd, bytes, entry->size, entry->offset) ||
	    !uwc_file_stamp_of(fd, &after) || !uwc_same_stamp(&before, &after)) {
		free(bytes);
		return UNWCORE_E_IO;
	}

	int error = uwc_elf_from_heap(bytes, entry->size, path, file);

	if (!error)
		(*file)->stamp = before;
	return error;
}
