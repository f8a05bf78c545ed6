/* SPDX-License-Identifier: MIT */
/* What the headers of an open ELF file say: its class, and its sections and segments. */
#include "elf/file.h"

#include "base/strings.h"

bool uwc_elf_is_whole(const struct uwc_elf *file)
{
	const GElf_Ehdr *header = &file->header;

	return header->e_shoff <= file->size &&
	       (uint64_t)header->e_shnum * header->e_shentsize <= file->size - header->e_shoff;
}

unsigned uwc_elf_word_size(const struct uwc_elf *file)
{
	if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
		return 0;
	return file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

const char *uwc_elf_section_name(const struct uwc_elf *file, const GElf_Shdr *header)
{
	size_t names;
	const char *name = elf_getshdrstrndx(file->elf, &names) == 0
				   ? elf_strptr(file->elf, names, header->sh_name)
				   : NULL;

	return name ? name : "";
}

Elf_Scn *uwc_elf_section(const struct uwc_elf *file, const char *name)
{
	return uwc_elf_section_after(file, NULL, name);
}

Elf_Scn *uwc_elf_section_after(const struct uwc_elf *file, Elf_Scn *scn, const char *name)
{
	while (file && (scn = elf_nextscn(file->elf, scn))) {
		GElf_Shdr header;

		if (!gelf_getshdr(scn, &header) || header.sh_type == SHT_NOBITS || !header.sh_size)
			continue;

		const char *found = uwc_elf_section_name(file, &header);

		if (strcmp(found, name) == 0 ||
		    (uwc_starts_with(found, ".zdebug") && strcmp(found + 2, name + 1) == 0))
			return scn;
	}
	return NULL;
}

bool uwc_elf_segment(const struct uwc_elf *file, uint32_t type, GElf_Phdr *header)
{
	for (int i = 0; gelf_getphdr(file->elf, i, header); i++)
		if (header->p_type == type)
			return true;
	return false;
}
