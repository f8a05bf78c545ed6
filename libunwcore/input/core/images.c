/* SPDX-License-Identifier: MIT */
/* Works out from ELF headers where a file's code lies, and which build it is. */
#include "input/core/images.h"

#include "base/interrupt.h"
#include "elf/build_id.h"

/* The kernel saves one page of each file, which is at least so large. */
#define HEAD_BYTES 4096
#define MAX_HEAD_SEGMENTS 8

struct image_head {
	const struct uwc_arch *arch;
	uint64_t page_size;
	size_t size;
	uint8_t bytes[HEAD_BYTES];
	/* Those that begin in the first page, so that a mapping of each shows the headers. */
	GElf_Phdr segments[MAX_HEAD_SEGMENTS];
	size_t segment_count;
};

static void seek_build_id(const struct image_head *head, const GElf_Phdr *segment,
			  struct uwc_recorded_id *id)
{
	struct uwc_cursor notes = uwc_cursor_over(head->bytes, head->size, false);

	uwc_take(&notes, segment->p_offset);
	notes.left = UWC_MIN(notes.left, segment->p_filesz);
	id->size = uwc_build_id_in_notes(notes, segment->p_align, id->bytes, sizeof(id->bytes));
}

static void add_load(const struct image_head *head, const GElf_Ehdr *header,
		     const GElf_Phdr *segment, struct uwc_core_image *image)
{
	uint64_t mask = head->page_size - 1, vaddr = segment->p_vaddr;

	if (!image->end)
		image->start = vaddr - segment->p_offset;
	image->end = UWC_MAX(image->end, (vaddr + segment->p_memsz + mask) & ~mask);
	if (header->e_phoff - segment->p_offset < segment->p_filesz)
		image->program_headers = vaddr + header->e_phoff - segment->p_offset;
	if (segment->p_flags & PF_X)
		image->code_end = vaddr + segment->p_filesz;
	if (segment->p_flags & PF_X && segment->p_filesz && image->code_count < UWC_MAX_IMAGE_CODE)
		image->code[image->code_count++] =
			(struct uwc_image_code){ vaddr & ~mask,
						 (vaddr + segment->p_filesz + mask) & ~mask,
						 segment->p_offset & ~mask };
}

static bool parse_header(const struct image_head *head, GElf_Ehdr *header)
{
	return uwc_parse_elf_header(head->bytes, head->size, header) &&
	       (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
	       header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       uwc_arch_by_elf(header->e_machine, uwc_word_size_of(header)) == head->arch;
}

static struct uwc_core_image start_image(const GElf_Ehdr *header)
{
	return (struct uwc_core_image){ .entry = header->e_entry,
					.program_header_count = header->e_phnum,
					.is_fixed = header->e_type == ET_EXEC };
}

static void add_segment(const struct image_head *head, const GElf_Ehdr *header,
			const GElf_Phdr *segment, struct uwc_core_image *image)
{
	if (segment->p_type == PT_LOAD)
		add_load(head, header, segment, image);
	else if (segment->p_type == PT_DYNAMIC)
		image->dynamic = segment->p_vaddr;
	else if (segment->p_type == PT_NOTE && !image->build_id.size)
		seek_build_id(head, segment, &image->build_id);
}

static bool parse_image(struct image_head *head, struct uwc_core_image *image)
{
	struct uwc_cursor table = uwc_cursor_over(head->bytes, head->size, false);
	GElf_Ehdr header;

	if (!parse_header(head, &header))
		return false;
	*image = start_image(&header);
	head->segment_count = 0;
	uwc_take(&table, header.e_phoff);
	for (unsigned i = 0; i < header.e_phnum && !table.failed; i++) {
		GElf_Phdr segment = uwc_take_program_header(&table, head->arch->word_size);

		add_segment(head, &header, &segment, image);
		if (segment.p_type == PT_LOAD && segment.p_offset < head->page_size &&
		    head->segment_count < MAX_HEAD_SEGMENTS)
			head->segments[head->segment_count++] = segment;
	}
	return !table.failed && image->code_count && head->segment_count;
}

void uwc_image_move(struct uwc_core_image *image, uint64_t distance)
{
	image->start += distance;
	image->end += distance;
	image->bias += distance;
	image->entry += distance;
	image->code_end += distance;
	image->program_headers += distance;
	image->dynamic += image->dynamic ? distance : 0;
	for (size_t i = 0; i < image->code_count; i++) {
		image->code[i].start += distance;
		image->code[i].end += distance;
	}
}

static uint64_t bias_if_at(const GElf_Phdr *load, const struct uwc_core_segment *segment)
{
	return segment->start + load->p_offset - load->p_vaddr;
}

/*
 * Chooses which of the file's segments this mapping of its first page is. False if it belongs to
 * the `previous` image, which may be NULL.
 */
static bool place(const struct uwc_core_dump *dump, const struct image_head *head,
		  const struct uwc_core_segment *segment, const struct uwc_core_image *previous,
		  struct uwc_core_image *image)
{
	uint64_t chosen = bias_if_at(&head->segments[0], segment);

	for (size_t i = head->segment_count; i--;) {
		uint64_t bias = bias_if_at(&head->segments[i], segment);

		if (previous && previous->start == image->start + bias &&
		    previous->end == image->end + bias && previous->entry == image->entry + bias)
			return false;
		if (!!(head->segments[i].p_flags & PF_X) == segment->is_executable &&
		    uwc_core_may_be_code(dump, image->code[0].start + bias))
			chosen = bias;
	}
	uwc_image_move(image, chosen);
	return !previous || previous->start < image->start;
}

int uwc_core_find_images(const struct uwc_core_dump *dump, uint64_t page_size,
			 uwc_core_images *images)
{
	struct image_head head = { .arch = dump->arch, .page_size = page_size };
	struct uwc_core_image image;

	for (size_t i = 0; i < dump->segments.count; i++) {
		const struct uwc_core_segment *segment = &dump->segments.items[i];

		if (uwc_must_stop())
			return uwc_fail_memory(dump->problem);
		head.size = uwc_core_read(dump, segment->start, head.bytes, sizeof(head.bytes));
		if (!parse_image(&head, &image) ||
		    !place(dump, &head, segment,
			   images->count ? &images->items[images->count - 1] : NULL, &image))
			continue;
		if (images->count == UWC_MAX_CORE_IMAGES)
			return uwc_fail(dump->problem, UNWCORE_E_LIMIT,
					"more mapped ELF files than the limit of %d",
					UWC_MAX_CORE_IMAGES);
		if (!UWC_ARRAY_ADD(NULL, *images, image))
			return uwc_fail_memory(dump->problem);
	}
	return 0;
}

const struct uwc_core_image *uwc_core_image_at(const uwc_core_images *images, uint64_t start)
{
	size_t below = UWC_ARRAY_UP_TO(*images, start);

	return below && images->items[below - 1].start == start ? &images->items[below - 1] : NULL;
}

bool uwc_image_of_file(const struct uwc_core_dump *dump, uint64_t page_size,
		       const struct uwc_elf *file, struct uwc_core_image *image)
{
	struct image_head head = { .arch = dump->arch, .page_size = page_size };
	GElf_Ehdr header;
	GElf_Phdr segment;

	head.size = uwc_elf_read(file, 0, head.bytes, sizeof(head.bytes));
	if (!parse_header(&head, &header))
		return false;
	*image = start_image(&header);
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		add_segment(&head, &header, &segment, image);
	image->build_id.size = UWC_MIN(file->build_id_size, sizeof(image->build_id.bytes));
	memcpy(image->build_id.bytes, file->build_id, image->build_id.size);
	return image->code_count;
}
