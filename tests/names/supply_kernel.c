/* SPDX-License-Identifier: MIT */
/*
 * For kernel_image_test.py: hands a kernel's image to the library, and prints the innermost name of
 * one address in two boots, and how many times contents were loaded.
 *
 *   supply_kernel supply|find ROLE IMAGE BUILD-ID OFFSET
 */
#include "tests/support/check.h"
#include "unwcore.h"

static struct unwcore_file image = { .size = sizeof(image) };
static uint32_t image_role;

static int find(void *context, const struct unwcore_module_id *id, uint32_t role,
		struct unwcore_file *file)
{
	(void)context;
	if (id->kind != UNWCORE_MODULE_KERNEL || role != image_role)
		return UNWCORE_E_NOT_FOUND;
	*file = image;
	return 0;
}

static void print_name(const struct unwcore_frame *frame)
{
	struct unwcore_naming_options options = { .size = sizeof(options),
						  .flags = UNWCORE_NAMING_INLINE };
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;

	REQUIRE(unwcore_symbolize(frame, 1, sizeof(*frame), &options, &names) == 0);
	REQUIRE(unwcore_names_get(names, 0, 0, &name) == 0);
	puts(name.symbol ? name.symbol : unwcore_unnamed_name(name.unnamed));
	unwcore_names_free(names);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 6);

	struct unwcore_store_options options = { .size = sizeof(options),
						 .flags = UNWCORE_STORE_NO_HOST_FILES,
						 .find = strcmp(argv[1], "find") ? NULL : find };
	struct unwcore_store_counters counters = { .size = sizeof(counters) };
	uint8_t build_id[UNWCORE_MAX_BUILD_ID];
	struct unwcore_module_id id = { .size = sizeof(id),
					.kind = UNWCORE_MODULE_KERNEL,
					.build_id = build_id,
					.path = "[kernel.kallsyms]",
					.anchor = "_text" };
	struct unwcore_frame frame = { 0 };
	unwcore_store *store;

	image_role = strtoul(argv[2], NULL, 0);
	image.path = argv[3];
	for (const char *hex = argv[4]; hex[0] && hex[1]; hex += 2)
		build_id[id.build_id_size++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	REQUIRE(unwcore_store_new(&options, &store) == 0);
	for (unsigned boot = 1; boot <= 2; boot++) {
		id.anchor_addr = UINT64_C(0x200000) * boot;
		frame.vaddr = id.anchor_addr + strtoull(argv[5], NULL, 0);
		REQUIRE(unwcore_store_get_module(store, &id, &frame.module) == 0);
		if (boot == 1 && strcmp(argv[1], "supply") == 0) {
			print_name(&frame);
			REQUIRE(unwcore_module_supply(frame.module, image_role, &image) == 0);
		}
		print_name(&frame);
	}
	REQUIRE(unwcore_store_get_counters(store, &counters) == 0);
	printf("%" PRIu64 "\n", counters.loads);
	unwcore_store_free(store);
	return EXIT_SUCCESS;
}
