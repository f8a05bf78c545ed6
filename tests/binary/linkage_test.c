/* SPDX-License-Identifier: MIT */
/* Symbols, slots and exports of this very process, against what its loader made of them. */
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "binary/linkage.h"
#include "store/lock.h"
#include "tests/support/check.h"

static unwcore_store *store;
static uintptr_t own_bias;

static struct uwc_binary *lock(const char *path)
{
	struct unwcore_module_id id = { .size = sizeof(id), .path = path };
	unwcore_module *module;

	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);

	struct uwc_binary *binary = uwc_module_lock(module);

	REQUIRE(binary && binary->file);
	return binary;
}

static struct uwc_binary *lock_self(void)
{
	char path[4096] = "";

	REQUIRE(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0);
	return lock(path);
}

static void finds_own_function(void)
{
	struct uwc_binary *binary = lock_self();
	uint64_t pointer = (uintptr_t)finds_own_function - own_bias;
	struct uwc_symbol symbol;

	if (CHECK(uwc_binary_symbol(binary, pointer + 8, &symbol))) {
		CHECK_EQ(symbol.start | symbol.mode, pointer);
		CHECK(symbol.size > 8 && !symbol.ifunc);
	}
	CHECK(!uwc_binary_symbol(binary, 1, &symbol));
	uwc_module_unlock(binary);
}

static void slot_holds_what_the_loader_bound(void)
{
	struct uwc_binary *binary = lock_self();
	struct uwc_got_slot slot;
	uint64_t vaddr;

	CHECK(getppid() >= 0);
	CHECK_EQ(uwc_binary_import_slots(binary, "no such import", &vaddr, 1), 0);
	if (binary->arch && CHECK_EQ(uwc_binary_import_slots(binary, "getppid", &vaddr, 1), 1)) {
		CHECK(*(void **)(uintptr_t)(vaddr + own_bias) == dlsym(RTLD_DEFAULT, "getppid"));
		if (CHECK(uwc_binary_got_slot(binary, vaddr, &slot)))
			CHECK_STR(slot.name, "getppid");
	}
	uwc_module_unlock(binary);
}

static void (*const volatile pointer_to_function)(void) = finds_own_function;

static void relative_slot_has_its_target(void)
{
	struct uwc_binary *binary = lock_self();
	struct uwc_got_slot slot;

	if (own_bias && binary->arch &&
	    CHECK(uwc_binary_got_slot(binary, (uintptr_t)&pointer_to_function - own_bias, &slot))) {
		CHECK_EQ(slot.kind, UWC_GOT_ADDRESS);
		CHECK_EQ((slot.target | slot.mode) + own_bias, (uintptr_t)pointer_to_function);
	}
	uwc_module_unlock(binary);
}

static void exports_agree_with_dlsym(void)
{
	void *function = dlsym(RTLD_DEFAULT, "getppid");
	struct uwc_symbol symbols[4];
	const char *names[8];
	Dl_info library;

	REQUIRE(dladdr(function, &library));

	struct uwc_binary *binary = lock(library.dli_fname);
	bool listed = false;

	CHECK_EQ(uwc_binary_exports(binary, "no such export", symbols, 4), 0);
	CHECK_EQ(uwc_binary_exports(binary, "environ", symbols, 4), 0);
	if (CHECK_EQ(uwc_binary_exports(binary, "getppid", symbols, 4), 1)) {
		CHECK_EQ(symbols[0].start | symbols[0].mode,
			 (uintptr_t)function - (uintptr_t)library.dli_fbase);
		for (size_t i = uwc_binary_export_names(binary, symbols[0].start, names, 8);
		     i-- > 0;)
			listed |= strcmp(names[i], "getppid") == 0;
		CHECK(listed);
	}
	uwc_module_unlock(binary);
}

static void bad_calls_are_refused(void)
{
	struct unwcore_naming_options options = { .size = sizeof(options), .flags = 1U << 31 };
	struct unwcore_name name = { .size = sizeof(name) };
	struct unwcore_frame frame = { .vaddr = 1 };
	unwcore_names *names;

	CHECK_EQ(unwcore_symbolize(&frame, 1, sizeof(frame), &options, &names),
		 UNWCORE_E_UNSUPPORTED);
	CHECK_EQ(unwcore_symbolize(&frame, 1, 8, NULL, &names), UNWCORE_E_INVALID);
	CHECK_EQ(unwcore_symbolize(NULL, 1, sizeof(frame), NULL, &names), UNWCORE_E_INVALID);
	REQUIRE(unwcore_symbolize(&frame, 1, sizeof(frame), NULL, &names) == 0);
	CHECK_EQ(unwcore_names_depth(names, 0), 1);
	CHECK_EQ(unwcore_names_depth(names, 1), 0);
	CHECK_EQ(unwcore_names_get(names, 0, 1, &name), UNWCORE_E_INVALID);
	CHECK_EQ(unwcore_names_get(names, 0, 0, &name), 0);
	CHECK(!name.symbol && name.last_time == UINT64_MAX);
	unwcore_names_free(names);
}

static int note_bias(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	(void)context;
	own_bias = info->dlpi_addr;
	return 1;
}

int main(void)
{
	dl_iterate_phdr(note_bias, NULL);
	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	RUN(finds_own_function);
	RUN(slot_holds_what_the_loader_bound);
	RUN(relative_slot_has_its_target);
	RUN(exports_agree_with_dlsym);
	RUN(bad_calls_are_refused);
	unwcore_store_free(store);
	return check_done();
}
