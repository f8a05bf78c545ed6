/* SPDX-License-Identifier: MIT */
/* Reading sections page by page, or whole if they are compressed. */
#include "elf/section.h"

#include <gelf.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "elf/decompress.h"

#define MAX_UNPACKED_BYTES (UINT64_C(4) << 30)
/* Deflate cannot exceed 1032 to 1, and real sections stay far below that with any method. */
#define MAX_PACKING_RATIO 1032
#define MAX_STRING_BYTES (1 << 20)
#define RECORD_BUFFER_BYTES (24 * 1024)
#define HUGE_PAGE_BYTES (2 << 20)
/* One string by itself costs about as much to read as this much of a whole section. */
#define BYTES_PER_SINGLE_STRING 256
#define MAX_SINGLE_STRING_BYTES 512
#define POPULATE_FROM_BYTES (8 * UWC_PAGE)

unsigned uwc_elf_word_size(const struct uwc_elf *file)
{
	const char *ident = elf_getident(file->elf, NULL);

	if (!ident || ident[EI_DATA] != ELFDATA2LSB)
		return 0;
	return ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

bool uwc_debug_file_of(struct uwc_binary *binary, const struct uwc_elf **debug)
{
	bool before = binary->starved;

	binary->starved = false;
	*debug = uwc_binary_debug_file(binary);

	bool fed = !binary->starved;

	binary->starved |= before;
	return fed;
}

bool uwc_section_at(struct uwc_section *section, const struct uwc_elf *file, uint64_t file_off,
		    uint64_t size)
{
	*section = (struct uwc_section){ 0 };
	if (file_off >= file->size || size == 0)
		return false;
	section->file = file;
	section->file_off = file_off;
	section->size = section->stored_size = UWC_MIN(size, file->size - file_off);
	return true;
}

static bool is_gnu_compressed(const struct uwc_elf *file, const GElf_Shdr *header)
{
	size_t names;
	const char *name = NULL;

	if (elf_getshdrstrndx(file->elf, &names) == 0)
		name = elf_strptr(file->elf, names, header->sh_name);
	return name && strncmp(name, ".zdebug", strlen(".zdebug")) == 0;
}

/* Steps over an Elf_Chdr, or over the older "ZLIB" and a big-endian size. */
static bool read_packing(struct uwc_section *section, bool gnu_style)
{
	bool wide = !gnu_style && uwc_elf_word_size(section->file) == 8;
	size_t size = wide ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
	uint8_t header[sizeof(Elf64_Chdr)];

	if (section->stored_size <= size ||
	    uwc_elf_read(section->file, section->file_off, header, size) != size)
		return false;
	if (gnu_style) {
		section->packing = memcmp(header, "ZLIB", 4) == 0 ? ELFCOMPRESS_ZLIB : 0;
		section->size = __builtin_bswap64(uwc_le64(header + 4));
	} else {
		section->packing = uwc_le32(header);
		section->size = wide ? uwc_le64(header + 8) : uwc_le32(header + 4);
	}
	section->file_off += size;
	section->stored_size -= size;
	return section->packing && section->size && section->size <= MAX_UNPACKED_BYTES &&
	       section->size / MAX_PACKING_RATIO <= section->stored_size;
}

bool uwc_section_of(struct uwc_section *section, const struct uwc_elf *file, Elf_Scn *scn)
{
	GElf_Shdr header;

	if (scn && gelf_getshdr(scn, &header) && header.sh_type != SHT_NOBITS &&
	    uwc_section_at(section, file, header.sh_offset, header.sh_size)) {
		bool standard = header.sh_flags & SHF_COMPRESSED;

		if (!standard && !is_gnu_compressed(file, &header))
			return true;
		if (read_packing(section, !standard))
			return true;
	}
	*section = (struct uwc_section){ 0 };
	return false;
}

void *uwc_pages_new(uint64_t size)
{
	void *pages = MAP_FAILED;

	if (size <= SIZE_MAX / 2)
		pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pages == MAP_FAILED)
		return NULL;
	/* A huge page would turn one page that is read and charged into hundreds that are not. */
	madvise(pages, size, MADV_NOHUGEPAGE);
	return pages;
}

void uwc_pages_free(void *pages, uint64_t size)
{
	if (pages)
		munmap(pages, size);
}

/* One call is cheaper than a fault for each page. Kernels that lack it just take the faults. */
static void populate(uint8_t *start, size_t size)
{
	if (size >= HUGE_PAGE_BYTES)
		madvise(start, size, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
	if (size >= POPULATE_FROM_BYTES)
		madvise(start, size, MADV_POPULATE_WRITE);
#endif
}

static uint64_t bitmap_bytes(const struct uwc_section *section)
{
	return section->size / UWC_PAGE / 8 + 1;
}

uint64_t uwc_section_footprint(const struct uwc_section *section)
{
	return (section->size + 1 + bitmap_bytes(section) + UWC_PAGE - 1) / UWC_PAGE * UWC_PAGE;
}

void uwc_section_attach(struct uwc_section *section, void *pages, struct uwc_ledger *ledger)
{
	section->ledger = ledger;
	section->data = pages;
	section->present = section->data + section->size + 1;
	*ledger->bytes += bitmap_bytes(section) + UWC_PAGE;
}

void uwc_section_close(struct uwc_section *section)
{
	uwc_map_clear(&section->single_strings, NULL);
	uwc_arena_clear(&section->copies);
}

static bool unpack_section(struct uwc_section *section)
{
	uint8_t *stored =
		section->stored_size <= SIZE_MAX / 2 ? malloc(section->stored_size) : NULL;
	int status = UNWCORE_E_DAMAGED;

	if (!uwc_fed(section->ledger, stored))
		return false;
	if (uwc_elf_read(section->file, section->file_off, stored, section->stored_size) ==
	    section->stored_size) {
		populate(section->data, section->size);
		status = uwc_unpack(section->packing, stored, section->stored_size, section->data,
				    section->size);
	}
	free(stored);
	if (!uwc_fed(section->ledger, status != UNWCORE_E_NO_MEMORY))
		return false;
	*section->ledger->bytes += section->size;
	section->whole = status == 0;
	section->damaged = status != 0;
	return section->whole;
}

static bool has_page(const struct uwc_section *section, uint64_t page)
{
	return section->present[page / 8] >> page % 8 & 1;
}

static bool read_pages(struct uwc_section *section, uint64_t first, uint64_t end)
{
	uint64_t offset = first * UWC_PAGE;
	size_t size = UWC_MIN(end * UWC_PAGE, section->size) - offset;

	populate(section->data + offset, size);
	*section->ledger->bytes += (end - first) * UWC_PAGE;
	if (uwc_elf_read(section->file, section->file_off + offset, section->data + offset, size) !=
	    size) {
		section->damaged = true;
		return false;
	}
	for (uint64_t page = first; page < end; page++)
		section->present[page / 8] |= 1 << page % 8;
	return true;
}

bool uwc_section_need(struct uwc_section *section, uint64_t offset, uint64_t size)
{
	if (!section->data || section->damaged || offset >= section->size)
		return false;
	if (section->whole)
		return true;
	if (section->packing)
		return unpack_section(section);
	size = UWC_MIN(size, section->size - offset);

	uint64_t end = (offset + size + UWC_PAGE - 1) / UWC_PAGE;

	for (uint64_t page = offset / UWC_PAGE; page < end; page++) {
		uint64_t first = page;

		while (page < end && !has_page(section, page))
			page++;
		if (page > first && !read_pages(section, first, page))
			return false;
	}
	section->whole = size == section->size;
	return true;
}

const uint8_t *uwc_section_bytes(struct uwc_section *section, uint64_t offset, uint64_t size)
{
	return uwc_section_need(section, offset, size) && size <= section->size - offset
		       ? section->data + offset
		       : NULL;
}

static const char *string_in_pages(struct uwc_section *section, uint64_t offset)
{
	for (uint64_t at = offset; at - offset < MAX_STRING_BYTES;) {
		if (!uwc_section_need(section, at, 1))
			break;

		size_t size = UWC_MIN(UWC_PAGE - at % UWC_PAGE, section->size - at);

		if (memchr(section->data + at, '\0', size))
			return (const char *)section->data + offset;
		at += size;
	}
	return NULL;
}

static const char *read_single_string(struct uwc_section *section, uint64_t offset)
{
	char text[MAX_SINGLE_STRING_BYTES];
	size_t size = uwc_elf_read(section->file, section->file_off + offset, text,
				   UWC_MIN(sizeof(text), section->size - offset));
	size_t length = strnlen(text, size);

	if (length == size)
		return string_in_pages(section, offset);

	const char *copy = uwc_ledger_string(section->ledger, &section->copies, text, length);

	return copy && uwc_ledger_remember(section->ledger, &section->single_strings,
					   section->data + offset, copy)
		       ? copy
		       : NULL;
}

/* A profile needs few of the strings, and they are scattered, so pages would be mostly waste. */
const char *uwc_section_string(struct uwc_section *section, uint64_t offset)
{
	if (!section->data || offset >= section->size)
		return NULL;

	const char *known = uwc_recall(&section->single_strings, section->data + offset);

	if (known)
		return known;
	if (section->packing || section->damaged || has_page(section, offset / UWC_PAGE) ||
	    section->single_strings.count >= section->size / BYTES_PER_SINGLE_STRING)
		return string_in_pages(section, offset);
	return read_single_string(section, offset);
}

bool uwc_each_record(const struct uwc_elf *file, uint64_t file_off, uint64_t count, size_t size,
		     bool (*visit)(void *context, const uint8_t *record, uint64_t index),
		     void *context)
{
	uint8_t buffer[RECORD_BUFFER_BYTES];

	for (uint64_t index = 0; index < count && file_off < file->size;) {
		size_t wanted = UWC_MIN(count - index, sizeof(buffer) / size);
		size_t got = uwc_elf_read(file, file_off, buffer, wanted * size) / size;

		for (size_t i = 0; i < got; i++)
			if (!visit(context, buffer + i * size, index++))
				return false;
		if (got < wanted)
			break;
		file_off += got * size;
	}
	return true;
}
