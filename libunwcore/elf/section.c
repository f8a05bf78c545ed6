/* SPDX-License-Identifier: MIT */
/* Reading a section in blocks, string by string, or whole. */
#include "elf/section.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/strings.h"
#include "elf/decompress.h"

#define MAX_DECOMPRESSED_BYTES (UINT64_C(4) << 30)
/* Deflate cannot exceed 1032 to 1, and real sections stay far below that with any method. */
#define MAX_COMPRESSION_RATIO 1032
#define BLOCK_BYTES 1024
#define BYTES_PER_CHECK (2 << 20) /* of the job */
#define MAX_STRING_BYTES (1 << 20)
/* One string by itself costs about as much to read as this much of a whole section. */
#define BYTES_PER_SINGLE_STRING 256
#define USUAL_STRING_BYTES 512

void uwc_section_charge_to(struct uwc_section *section, struct uwc_account *account)
{
	section->arena.account = section->blocks.account = section->strings.account = account;
}

bool uwc_section_at(struct uwc_section *section, struct uwc_account *account,
		    const struct uwc_elf *file, uint64_t file_off, uint64_t size)
{
	size = UWC_MIN(size, file->size - UWC_MIN(file_off, file->size));
	*section = (struct uwc_section){
		.size = size, .file = file, .file_off = file_off, .stored_size = size
	};
	uwc_section_charge_to(section, account);
	return size > 0;
}

/* Steps over an Elf_Chdr, or over the older "ZLIB" and a big-endian size. */
static bool read_compression(struct uwc_section *section, bool gnu_style)
{
	bool wide = !gnu_style && uwc_elf_word_size(section->file) == 8;
	size_t size = wide ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
	uint8_t header[sizeof(Elf64_Chdr)];

	if (section->stored_size <= size ||
	    uwc_elf_read(section->file, section->file_off, header, size) != size)
		return false;
	if (gnu_style) {
		section->compression = memcmp(header, "ZLIB", 4) == 0 ? ELFCOMPRESS_ZLIB : 0;
		section->size = __builtin_bswap64(uwc_le64(header + 4));
	} else {
		section->compression = uwc_le32(header);
		section->size = wide ? uwc_le64(header + 8) : uwc_le32(header + 4);
	}
	section->file_off += size;
	section->stored_size -= size;
	return section->compression && section->size && section->size <= MAX_DECOMPRESSED_BYTES &&
	       section->size / MAX_COMPRESSION_RATIO <= section->stored_size;
}

bool uwc_section_of(struct uwc_section *section, struct uwc_account *account,
		    const struct uwc_elf *file, Elf_Scn *scn)
{
	GElf_Shdr header;

	if (scn && gelf_getshdr(scn, &header) && header.sh_type != SHT_NOBITS &&
	    uwc_section_at(section, account, file, header.sh_offset, header.sh_size)) {
		bool standard = header.sh_flags & SHF_COMPRESSED;
		bool gnu_style = uwc_starts_with(uwc_elf_section_name(file, &header), ".zdebug");

		if ((!standard && !gnu_style) || read_compression(section, !standard))
			return true;
	}
	*section = (struct uwc_section){ 0 };
	return false;
}

void uwc_section_close(struct uwc_section *section)
{
	uwc_map_clear(&section->blocks, NULL);
	uwc_map_clear(&section->strings, NULL);
	uwc_arena_clear(&section->arena);
}

static bool read_stored(const struct uwc_section *section, uint64_t offset, void *buffer,
			size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		part = UWC_MIN(size - done, BYTES_PER_CHECK);
		if ((done && !uwc_may_go_on(section->arena.account)) ||
		    uwc_elf_read(section->file, section->file_off + offset + done,
				 (char *)buffer + done, part) != part)
			return false;
	}
	return true;
}

bool uwc_section_decompress(const struct uwc_section *section, const uint8_t *stored, uint8_t *data)
{
	int error = uwc_decompress(section->compression, stored, section->stored_size, data,
				   section->size);

	return uwc_allocated(section->arena.account, error != UNWCORE_E_NO_MEMORY) && !error;
}

bool uwc_section_read_into(const struct uwc_section *section, uint8_t *data)
{
	if (!section->compression)
		return read_stored(section, 0, data, section->size);

	uint8_t *stored = malloc(UWC_MIN(section->stored_size, SIZE_MAX));
	bool is_read = uwc_allocated(section->arena.account, stored) &&
		       read_stored(section, 0, stored, section->stored_size) &&
		       uwc_section_decompress(section, stored, data);

	free(stored);
	return is_read;
}

bool uwc_section_load(struct uwc_section *section)
{
	if (!section->data && section->size && !section->is_damaged) {
		uint8_t *data = uwc_arena_alloc(&section->arena, UWC_MIN(section->size, SIZE_MAX));

		section->is_damaged = !data || !uwc_section_read_into(section, data);
		section->data = section->is_damaged ? NULL : data;
	}
	return section->data != NULL;
}

static const uint8_t *block_at(struct uwc_section *section, uint64_t number)
{
	uint8_t *block = uwc_map_find(&section->blocks, number, NULL, NULL);
	size_t size = UWC_MIN(BLOCK_BYTES, section->size - number * BLOCK_BYTES);

	if (block || section->is_damaged)
		return block;
	block = uwc_arena_alloc(&section->arena, size);
	section->is_damaged = !block || !read_stored(section, number * BLOCK_BYTES, block, size) ||
			      !uwc_map_add(&section->blocks, number, block);
	return section->is_damaged ? NULL : block;
}

bool uwc_section_copy(struct uwc_section *section, uint64_t offset, void *buffer, size_t size)
{
	if (offset > section->size || size > section->size - offset ||
	    (section->compression && !uwc_section_load(section)))
		return false;
	if (section->data) {
		memcpy(buffer, section->data + offset, size);
		return true;
	}
	if (size > BLOCK_BYTES)
		return read_stored(section, offset, buffer, size);
	for (size_t done = 0, part; done < size; done += part, offset += part) {
		const uint8_t *block = block_at(section, offset / BLOCK_BYTES);

		if (!block)
			return false;
		part = UWC_MIN(size - done, BLOCK_BYTES - offset % BLOCK_BYTES);
		memcpy((uint8_t *)buffer + done, block + offset % BLOCK_BYTES, part);
	}
	return true;
}

/* The length of a string, or MAX_STRING_BYTES if it has no end. `chunk` gets its last part. */
static size_t measure_string(const struct uwc_section *section, uint64_t offset,
			     char chunk[USUAL_STRING_BYTES])
{
	for (size_t done = 0; done < MAX_STRING_BYTES; done += USUAL_STRING_BYTES) {
		size_t size =
			uwc_elf_read(section->file, section->file_off + offset + done, chunk,
				     UWC_MIN(USUAL_STRING_BYTES, section->size - offset - done));
		size_t length = strnlen(chunk, size);

		if (length < size)
			return done + length;
		if (size < USUAL_STRING_BYTES)
			break;
	}
	return MAX_STRING_BYTES;
}

static const char *read_single_string(struct uwc_section *section, uint64_t offset)
{
	char chunk[USUAL_STRING_BYTES];
	size_t length = measure_string(section, offset, chunk);
	size_t before_chunk = length - length % sizeof(chunk);
	char *text =
		length < MAX_STRING_BYTES ? uwc_arena_alloc(&section->arena, length + 1) : NULL;

	if (!text || (before_chunk && !read_stored(section, offset, text, before_chunk)))
		return NULL;
	memcpy(text + before_chunk, chunk, length - before_chunk + 1);
	return uwc_map_add(&section->strings, offset, text) ? text : NULL;
}

/* The strings that a profile needs are few and scattered, so blocks would be mostly waste. */
const char *uwc_section_string(struct uwc_section *section, uint64_t offset)
{
	const char *text = uwc_map_find(&section->strings, offset, NULL, NULL);

	if (text || offset >= section->size)
		return text;
	if (!section->data && !section->compression &&
	    section->strings.count < section->size / BYTES_PER_SINGLE_STRING)
		return read_single_string(section, offset);
	if (!uwc_section_load(section))
		return NULL;
	text = (const char *)section->data + offset;
	return memchr(text, '\0', UWC_MIN(section->size - offset, MAX_STRING_BYTES)) ? text : NULL;
}
