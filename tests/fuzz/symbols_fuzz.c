/* SPDX-License-Identifier: MIT */
/* Names addresses in an ELF file: symbol tables, relocations, PLT stubs, DWARF. */
#include "binary/linkage.h"
#include "store/lock.h"
#include "tests/fuzz/give_bytes.h"

#define FRAMES 96

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Spreads the frames over the module's code, and asks about its linkage on the way. */
static void pick_frames(unwcore_module *module, struct unwcore_frame *frames)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	struct uwc_segment code = { 0 };
	struct uwc_symbol symbol;
	struct uwc_mapping_symbol run;
	const char *name;
	uint64_t slot;

	if (!binary)
		return;
	for (size_t i = 0; i < binary->segment_count; i++)
		if (binary->segments[i].executable)
			code = binary->segments[i];
	for (size_t i = 0; i < FRAMES; i++) {
		frames[i].module = module;
		frames[i].vaddr = code.vaddr + code.file_size * i / FRAMES;
		uwc_binary_mapping_symbol(binary, frames[i].vaddr, &run);
		if (uwc_binary_symbol(binary, frames[i].vaddr, &symbol))
			uwc_binary_export_names(binary, symbol.start, &name, 1);
	}
	uwc_binary_exports(binary, "main", &symbol, 1);
	uwc_binary_import_slots(binary, "puts", &slot, 1);
	uwc_module_unlock(binary);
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
	struct unwcore_naming_options naming = {
		.size = sizeof(naming), .flags = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES
	};
	struct unwcore_module_id id = { .size = sizeof(id), .path = "/fuzzed" };
	struct unwcore_frame frames[FRAMES] = { 0 };
	unwcore_names *names = NULL;
	unwcore_module *module;
	unwcore_store *store;

	if (unwcore_store_new(&options, &store) < 0)
		return 0;
	if (unwcore_store_get_module(store, &id, &module) == 0) {
		pick_frames(module, frames);
		unwcore_symbolize(frames, FRAMES, sizeof(frames[0]), &naming, &names);
	}
	unwcore_names_free(names);
	unwcore_store_free(store);
	return 0;
}
