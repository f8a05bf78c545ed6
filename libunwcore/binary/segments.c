/* SPDX-License-Identifier: MIT */
/* A binary's segments: between file offsets and ELF addresses. */
#include <stdlib.h>

#include "base/array.h"
#include "binary/binary.h"
#include "elf/section.h"

/* Segments are searched linearly. Linkers write fewer than ten. */
#define MAX_SEGMENTS 256

static size_t read_program_headers(Elf *elf, struct uwc_segment *segments)
{
	size_t count = 0;
	GElf_Phdr header;

	for (int i = 0; count < MAX_SEGMENTS && gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD && header.p_filesz)
			segments[count++] =
				(struct uwc_segment){ header.p_vaddr, header.p_offset,
						      header.p_filesz, !!(header.p_flags & PF_X),
						      !!(header.p_flags & PF_W) };
	return count;
}

/* The files of `perf inject --jit` may have no program headers. */
static size_t read_section_headers(Elf *elf, struct uwc_segment *segments)
{
	size_t count = 0;
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; count < MAX_SEGMENTS && (scn = elf_nextscn(elf, scn));)
		if (gelf_getshdr(scn, &header) && header.sh_flags & SHF_ALLOC &&
		    header.sh_type != SHT_NOBITS && header.sh_size)
			segments[count++] = (struct uwc_segment){
				header.sh_addr, header.sh_offset, header.sh_size,
				!!(header.sh_flags & SHF_EXECINSTR), !!(header.sh_flags & SHF_WRITE)
			};
	return count;
}

bool uwc_binary_read_layout(struct uwc_binary *binary)
{
	const struct uwc_elf *file = binary->file;
	unsigned word_size = uwc_elf_word_size(file);
	struct uwc_segment found[MAX_SEGMENTS];
	size_t count = read_program_headers(file->elf, found);
	GElf_Phdr dynamic;

	if (!count)
		count = read_section_headers(file->elf, found);
	binary->arch = uwc_arch_by_elf(file->header.e_machine, word_size);
	/* perf inject --jit gives each function's file an entry point, which is no root. */
	if (word_size &&
	    (file->header.e_type == ET_EXEC || uwc_elf_segment(file, PT_DYNAMIC, &dynamic)))
		binary->entry = file->header.e_entry;
	binary->segments = calloc(UWC_MAX(count, 1), sizeof(found[0]));
	binary->segment_count = count;
	return binary->segments && memcpy(binary->segments, found, count * sizeof(found[0]));
}

const struct uwc_segment *uwc_binary_segment(const struct uwc_binary *binary, uint64_t vaddr)
{
	for (size_t i = 0; i < binary->segment_count; i++)
		if (vaddr - binary->segments[i].vaddr < binary->segments[i].file_size)
			return &binary->segments[i];
	return NULL;
}

bool uwc_binary_code_range(const struct uwc_binary *binary, uint64_t vaddr, struct uwc_range *range)
{
	const struct uwc_segment *segment = uwc_binary_segment(binary, vaddr);
	bool has_sections = false;
	GElf_Shdr header;

	*range = (struct uwc_range){ vaddr, vaddr + 1 };
	if (!segment)
		return false;
	*range = (struct uwc_range){ segment->vaddr, segment->vaddr + segment->file_size };
	if (!segment->executable)
		return false;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(binary->file->elf, scn));) {
		if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;

		struct uwc_range section = { header.sh_addr, header.sh_addr + header.sh_size };

		has_sections = true;
		if (uwc_range_has(section, vaddr)) {
			range->start = UWC_MAX(section.start, segment->vaddr);
			range->end = UWC_MIN(section.end, segment->vaddr + segment->file_size);
			return true;
		}
		if (section.start > vaddr)
			range->end = UWC_MIN(range->end, section.start);
		else
			range->start = UWC_MAX(range->start, section.end);
	}
	return !has_sections;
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

bool uwc_binary_section_at(const struct uwc_binary *binary, struct uwc_section *section,
			   struct uwc_account *account, uint64_t vaddr, uint64_t size)
{
	const struct uwc_segment *segment = uwc_binary_segment(binary, vaddr);
	uint64_t offset = segment ? vaddr - segment->vaddr : 0;

	return segment && uwc_section_at(section, account, binary->file, segment->file_off + offset,
					 UWC_MIN(size, segment->file_size - offset));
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
