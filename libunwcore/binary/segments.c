/* SPDX-License-Identifier: MIT */
/* A binary's segments: between file offsets and ELF addresses. */
#include "base/array.h"
#include "binary/binary.h"

/* Segments are searched linearly. Linkers write fewer than ten. */
#define MAX_SEGMENTS 256

typedef UWC_ARRAY(struct uwc_segment) segment_array;

static bool add_segment(segment_array *segments, struct uwc_segment segment)
{
	return !segment.file_size || segments->count == MAX_SEGMENTS ||
	       UWC_ARRAY_ADD(NULL, *segments, segment);
}

static bool read_program_headers(const struct uwc_binary *binary, segment_array *segments)
{
	size_t count = 0;

	elf_getphdrnum(binary->file->elf, &count);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;

		if (gelf_getphdr(binary->file->elf, (int)i, &header) && header.p_type == PT_LOAD &&
		    !add_segment(segments,
				 (struct uwc_segment){ header.p_vaddr, header.p_offset,
						       header.p_filesz, !!(header.p_flags & PF_X),
						       !!(header.p_flags & PF_W) }))
			return false;
	}
	return true;
}

/* The files of `perf inject --jit` may have no program headers. */
static bool read_section_headers(const struct uwc_binary *binary, segment_array *segments)
{
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(binary->file->elf, scn));) {
		GElf_Shdr header;

		if (gelf_getshdr(scn, &header) && header.sh_flags & SHF_ALLOC &&
		    header.sh_type != SHT_NOBITS &&
		    !add_segment(segments, (struct uwc_segment){
						   header.sh_addr, header.sh_offset, header.sh_size,
						   !!(header.sh_flags & SHF_EXECINSTR),
						   !!(header.sh_flags & SHF_WRITE) }))
			return false;
	}
	return true;
}

bool uwc_binary_read_layout(struct uwc_binary *binary)
{
	GElf_Ehdr header;
	GElf_Phdr dynamic;
	segment_array segments = { 0 };

	if (gelf_getehdr(binary->file->elf, &header) && header.e_ident[EI_DATA] == ELFDATA2LSB) {
		binary->arch = uwc_arch_by_elf(header.e_machine,
					       header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4);
		/* perf inject --jit gives each function's file an entry point, which is no root. */
		if (header.e_type == ET_EXEC || uwc_elf_segment(binary->file, PT_DYNAMIC, &dynamic))
			binary->entry = header.e_entry;
	}

	bool is_read = read_program_headers(binary, &segments) &&
		       (segments.count || read_section_headers(binary, &segments));

	binary->segments = segments.items;
	binary->segment_count = segments.count;
	return is_read;
}

const struct uwc_segment *uwc_binary_segment(const struct uwc_binary *binary, uint64_t vaddr)
{
	for (size_t i = 0; i < binary->segment_count; i++)
		if (vaddr - binary->segments[i].vaddr < binary->segments[i].file_size)
			return &binary->segments[i];
	return NULL;
}

/* Going by the byte and not by the mapping's first page is what gets lld's shared pages right. */
bool uwc_binary_vaddr(const struct uwc_binary *binary, uint64_t file_off, uint64_t *vaddr)
{
	const struct uwc_segment *best = NULL;

	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct uwc_segment *segment = &binary->segments[i];

		if (file_off - segment->file_off < segment->file_size &&
		    (!best || segment->executable > best->executable))
			best = segment;
	}
	if (best)
		*vaddr = file_off - best->file_off + best->vaddr;
	return best != NULL;
}

size_t uwc_binary_read(struct uwc_binary *binary, uint64_t vaddr, void *buffer, size_t size)
{
	const struct uwc_segment *segment = uwc_binary_segment(binary, vaddr);

	if (!segment || !binary->file)
		return 0;

	uint64_t offset = vaddr - segment->vaddr;

	return uwc_elf_read(binary->file, segment->file_off + offset, buffer,
			    UWC_MIN(size, segment->file_size - offset));
}
