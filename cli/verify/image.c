/* SPDX-License-Identifier: MIT */
/* A module's file as it looked in memory, which is how libunwind wants to read it. */
#include "cli/verify/image.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_SIZE 65536
#define FILE_SIZE_MAX (UINT64_C(1) << 36)

/* The form of .eh_frame_hdr that linkers write, and the only one that libunwind can search. */
struct eh_frame_header {
	uint8_t version, frame_encoding, count_encoding, table_encoding;
	int32_t eh_frame;
	uint32_t count;
};

enum {
	ENCODING_UDATA4 = 0x03,
	ENCODING_DATAREL_SDATA4 = 0x3b,
};

static bool read_exactly(const struct loaded_image *image, uint64_t file_off, void *buffer,
			 size_t size)
{
	return unwcore_module_read(image->module, file_off, buffer, size) == (int64_t)size;
}

static void read_table_header(struct loaded_image *image, const Elf64_Phdr *segment)
{
	struct eh_frame_header header;

	if (segment->p_filesz < sizeof(header) ||
	    !read_exactly(image, segment->p_offset, &header, sizeof(header)) ||
	    header.version != 1 || header.count_encoding != ENCODING_UDATA4 ||
	    header.table_encoding != ENCODING_DATAREL_SDATA4 ||
	    header.count > (segment->p_filesz - sizeof(header)) / 8)
		return;
	image->header_vaddr = segment->p_vaddr;
	image->table_vaddr = segment->p_vaddr + sizeof(header);
	image->table_entries = header.count;
}

static void add_segment(struct loaded_image *image, const Elf64_Phdr *segment)
{
	if (image->segment_count == IMAGE_SEGMENTS_MAX || segment->p_offset > FILE_SIZE_MAX ||
	    segment->p_filesz > FILE_SIZE_MAX)
		return;

	size_t chunks = (segment->p_offset + segment->p_filesz) / CHUNK_SIZE + 1;

	image->segments[image->segment_count++] = *segment;
	if (chunks > image->chunk_count)
		image->chunk_count = chunks;
}

static void read_headers(struct loaded_image *image)
{
	Elf64_Ehdr elf;
	Elf64_Phdr segment;

	if (!read_exactly(image, 0, &elf, sizeof(elf)) ||
	    memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_ident[EI_CLASS] != ELFCLASS64 ||
	    elf.e_phentsize != sizeof(segment))
		return;
	for (size_t i = 0; i < elf.e_phnum; i++) {
		if (!read_exactly(image, elf.e_phoff + i * sizeof(segment), &segment,
				  sizeof(segment)))
			return;
		if (segment.p_type == PT_LOAD)
			add_segment(image, &segment);
		else if (segment.p_type == PT_GNU_EH_FRAME)
			read_table_header(image, &segment);
	}
}

struct loaded_image *image_get(struct loaded_image **images, unwcore_module *module)
{
	struct loaded_image *image;

	for (image = *images; image; image = image->next)
		if (image->module == module)
			return image;
	image = calloc(1, sizeof(*image));
	if (!image)
		return NULL;
	image->module = module;
	read_headers(image);
	image->chunks = calloc(image->chunk_count + 1, sizeof(*image->chunks));
	if (!image->chunks) {
		free(image);
		return NULL;
	}
	image->next = *images;
	*images = image;
	return image;
}

void image_free_all(struct loaded_image *images)
{
	while (images) {
		struct loaded_image *image = images;

		images = image->next;
		for (size_t i = 0; i < image->chunk_count; i++)
			free(image->chunks[i]);
		free(image->chunks);
		free(image);
	}
}

bool image_bias(const struct loaded_image *image, const struct unwcore_mapping *mapping,
		uint64_t addr, uint64_t *bias)
{
	uint64_t file_off = addr - mapping->start + mapping->file_offset;

	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (file_off - segment->p_offset < segment->p_filesz) {
			*bias = addr - (file_off - segment->p_offset + segment->p_vaddr);
			return true;
		}
	}
	return false;
}

static bool file_word(struct loaded_image *image, uint64_t file_off, uint64_t *word)
{
	uint8_t **chunk = &image->chunks[file_off / CHUNK_SIZE];

	if (!*chunk) {
		/* Chunks overlap, so that no word straddles two. */
		*chunk = calloc(1, CHUNK_SIZE + sizeof(*word));
		if (!*chunk)
			return false;
		unwcore_module_read(image->module, file_off - file_off % CHUNK_SIZE, *chunk,
				    CHUNK_SIZE + sizeof(*word));
	}
	memcpy(word, *chunk + file_off % CHUNK_SIZE, sizeof(*word));
	return true;
}

bool image_word(struct loaded_image *image, uint64_t vaddr, uint64_t *word)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		uint64_t inside = vaddr - segment->p_vaddr;

		if (inside < segment->p_filesz)
			return file_word(image, segment->p_offset + inside, word);
		if (inside < segment->p_memsz) {
			*word = 0;
			return true;
		}
	}
	return false;
}
