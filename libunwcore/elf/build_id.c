/* SPDX-License-Identifier: MIT */
/* The notes are those of the System V ABI's "Note Section". */
#include "elf/build_id.h"

#include "base/array.h"

#define MAX_NOTE_BYTES 4096

size_t uwc_build_id_in_notes(struct uwc_cursor notes, uint64_t alignment, uint8_t *id,
			     size_t capacity)
{
	size_t whole_size = notes.left, padding_mask = alignment == 8 ? 7 : 3;

	while (notes.left) {
		uint32_t owner_size = uwc_take_u32(&notes);
		uint32_t size = uwc_take_u32(&notes);
		uint32_t type = uwc_take_u32(&notes);
		const uint8_t *owner = uwc_take(&notes, owner_size);

		uwc_take(&notes, (notes.left - whole_size) & padding_mask);

		const uint8_t *body = uwc_take(&notes, size);

		if (owner && body && type == NT_GNU_BUILD_ID &&
		    owner_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(owner, ELF_NOTE_GNU, owner_size) == 0) {
			memcpy(id, body, UWC_MIN(size, capacity));
			return UWC_MIN(size, capacity);
		}
		uwc_take(&notes, (notes.left - whole_size) & padding_mask);
	}
	return 0;
}

static bool read_id_note(struct uwc_elf *file, uint64_t file_off, uint64_t size, uint64_t alignment)
{
	uint8_t notes[MAX_NOTE_BYTES];
	bool big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
	size_t count = uwc_elf_read(file, file_off, notes, UWC_MIN(size, sizeof(notes)));

	file->build_id_size =
		uwc_build_id_in_notes(uwc_cursor_over(notes, count, big_endian), alignment,
				      file->build_id, sizeof(file->build_id));
	return file->build_id_size > 0;
}

/* Sections first: a debug file's program headers point at nothing. */
void uwc_elf_read_build_id(struct uwc_elf *file)
{
	GElf_Shdr section;
	GElf_Phdr segment;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));)
		if (gelf_getshdr(scn, &section) && section.sh_type == SHT_NOTE &&
		    read_id_note(file, section.sh_offset, section.sh_size, section.sh_addralign))
			return;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE &&
		    read_id_note(file, segment.p_offset, segment.p_filesz, segment.p_align))
			return;
}

bool uwc_is_same_id(const uint8_t *own, size_t own_size, const uint8_t *recorded, size_t size)
{
	if (!own_size || (own_size != size && size != UWC_PERF_ID_SIZE))
		return false;
	for (size_t i = own_size; i < size; i++)
		if (recorded[i])
			return false;
	return memcmp(own, recorded, UWC_MIN(own_size, size)) == 0;
}

bool uwc_elf_has_id(const struct uwc_elf *file, const uint8_t *id, size_t size)
{
	return uwc_is_same_id(file->build_id, file->build_id_size, id, size);
}

size_t uwc_unpadded_id_size(const uint8_t *id, size_t size)
{
	static const uint8_t zeros[4];

	if (size == UWC_PERF_ID_SIZE)
		while (size > sizeof(zeros) &&
		       memcmp(id + size - sizeof(zeros), zeros, sizeof(zeros)) == 0)
			size -= sizeof(zeros);
	return size;
}

void uwc_hex_id(const uint8_t *id, size_t size, char hex[UWC_HEX_ID_SIZE])
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < size && i < UNWCORE_MAX_BUILD_ID; i++) {
		*hex++ = digits[id[i] >> 4];
		*hex++ = digits[id[i] & 15];
	}
	*hex = '\0';
}
