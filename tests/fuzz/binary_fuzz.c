/* SPDX-License-Identifier: MIT */
/* Any bytes as an ELF file: unwinds and names addresses all over it. */
#include "store/lock.h"
#include "store/module.h"
#include "tests/support/frames.h"

#define PROBES 6

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void probe(unwcore_worker *worker, const unwcore_space *space, const struct uwc_arch *arch,
		  size_t size)
{
	struct unwcore_naming_options naming = {
		.size = sizeof(naming), .flags = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES
	};
	uint64_t seed = size;
	uint64_t regs[UWC_MAX_REGS];
	uint64_t stack[STACK_WORDS];
	struct found_chain found;

	for (uint32_t round = 0; round < PROBES; round++) {
		struct unwcore_sample sample = { .size = sizeof(sample),
						 .arch = arch->id,
						 .skew = round % 3,
						 .regs = regs,
						 .reg_mask = UINT64_MAX,
						 .stack = stack,
						 .stack_size = sizeof(stack) };
		unwcore_names *names;

		for (size_t i = 0; i < STACK_WORDS; i++)
			stack[i] = regs[i % UWC_MAX_REGS] = size + check_random(&seed) % size;
		regs[arch->sp] = regs[arch->fp] = 0x7f000000;
		if (unwind_raw(worker, space, &sample, &found) == 0 &&
		    unwcore_symbolize(found.frames, found.result.frame_count,
				      sizeof(found.frames[0]), &naming, &names) == 0)
			unwcore_names_free(names);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_NO_HOST_FILES };
	struct unwcore_file file = {
		.size = sizeof(file), .kind = UNWCORE_FILE_BYTES, .bytes = data, .byte_count = size
	};
	unwcore_store *store;

	REQUIRE(unwcore_store_new(&options, &store) == 0);

	struct unwcore_mapping mapping = { size, 2 * size, 0, get_module(store, "fuzz", NULL) };

	if (unwcore_module_supply(mapping.module, UNWCORE_ROLE_BINARY, &file) == 0) {
		struct uwc_binary *binary = uwc_module_lock(mapping.module);
		const struct uwc_arch *arch = binary ? binary->arch : NULL;
		unwcore_worker *worker;
		unwcore_space *space;

		if (binary)
			uwc_module_unlock(binary);
		REQUIRE(unwcore_worker_new(store, NULL, &worker) == 0);
		REQUIRE(unwcore_space_new(&mapping, 1, sizeof(mapping), &space) == 0);
		if (arch)
			probe(worker, space, arch, size);
		unwcore_space_unref(space);
		unwcore_worker_free(worker);
	}
	unwcore_store_free(store);
	return 0;
}
