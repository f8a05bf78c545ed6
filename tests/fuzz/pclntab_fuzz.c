/* SPDX-License-Identifier: MIT */
/* Reads Go's function table from an ELF file: its names, lines, inline frames and rules. */
#include <stdlib.h>

#include "names/go/source.h"
#include "store/lock.h"
#include "tables/rules.h"
#include "tests/fuzz/give_bytes.h"

#define MAX_ADDRESSES 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask(struct uwc_binary *binary, uint64_t vaddr)
{
	struct uwc_source_frames source =
		uwc_go_source(binary, vaddr, UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES);
	struct uwc_row row;

	for (const struct uwc_source_frame *frame = source.frames;
	     source.count && frame < source.frames + source.count; frame++)
		if (source.start > vaddr || !strlen(frame->name) || (frame->line && !frame->file))
			abort();
	if (uwc_rules_find(binary, vaddr, &row) && !uwc_range_has(row.function, vaddr))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct unwcore_file file = {
		.size = sizeof(file), .kind = UNWCORE_FILE_BYTES, .bytes = data, .byte_count = size
	};
	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_NO_HOST_FILES,
						 .find = give_bytes,
						 .context = &file };
	struct unwcore_module_id id = { .size = sizeof(id), .path = "/fuzzed" };
	uwc_boundaries boundaries = { 0 };
	struct uwc_binary *binary;
	unwcore_module *module;
	unwcore_store *store;

	if (unwcore_store_new(&options, &store) < 0)
		return 0;
	if (unwcore_store_get_module(store, &id, &module) == 0 &&
	    (binary = uwc_module_lock(module))) {
		uwc_go_boundaries(binary, &boundaries);
		for (size_t i = 0; i < boundaries.count; i += 1 + boundaries.count / MAX_ADDRESSES)
			ask(binary, boundaries.items[i]);
		uwc_module_unlock(binary);
	}
	free(boundaries.items);
	unwcore_store_free(store);
	return 0;
}
