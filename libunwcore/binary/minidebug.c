/* SPDX-License-Identifier: MIT */
/* MiniDebugInfo: an ELF file with symbols, compressed with xz in the section .gnu_debugdata. */
#include <stdlib.h>

#include "base/log.h"
#include "binary/binary.h"
#include "elf/section.h"
#include "find/compressed.h"

#define MAX_MINIDEBUG_BYTES (256 << 20)

/* Leaves the output in `bytes`, for the caller to free in any case. */
static int decompress(const struct uwc_elf *file, uwc_decompressed *bytes)
{
	struct uwc_account account = { 0 };
	struct uwc_section section;
	int error = UNWCORE_E_DAMAGED;

	if (!uwc_section_of(&section, &account, file, uwc_elf_section(file, ".gnu_debugdata")))
		return UNWCORE_E_NOT_FOUND;
	if (section.size > MAX_MINIDEBUG_BYTES)
		return UNWCORE_E_LIMIT;
	if (uwc_section_load(&section))
		error = uwc_decompress_xz(section.data, section.size, MAX_MINIDEBUG_BYTES, bytes);
	uwc_section_close(&section);
	if (account.out_of_memory)
		return UNWCORE_E_NO_MEMORY;
	return error || bytes->count ? error : UNWCORE_E_DAMAGED;
}

static int open_inner_file(const struct uwc_elf *file, struct uwc_elf **inner)
{
	uwc_decompressed bytes = { 0 };
	int error = decompress(file, &bytes);
	uint8_t *fitted = error ? NULL : realloc(bytes.items, bytes.count);

	if (fitted)
		return uwc_elf_from_heap(fitted, bytes.count, NULL, inner);
	free(bytes.items);
	return error ? error : UNWCORE_E_NO_MEMORY;
}

struct uwc_elf *uwc_binary_minidebug(struct uwc_binary *binary)
{
	if (binary->has_sought_minidebug || !binary->file)
		return binary->minidebug;
	binary->has_sought_minidebug = true;

	int error = open_inner_file(binary->file, &binary->minidebug);

	if (!error)
		uwc_charge(&binary->account, 0, binary->minidebug->heap_bytes);
	else if (uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) &&
		 error != UNWCORE_E_NOT_FOUND)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: cannot read its MiniDebugInfo (xz): %s", binary->id->path,
			unwcore_strerror(error));
	return binary->minidebug;
}
