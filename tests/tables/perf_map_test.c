/* SPDX-License-Identifier: MIT */
/* Perf maps, finished and growing. */
#include "base/array.h"
#include "tests/tables/jit_module.h"

static void open_map(const char *text)
{
	scratch_write("map", "w", text, strlen(text));
	open_files("map", NULL);
}

static void maps_as_runtimes_and_editors_write_them(void)
{
	open_map("\xef\xbb\xbf"
		 "1000 10 JS:*f /a b.js:1\r\n"
		 "0x00002000 0X1F py::g\n"
		 "\n# a note\nrest of a name\n"
		 "  3000\t10 \t tabs  \n"
		 "ffffffffffffffff 10 wraps\n10000000000004000 10 overflows\n5000 0 empty\n"
		 "1008 4 later\n"
		 "6000 1");
	CHECK_STR(name_at(0x1000, 0), "JS:*f /a b.js:1");
	CHECK_STR(name_at(0x100b, 7), "later");
	CHECK_STR(name_at(0x100c, 0), "JS:*f /a b.js:1");
	CHECK_STR(name_at(0x201e, 0), "py::g");
	CHECK_STR(name_at(0x3000, 0), "tabs");
	for (uint64_t addr = 0x4000; addr <= 0x6000; addr += 0x1000)
		CHECK_STR(name_at(addr, 0), "");
	CHECK_STR(name_at(0x1010, 0), "");
	CHECK_STR(name_at(1, 0), "");

	scratch_write("map", "a", "0 finished", 10);
	CHECK_STR(name_at(0x600f, 0), "finished");
}

static void a_long_name_is_cut_and_hides_nothing(void)
{
	static char text[200000];

	for (size_t at = 0; at < sizeof(text); at++)
		text[at] = "2 "[at % 2];
	text[0] = '9';
	text[2] = '1';
	memcpy(text + sizeof(text) - 12, "\n20 1 after", 12);
	open_map(text);
	CHECK_EQ(strlen(name_at(9, 0)), UWC_JIT_MAX_NAME);
	CHECK_STR(name_at(2, 0), "");
	CHECK_STR(name_at(0x20, 0), "after");
}

static void random_maps_agree_with_painting(void)
{
	enum {
		LINES = 9000,
		SPAN = 200000,
		LONGEST = 64
	};
	static unsigned painted[SPAN + LONGEST];
	FILE *file = fopen("map", "w");
	uint64_t seed = 1, wrong = 0;

	REQUIRE(file);
	for (unsigned line = 1; line <= LINES; line++) {
		unsigned start = check_random(&seed) % SPAN, size = check_random(&seed) % LONGEST;

		fprintf(file, "%x %x %u\n", start, size, line);
		while (size--)
			painted[start + size] = line;
	}
	fclose(file);
	open_files("map", NULL);
	for (size_t addr = 0; addr < UWC_COUNT(painted); addr += 7)
		wrong += strtoul(name_at(addr, 0), NULL, 10) != painted[addr];
	CHECK_EQ(wrong, 0);
}

static void a_live_map_may_grow_or_be_rewritten_replaced_or_deleted(void)
{
	struct uwc_jit_function function;

	scratch_write("map", "w", "1000 10 a\n", 10);
	open_module("map", NULL, UWC_STILL_RECORDING);
	REQUIRE(uwc_jit_function(binary, 0x1000, 1, &function));
	CHECK_EQ(function.last_time, 1);
	scratch_write("map", "a", "1000 10 b\n", 10);
	CHECK_STR(name_at(0x1000, 2), "b");
	scratch_write("map", "w", "2000 10 c\n3000 10 d\n4000 10 e\n", 30);
	CHECK_STR(name_at(0x2000, 3), "c");
	CHECK_STR(name_at(0x1000, 3), "");
	scratch_write("other", "w", "2000 10 f\n", 10);
	REQUIRE(rename("other", "map") == 0);
	CHECK_STR(name_at(0x2000, 4), "f");
	REQUIRE(remove("map") == 0);
	CHECK_STR(name_at(0x2000, 5), "f");
}

/* Reading the whole file for each line would charge the account for the same names again. */
static void a_growing_map_is_read_once(void)
{
	enum {
		LINES = 2000
	};
	FILE *file = fopen("map", "w");
	size_t wrong = 0;

	REQUIRE(file);
	open_module("map", NULL, UWC_STILL_RECORDING);
	for (unsigned line = 1; line <= LINES; line++) {
		fprintf(file, "1000 %x %u\n", line, line);
		fflush(file);
		wrong += strtoul(name_at(0x1000, line), NULL, 10) != line;
	}
	fclose(file);
	CHECK_EQ(wrong, 0);
	CHECK(binary->account.bytes < (size_t)LINES * 256);
}

int main(void)
{
	scratch_enter();
	RUN(maps_as_runtimes_and_editors_write_them);
	RUN(a_long_name_is_cut_and_hides_nothing);
	RUN(random_maps_agree_with_painting);
	RUN(a_live_map_may_grow_or_be_rewritten_replaced_or_deleted);
	RUN(a_growing_map_is_read_once);
	close_files();
	return check_done();
}
