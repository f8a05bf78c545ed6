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

struct uwc_elf *uwc_binary_debug_file(struct uwc_binary *binary)
{
	struct uwc_elf *file;

	if (binary->has_sought_debug_file)
		return binary->debug_file;
	binary->has_sought_debug_file = true;

	int error = binary->open_debug_file(binary, &file);

	if (!uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) || error)
		return NULL;
	binary->debug_file = file;
	binary->descriptors += uwc_elf_descriptors(file);
	uwc_charge(&binary->account, 0, file->heap_bytes);
	return file;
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
	binary->dwz_file = binary->debug_file = NULL;
	binary->has_sought_debug_file = false;
	binary->descriptors = 0;
	binary->account = (struct uwc_account){ 0 };
}
