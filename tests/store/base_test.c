/* SPDX-License-Identifier: MIT */
/* The containers, against plain arrays. */
#include "base/array.h"
#include "base/bytes.h"
#include "base/map.h"
#include "tests/support/check.h"

static void a_map_agrees_with_an_array(void)
{
	bool present[500] = { false };
	struct uwc_map map = { 0 };
	uint64_t seed = 1;
	size_t count = 0;

	for (int round = 0; round < 100000; round++) {
		uint64_t key = check_random(&seed) % UWC_COUNT(present);

		REQUIRE(uwc_map_find(&map, key, NULL, NULL) ==
			(present[key] ? &present[key] : NULL));
		if (present[key])
			uwc_map_remove(&map, key, &present[key]);
		else
			REQUIRE(uwc_map_add(&map, key, &present[key]));
		present[key] = !present[key];
		count += present[key] ? 1 : -1;
	}
	CHECK_EQ(map.count, count);
	uwc_map_clear(&map, NULL);
}

static void sorting_is_stable_and_searchable(void)
{
	static struct {
		uint64_t key;
		uint64_t order;
	} items[2000];
	uint64_t seed = 2;

	for (int round = 0; round < 20; round++) {
		uint64_t mask = check_random(&seed);

		mask &= check_random(&seed);
		for (size_t i = 0; i < UWC_COUNT(items); i++) {
			items[i].key = check_random(&seed) % 700 * 0x0101010101010101 & mask;
			items[i].order = i;
		}
		REQUIRE(uwc_sort_by_key(items, UWC_COUNT(items), sizeof(items[0])));
		for (size_t i = 1; i < UWC_COUNT(items); i++) {
			if (items[i - 1].key == items[i].key) {
				REQUIRE(items[i - 1].order < items[i].order);
				continue;
			}
			REQUIRE(items[i - 1].key < items[i].key);
			REQUIRE(uwc_count_up_to(items, UWC_COUNT(items), sizeof(items[0]),
						items[i].key - 1) == i);
		}
	}
}

static void a_cursor_stops_at_its_end(void)
{
	/* The numbers are from DWARF 5, tables 7.7 and 7.8. */
	const uint8_t bytes[] = { 0xb9, 0x64, 0xff, 0x7e, 1, 2, 3 };
	struct uwc_cursor cursor = uwc_cursor_over(bytes, sizeof(bytes), true);

	CHECK_EQ(uwc_take_leb128(&cursor, false), 12857);
	CHECK_EQ(uwc_take_leb128(&cursor, true), -129);
	CHECK_EQ(uwc_take_u16(&cursor), 0x102);
	CHECK(!cursor.failed);
	CHECK_EQ(uwc_take_u16(&cursor), 0);
	CHECK(cursor.failed);
}

int main(void)
{
	RUN(a_map_agrees_with_an_array);
	RUN(sorting_is_stable_and_searchable);
	RUN(a_cursor_stops_at_its_end);
	return check_done();
}
