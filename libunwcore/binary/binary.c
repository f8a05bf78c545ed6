/* SPDX-License-Identifier: MIT */
/* The life of a binary's parts and of its debug file. */
#include "binary/binary.h"

#include <stdlib.h>

void *uwc_binary_part(struct uwc_binary *binary, enum uwc_part_kind kind, size_t size,
		      void (*clear)(void *data))
{
	struct uwc_part *part = &binary->parts[kind];

	if (!part->data)
		*part = (struct uwc_part){ uwc_account_alloc(&binary->account, size), clear };
	return part->data;
}

static struct uwc_elf *open_related(struct uwc_binary *binary, enum uwc_related kind,
				    const struct uwc_elf *referrer)
{
	struct uwc_elf *file;
	int error = binary->open_related(binary->view, kind, referrer, &file);

	binary->awaits_file |= error == UNWCORE_E_PENDING;
	if (!uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) || error)
		return NULL;
	file->account = &binary->account;
	uwc_charge(&binary->account, 0, file->heap_bytes);
	return file;
}

struct uwc_elf *uwc_binary_debug_file(struct uwc_binary *binary)
{
	if (!binary->debug_file && !binary->has_sought_debug_file)
		binary->debug_file = open_related(binary, UWC_RELATED_DEBUG, binary->file);
	binary->has_sought_debug_file = true;
	return binary->debug_file;
}

static bool has_dwarf(const struct uwc_elf *file)
{
	return file && uwc_elf_section(file, ".debug_info");
}

const struct uwc_elf *uwc_binary_dwarf_file(struct uwc_binary *binary)
{
	if (has_dwarf(binary->file))
		return binary->file;
	return has_dwarf(uwc_binary_debug_file(binary)) ? binary->debug_file : NULL;
}

const struct uwc_elf *uwc_binary_dwz_file(struct uwc_binary *binary)
{
	if (binary->dwz_file || binary->has_sought_dwz_file)
		return binary->dwz_file;
	binary->has_sought_dwz_file = true;

	const struct uwc_elf *file = uwc_binary_dwarf_file(binary);

	if (file && uwc_elf_section(file, ".gnu_debugaltlink"))
		binary->dwz_file = open_related(binary, UWC_RELATED_DWZ, file);
	return binary->dwz_file;
}

void uwc_binary_forget(struct uwc_binary *binary)
{
	for (struct uwc_part *part = binary->parts; part < binary->parts + UWC_PART_COUNT; part++) {
		if (part->data)
			part->clear(part->data);
		free(part->data);
		part->data = NULL;
	}
	uwc_elf_close(binary->debug_file);
	uwc_elf_close(binary->dwz_file);
	uwc_elf_close(binary->minidebug);
	binary->dwz_file = binary->minidebug = binary->debug_file = NULL;
	binary->has_sought_minidebug = binary->has_sought_debug_file = false;
	binary->has_sought_dwz_file = false;
	binary->descriptors = 0;
	binary->account = (struct uwc_account){ 0 };
}
