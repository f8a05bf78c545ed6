/* SPDX-License-Identifier: MIT */
/* Cache entries: format 1 stays readable, holds what the source gives, and is checked. */
#include "base/array.h"
#include "store/lock.h"
#include "store/module.h"
#include "tables/cache/folder.h"
#include "tests/support/scratch.h"

static char fixture[PATH_MAX], demo[PATH_MAX];

static unwcore_module *open_module(const char *cache_dir, struct unwcore_module_id id)
{
	struct unwcore_store_options options = { sizeof(options), .cache_dir = cache_dir };
	unwcore_module *module;
	unwcore_store *store;

	id.size = sizeof(id);
	REQUIRE(unwcore_store_new(&options, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	return module;
}

/* Returns the store's last counters. */
static struct unwcore_store_counters close_module(unwcore_module *module)
{
	struct unwcore_store_counters counters = { .size = sizeof(counters) };
	unwcore_store *store = uwc_module_identity(module)->store;

	CHECK_EQ(unwcore_store_get_counters(store, &counters), 0);
	unwcore_store_free(store);
	return counters;
}

/* Unwinds from inside `computed` in fixtures/tiny.s, which is loaded 0x10000000 higher. */
static uint32_t unwind_tiny(unwcore_module *module, struct unwcore_frame frames[4], uint32_t *end)
{
	const uint64_t stack[] = { 0, htole64(0x10401019), 0, htole64(0x10401005), 0 };
	const uint64_t regs[] = { [UNWCORE_X86_64_RBP] = 0x7010,
				  [UNWCORE_X86_64_RSP] = 0x7000,
				  [UNWCORE_X86_64_RIP] = 0x10401021 };
	struct unwcore_mapping mapping = { 0x10401000, 0x10402000, 0x1000, module };
	struct unwcore_sample sample = {
		.size = sizeof(sample),
		.arch = UNWCORE_ARCH_X86_64,
		.regs = regs,
		.reg_mask = UWC_BIT(UNWCORE_X86_64_RBP) | UWC_BIT(UNWCORE_X86_64_RSP) |
			    UWC_BIT(UNWCORE_X86_64_RIP),
		.stack = stack,
		.stack_size = sizeof(stack),
	};
	struct unwcore_result result = { .size = sizeof(result) };
	unwcore_worker *worker;
	unwcore_space *space;

	REQUIRE(unwcore_space_new(&mapping, 1, sizeof(mapping), &space) == 0);
	REQUIRE(unwcore_worker_new(uwc_module_identity(module)->store, NULL, &worker) == 0);
	CHECK_EQ(unwcore_unwind(worker, space, &sample, frames, 4, sizeof(frames[0]), &result), 0);
	unwcore_worker_free(worker);
	unwcore_space_unref(space);
	*end = result.end;
	return result.frame_count;
}

static unwcore_module *open_tiny(const char *cache_dir, uint32_t id_size)
{
	static const uint8_t id[20] = { 0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef };

	return open_module(cache_dir,
			   (struct unwcore_module_id){ .build_id = id, .build_id_size = id_size });
}

/* Copies the fixture into the folder "copy", since using an entry touches it. */
static size_t copy_fixture(uint8_t bytes[PATH_MAX], char path[PATH_MAX])
{
	struct uwc_cache_listing listing = { 0 };
	size_t size;

	REQUIRE(uwc_cache_scan(fixture, NULL, &listing) == 0 && listing.files.count == 1);
	size = scratch_read(listing.files.items[0].path, bytes, PATH_MAX);
	snprintf(path, PATH_MAX, "copy%s", listing.files.items[0].path + strlen(fixture));
	REQUIRE(uwc_cache_make_folders(path) == 0);
	scratch_write(path, "wb", bytes, size);
	uwc_cache_listing_clear(&listing);
	return size;
}

static void format_1_unwinds_without_the_binary(void)
{
	static const uint64_t vaddrs[] = { 0x401021, 0x401019, 0x401005 };
	static const uint64_t functions[] = { 0x401020, 0x401010, 0x401000 };
	uint8_t bytes[PATH_MAX];
	char path[PATH_MAX];

	copy_fixture(bytes, path);
	/* The id as it is, and as perf pads it. */
	for (uint32_t id_size = 8; id_size <= 20; id_size += 12) {
		unwcore_module *module = open_tiny("copy", id_size);
		struct unwcore_frame frames[4];
		uint32_t end;

		REQUIRE(unwind_tiny(module, frames, &end) == UWC_COUNT(vaddrs));
		CHECK_EQ(end, UNWCORE_END_COMPLETE);
		for (size_t i = 0; i < UWC_COUNT(vaddrs); i++) {
			CHECK_EQ(frames[i].vaddr, vaddrs[i]);
			CHECK_EQ(frames[i].function, functions[i]);
		}
		CHECK_EQ(close_module(module).disk_hits, 1);
	}
}

static void every_flipped_bit_is_damage(void)
{
	struct uwc_cache_entry view;
	uint8_t bytes[PATH_MAX];
	char path[PATH_MAX];
	size_t size = copy_fixture(bytes, path);

	for (size_t bit = 0; bit < 8 * size; bit++) {
		bytes[bit / 8] ^= 1 << bit % 8;
		CHECK_EQ(uwc_cache_decode(bytes, size, &view), UNWCORE_E_DAMAGED);
		bytes[bit / 8] ^= 1 << bit % 8;
	}
}

static void sign(uint8_t *bytes, size_t size)
{
	uint64_t checksum = htole64(uwc_cache_checksum(bytes, size));

	memcpy(bytes + UWC_CACHE_CHECKSUM_AT, &checksum, sizeof(checksum));
}

static void a_right_checksum_is_not_trusted(void)
{
	uint8_t bytes[PATH_MAX];
	char path[PATH_MAX];
	size_t size = copy_fixture(bytes, path), refused = 0;

	for (size_t at = UWC_CACHE_ENVELOPE_BYTES; at < size; at++) {
		struct unwcore_frame frames[4];
		unwcore_module *module;
		uint32_t end;

		bytes[at] ^= 0xf0;
		sign(bytes, size);
		scratch_write(path, "r+b", bytes, size);
		module = open_tiny("copy", 8);
		CHECK(unwind_tiny(module, frames, &end) >= 1);
		refused += close_module(module).disk_hits == 0;
		bytes[at] ^= 0xf0;
	}
	CHECK(refused > size / 8);
}

static void a_newer_format_is_a_miss_and_is_kept(void)
{
	uint8_t bytes[PATH_MAX];
	char path[PATH_MAX];
	size_t size = copy_fixture(bytes, path);
	unwcore_module *module = open_tiny("copy", 8);
	struct unwcore_frame frames[4];
	uint32_t end;

	bytes[strlen(UWC_CACHE_MAGIC)] = UINT8_MAX;
	sign(bytes, size);
	scratch_write(path, "wb", bytes, size);
	CHECK_EQ(unwind_tiny(module, frames, &end), 1);
	CHECK_EQ(end, UNWCORE_END_NO_BINARY);
	CHECK_EQ(unwcore_cache_prune(uwc_module_identity(module)->store, UINT64_MAX), 0);
	CHECK_EQ(close_module(module).disk_misses, 1);
}

static bool same_answers(struct uwc_binary *plain, struct uwc_binary *cached, uint64_t vaddr,
			 size_t *rule_count)
{
	struct uwc_range range, cached_range;
	struct uwc_row row, cached_row;
	int found = uwc_rules_find(plain, vaddr, &row);

	*rule_count += found > 0;
	return uwc_rules_function(plain, vaddr, &range) ==
		       uwc_rules_function(cached, vaddr, &cached_range) &&
	       range.start == cached_range.start && range.end == cached_range.end &&
	       uwc_rules_find(cached, vaddr, &cached_row) == found &&
	       (found <= 0 ||
		(row.method == cached_row.method && row.has_epilogue == cached_row.has_epilogue &&
		 memcmp(&row.rule, &cached_row.rule, uwc_rule_size(&row.rule)) == 0));
}

static void compare_with_source(const char *path, bool warm)
{
	struct unwcore_module_id id = { .path = path };
	unwcore_module *modules[] = { open_module(NULL, id), open_module("rules", id) };
	struct uwc_binary *plain = uwc_module_lock(modules[0]);
	struct uwc_binary *cached = uwc_module_lock(modules[1]);
	size_t rule_count = 0, differences = 0;
	struct unwcore_store_counters counters;

	REQUIRE(plain && cached && plain->file);
	for (size_t i = 0; i < plain->segment_count; i++)
		for (uint64_t at = 0;
		     plain->segments[i].executable && at < plain->segments[i].file_size; at++)
			differences += !same_answers(plain, cached, plain->segments[i].vaddr + at,
						     &rule_count);
	CHECK_EQ(differences, 0);
	CHECK(rule_count > 0);
	uwc_module_unlock(cached);
	uwc_module_unlock(plain);
	close_module(modules[0]);
	counters = close_module(modules[1]);
	CHECK_EQ(counters.disk_hits > 0, warm);
	CHECK_EQ(counters.disk_misses > 0, !warm);
}

static void set_revision(const char *path, uint8_t revision)
{
	static uint8_t bytes[1 << 16];
	size_t size = scratch_read(path, bytes, sizeof(bytes));

	bytes[strlen(UWC_CACHE_MAGIC) + sizeof(uint32_t)] = revision;
	sign(bytes, size);
	scratch_write(path, "wb", bytes, size);
}

static void any_revision_stands_in_for_a_binary(void)
{
	uint8_t bytes[PATH_MAX];
	char path[PATH_MAX];

	copy_fixture(bytes, path);
	for (int revision = 1; revision <= UWC_CACHE_REVISION + 1; revision++) {
		unwcore_module *module = open_tiny("copy", 8);
		struct unwcore_frame frames[4];
		uint32_t end;

		set_revision(path, revision);
		CHECK_EQ(unwcore_cache_prune(uwc_module_identity(module)->store, UINT64_MAX), 0);
		CHECK_EQ(unwind_tiny(module, frames, &end), 3);
		CHECK_EQ(end, UNWCORE_END_COMPLETE);
		close_module(module);
	}
}

static void another_revision_is_compiled_again_from_its_source(void)
{
	struct uwc_cache_listing listing = { 0 };

	REQUIRE(uwc_cache_scan("rules", NULL, &listing) == 0 && listing.files.count > 0);
	for (size_t i = 0; i < listing.files.count; i++)
		set_revision(listing.files.items[i].path, UWC_CACHE_REVISION - 1);
	uwc_cache_listing_clear(&listing);
	compare_with_source(demo, false);
	compare_with_source(demo, true);
}

static void every_address_has_the_rule_of_its_source(void)
{
	compare_with_source(demo, false);
	compare_with_source(demo, true);
}

int main(void)
{
	source_path("tests/tables/fixtures/v1", fixture);
	source_path("testdata/demo", demo);
	scratch_enter();
	RUN(format_1_unwinds_without_the_binary);
	RUN(every_flipped_bit_is_damage);
	RUN(a_right_checksum_is_not_trusted);
	RUN(a_newer_format_is_a_miss_and_is_kept);
	RUN(every_address_has_the_rule_of_its_source);
	RUN(any_revision_stands_in_for_a_binary);
	RUN(another_revision_is_compiled_again_from_its_source);
	return check_done();
}
