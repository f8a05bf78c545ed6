/* SPDX-License-Identifier: MIT */
/* Perf maps and jitdump files that are written here, byte by byte. */
#include "base/array.h"
#include "store/lock.h"
#include "tables/jit/file.h"
#include "tests/support/scratch.h"

#define SECOND UINT64_C(1000000000)

static unwcore_store *store;
static struct uwc_binary *binary;

static struct {
	uint8_t bytes[65536];
	size_t size;
	size_t record;
	bool big_endian;
} dump;

static void close_files(void)
{
	if (binary)
		uwc_module_unlock(binary);
	unwcore_store_free(store);
	binary = NULL;
	store = NULL;
}

static void open_files(const char *map, const char *jitdump)
{
	struct unwcore_module_id id = { sizeof(id), UNWCORE_MODULE_JIT, .path = map,
					.jitdump_path = jitdump };
	unwcore_module *module;

	close_files();
	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	binary = uwc_module_lock(module);
	REQUIRE(binary);
}

static void open_map(const char *text)
{
	scratch_write("map", "w", text, strlen(text));
	open_files("map", NULL);
}

static const char *name_at(uint64_t addr, uint64_t time)
{
	struct uwc_jit_function function;

	return uwc_jit_function(binary, addr, time, &function) ? function.name : "";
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

static void put(uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		dump.bytes[dump.size++] = value >> 8 * (dump.big_endian ? size - 1 - i : i);
}

static void put_bytes(const void *bytes, size_t size)
{
	memcpy(dump.bytes + dump.size, bytes, size);
	dump.size += size;
}

static void begin_dump(bool big_endian, uint64_t flags)
{
	dump.size = 0;
	dump.big_endian = big_endian;
	put(0x4a695444, 4);
	put(1, 4);
	put(40, 4);
	put(EM_X86_64, 4);
	put(0, 8);
	put(0, 8);
	put(flags, 8);
}

static void begin_record(uint32_t kind, uint64_t time)
{
	dump.record = dump.size;
	put(kind, 4);
	put(0, 4);
	put(time, 8);
}

static void end_record(void)
{
	size_t end = dump.size;

	dump.size = dump.record + 4;
	put(end - dump.record, 4);
	dump.size = end;
}

static void put_load(uint64_t time, uint64_t addr, uint64_t size, const char *name)
{
	begin_record(0, time);
	put(0, 8);
	put(addr, 8);
	put(addr, 8);
	put(size, 8);
	put((uint8_t)name[0], 8); /* the code index */
	put_bytes(name, strlen(name) + 1);
	while (size--)
		put(0x90, 1);
	end_record();
}

static void put_move(uint64_t time, uint64_t from, uint64_t to, uint64_t size, char index)
{
	begin_record(1, time);
	put(0, 8);
	put(to, 8);
	put(from, 8);
	put(to, 8);
	put(size, 8);
	put(index, 8);
	end_record();
}

static void put_lines(uint64_t addr)
{
	begin_record(2, 0);
	put(addr, 8);
	put(2, 8);
	for (unsigned i = 0; i < 2; i++) {
		put(addr + 4 * i, 8);
		put(10 + i, 4);
		put(0, 4);
		put_bytes(i ? "\xff" : "a.js", i ? 2 : 5);
	}
	end_record();
}

/* For 12 bytes of code, `distance` before it, whose first instruction makes the CFA rsp + 32. */
static void put_unwind(int32_t distance)
{
	static const uint8_t cie[] = { 20, 0,	 0,  0, 0,    0,    0, 0, 1,	'z', 'R', 0,
				       1,  0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1,   0,	  0 };

	begin_record(4, 0);
	put(48 + 8, 8);
	put(8, 8);
	put(0, 8);
	put_bytes(cie, sizeof(cie));
	put(16, 4);
	put(sizeof(cie) + 4, 4);
	put(-(distance + sizeof(cie) + 8), 4);
	put(12, 4);
	put_bytes("\x00\x44\x0e\x20", 4);
	put(0, 4);
	put(0, 8); /* in place of the header */
	end_record();
}

static void open_dump(void)
{
	scratch_write("dump", "wb", dump.bytes, dump.size);
	open_files(NULL, "dump");
}

static void write_history(bool big_endian, uint64_t flags)
{
	begin_dump(big_endian, flags);
	put_lines(0x1000);
	put_load(100 * SECOND, 0x1000, 16, "first");
	begin_record(77, 0);
	end_record();
	put_move(101 * SECOND, 0x1000, 0x2000, 16, 'f');
	put_load(102 * SECOND, 0x1000, 8, "second");
}

static void addresses_are_reused_in_both_byte_orders(void)
{
	struct uwc_jit_function function;

	for (int big_endian = 0; big_endian < 2; big_endian++) {
		write_history(big_endian, 0);
		open_dump();
		CHECK_STR(name_at(0x1000, 100 * SECOND - 5), "first");
		CHECK_STR(name_at(0x1000, 102 * SECOND), "second");
		CHECK_STR(name_at(0x1000, 0), "second");
		REQUIRE(uwc_jit_function(binary, 0x1003, 101 * SECOND, &function));
		CHECK_EQ(function.last_time, 102 * SECOND - 1);
		CHECK_EQ(function.line, 10);
		REQUIRE(uwc_jit_function(binary, 0x2004, 101 * SECOND, &function));
		CHECK_STR(function.name, "first");
		CHECK_STR(function.file, "a.js");
		CHECK_EQ(function.line, 11);
		CHECK(function.first_time == 0 && function.last_time == UINT64_MAX);
	}
}

static void on_another_clock_the_latest_code_is_meant(void)
{
	write_history(false, 0);
	open_dump();
	CHECK_STR(name_at(0x1000, 5 * SECOND), "second");
	write_history(false, 1);
	open_dump();
	CHECK_STR(name_at(0x1000, 101 * SECOND), "second");
}

/* Callers keep an answer for the times that it names, so it has to be the same throughout. */
static void an_answer_holds_for_its_times(void)
{
	uint64_t seed = 2;

	begin_dump(false, 0);
	for (char name[] = "A"; name[0] < 'z'; name[0]++)
		put_load((8 + check_random(&seed) % 8) * SECOND / 4, check_random(&seed) % 200,
			 check_random(&seed) % 16, name);
	open_dump();
	for (unsigned turn = 0; turn < 4000; turn++) {
		uint64_t addr = turn % 200, time = check_random(&seed) % 20 * SECOND / 4;
		struct uwc_jit_function function;

		if (!uwc_jit_function(binary, addr, time, &function))
			continue;
		CHECK(function.first_time <= time && time <= function.last_time);
		CHECK_STR(name_at(addr, function.first_time), function.name);
		CHECK_STR(name_at(addr, function.last_time), function.name);
	}
}

static void a_cut_dump_gives_its_whole_records_and_later_the_rest(void)
{
	size_t size;

	write_history(false, 0);
	size = dump.size;
	for (dump.size = 0; dump.size < size; dump.size++) {
		open_dump();
		CHECK_STR(name_at(0x2000, 0), dump.size >= dump.record ? "first" : "");
		scratch_write("dump", "ab", dump.bytes + dump.size, size - dump.size);
		CHECK_STR(name_at(0x9000, 0), "");
		CHECK_STR(name_at(0x1000, 0), "second");
	}
}

static int32_t cfa_offset_at(uint64_t addr, uint64_t time)
{
	struct uwc_row row;
	bool timeless;

	return uwc_jit_rule(binary, uwc_arch_by_elf(EM_X86_64, 8), addr, time, &row, &timeless)
		       ? row.rule.cfa.offset
		       : -1;
}

static void unwind_data_belongs_to_the_next_load(void)
{
	for (int32_t distance = 16; distance <= 32; distance += 16) {
		begin_dump(false, 0);
		put_unwind(distance);
		put_load(10 * SECOND, 0x7f0000001000, 12, "framed");
		put_load(11 * SECOND, 0x7f0000002000, 12, "plain");
		put_move(12 * SECOND, 0x7f0000001000, 0x7f0000002000, 12, 'f');
		open_dump();
		CHECK_EQ(cfa_offset_at(0x7f0000001003, 0), 8);
		CHECK_EQ(cfa_offset_at(0x7f0000001004, 0), 32);
		CHECK_EQ(cfa_offset_at(0x7f0000002004, 11 * SECOND), -1);
		CHECK_EQ(cfa_offset_at(0x7f0000002004, 12 * SECOND), 32);
		CHECK_EQ(cfa_offset_at(0x7f0000002004, SECOND), -1);
	}
}

int main(void)
{
	scratch_enter();
	RUN(maps_as_runtimes_and_editors_write_them);
	RUN(a_long_name_is_cut_and_hides_nothing);
	RUN(random_maps_agree_with_painting);
	RUN(addresses_are_reused_in_both_byte_orders);
	RUN(on_another_clock_the_latest_code_is_meant);
	RUN(an_answer_holds_for_its_times);
	RUN(a_cut_dump_gives_its_whole_records_and_later_the_rest);
	RUN(unwind_data_belongs_to_the_next_load);
	close_files();
	return check_done();
}
