/* SPDX-License-Identifier: MIT */
/* Perf maps and jitdump files that are written here, byte by byte. */
#include <unistd.h>

#include "base/array.h"
#include "store/lock.h"
#include "tables/jit/file.h"
#include "tests/support/scratch.h"

#define SECOND UINT64_C(1000000000)
#define CIE_BYTES 24
#define FDE_BYTES 20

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

static void open_module(const char *map, const char *jitdump, int64_t recording_end)
{
	struct unwcore_module_id id = { sizeof(id), UNWCORE_MODULE_JIT, .path = map,
					.jitdump_path = jitdump, .recording_end = recording_end };
	unwcore_module *module;

	close_files();
	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	binary = uwc_module_lock(module);
	REQUIRE(binary);
}

static void open_files(const char *map, const char *jitdump)
{
	open_module(map, jitdump, 0);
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

static void put_biased_lines(uint64_t addr, uint64_t bias)
{
	begin_record(2, 0);
	put(addr, 8);
	put(2, 8);
	for (unsigned i = 0; i < 2; i++) {
		put(addr + bias + 4 * i, 8);
		put(10 + i, 4);
		put(0, 4);
		put_bytes(i ? "\xff" : "a.js", i ? 2 : 5);
	}
	end_record();
}

static void put_lines(uint64_t addr)
{
	put_biased_lines(addr, 0);
}

static void put_cie(void)
{
	static const uint8_t cie[CIE_BYTES] = { 20,   0,    0,	 0, 0,	  0,	0,  0,
						1,    'z',  'R', 0, 1,	  0x78, 16, 1,
						0x1b, 0x0c, 7,	 8, 0x90, 1,	0,  0 };

	put_bytes(cie, sizeof(cie));
}

/* For 12 bytes of code, `distance` before the CIE, whose first instruction moves the CFA. */
static void put_fde(unsigned index, int32_t distance, uint8_t cfa_offset)
{
	int32_t offset = CIE_BYTES + FDE_BYTES * index;

	put(FDE_BYTES - 4, 4);
	put(offset + 4, 4);
	put(-(distance + offset + 8), 4);
	put(12, 4);
	put_bytes("\x00\x44\x0e", 3);
	put(cfa_offset, 1);
}

static void put_unwind(int32_t distance)
{
	begin_record(4, 0);
	put(CIE_BYTES + FDE_BYTES + 4 + 8, 8);
	put(8, 8);
	put(0, 8);
	put_cie();
	put_fde(0, distance, 32);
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

static uint32_t line_at(uint64_t addr)
{
	struct uwc_jit_function function;

	return uwc_jit_function(binary, addr, 0, &function) ? function.line : 0;
}

static void llvm_writes_a_batch_with_biased_lines(void)
{
	const uint64_t code = 0x7f0000001000, eh_frame = code + 0x5000;

	begin_dump(false, 0);
	begin_record(4, 0);
	put(12 + CIE_BYTES + 2 * FDE_BYTES, 8);
	put(12, 8);
	put(0, 8);
	put_bytes("\x01\x0c\xff\xff", 4);
	put(eh_frame, 8);
	put_cie();
	put_fde(0, 0x5000, 32);
	put_fde(1, 0x5000 - 16, 48);
	end_record();
	put_biased_lines(code, 0x40);
	put_biased_lines(code + 16, 0x40);
	put_load(SECOND, code, 12, "first");
	put_load(SECOND, code + 16, 12, "second");
	put_load(5 * SECOND, code + 2, 8, "without data");
	open_dump();
	CHECK_EQ(cfa_offset_at(code + 5, SECOND), 32);
	CHECK_EQ(cfa_offset_at(code + 21, SECOND), 48);
	CHECK_EQ(cfa_offset_at(code + 5, 5 * SECOND), -1);
	CHECK_EQ(line_at(code), 10);
	CHECK_EQ(line_at(code + 19), 10);
	CHECK_EQ(line_at(code + 20), 11);
}

static void lines_that_merely_start_late_have_no_bias(void)
{
	begin_dump(false, 0);
	put_lines(0x1000);
	put_load(1, 0x1000, 128, "first");
	put_biased_lines(0x2000, 0x40);
	put_load(1, 0x2000, 128, "second");
	open_dump();
	CHECK_EQ(line_at(0x2004), 0);
	CHECK_EQ(line_at(0x2040), 10);
}

static struct uwc_jit_status status_now(void)
{
	struct uwc_jit_status status;

	uwc_jit_get_status(binary, &status);
	return status;
}

static void a_dump_cut_anywhere_is_torn_and_not_corrupt(void)
{
	write_history(false, 0);
	put_unwind(16);
	while (--dump.size > 0) {
		open_dump();

		enum uwc_jit_condition condition = status_now().dump.condition;

		CHECK(condition == UWC_JIT_TORN || condition == UWC_JIT_WHOLE);
		if (dump.size > dump.record)
			CHECK_EQ(condition, UWC_JIT_TORN);
	}
}

static void a_corrupt_record_costs_only_itself(void)
{
	static const uint32_t wrong_sizes[] = { 0, 7, 60, 131, 5000, UINT32_MAX };
	size_t starts[4];

	for (size_t turn = 0; turn < UWC_COUNT(wrong_sizes) * UWC_COUNT(starts); turn++) {
		size_t spoilt = turn % UWC_COUNT(starts);

		begin_dump(false, 0);
		for (size_t i = 0; i < UWC_COUNT(starts); i++) {
			put_load(1, 0x1000 * (i + 1), 32, (char[]){ 'a' + i, 0 });
			starts[i] = dump.record;
		}

		size_t size = dump.size;

		dump.size = starts[spoilt] + 4;
		put(wrong_sizes[turn / UWC_COUNT(starts)], 4);
		dump.size = size;
		open_dump();
		CHECK_EQ(status_now().dump.condition, UWC_JIT_CORRUPT);
		for (size_t i = 0; i < UWC_COUNT(starts); i++)
			if (i != spoilt)
				CHECK_EQ(name_at(0x1000 * (i + 1), 0)[0], 'a' + i);
	}
}

static void a_writer_may_fill_in_the_zeros_at_the_end(void)
{
	static const uint8_t zeros[256];

	begin_dump(false, 0);
	put_load(SECOND, 0x1000, 16, "first");

	size_t end = dump.size;

	put_bytes(zeros, sizeof(zeros));
	scratch_write("dump", "wb", dump.bytes, dump.size);
	open_module(NULL, "dump", UWC_STILL_RECORDING);
	CHECK_STR(name_at(0x1000, 2 * SECOND), "first");
	dump.size = end;
	put_load(3 * SECOND, 0x1000, 16, "second");
	scratch_write("dump", "r+b", dump.bytes, dump.size);
	CHECK_STR(name_at(0x1000, 4 * SECOND), "second");
	CHECK_EQ(status_now().dump.condition, UWC_JIT_WHOLE);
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

/* The loads come in portions, below the address `span`, and up to `disorder` too early. */
static void compare_with_a_linear_search(uint64_t span, uint64_t disorder)
{
	enum {
		LOADS = 5000
	};
	static struct uwc_jit_load written[LOADS];
	static struct uwc_jit_code bodies[LOADS];
	struct uwc_jit_loads loads = { 0 };
	uint64_t seed = 3, wrong = 0;

	for (size_t count = 1; count <= LOADS; count++) {
		uint64_t start = check_random(&seed) % span, size = 1 + check_random(&seed) % 8;
		uint64_t time = 100 + count - check_random(&seed) % disorder;

		written[count - 1] =
			(struct uwc_jit_load){ time, { start, start + size }, &bodies[count - 1] };
		REQUIRE(uwc_jit_loads_add(NULL, &loads, start, size, time, &bodies[count - 1]) ==
			0);
		if (check_random(&seed) % 3)
			continue;
		REQUIRE(uwc_jit_loads_index(NULL, &loads) == 0);

		uint64_t addr = written[check_random(&seed) % count].range.start +
				check_random(&seed) % 8,
			 asked = 100 + check_random(&seed) % count;
		struct uwc_jit_match match = uwc_jit_loads_match(&loads, addr, asked);
		const struct uwc_jit_load *last = NULL;
		uint64_t last_time = UINT64_MAX;

		for (const struct uwc_jit_load *load = written; load < written + count; load++)
			if (uwc_range_has(load->range, addr) && load->time > asked)
				last_time = UWC_MIN(last_time, load->time - 1);
			else if (uwc_range_has(load->range, addr) &&
				 (!last || load->time >= last->time))
				last = load;
		if (last)
			wrong += !match.load || match.load->body != last->body ||
				 match.last_time != last_time;
		else
			wrong += !match.load != (last_time == UINT64_MAX);
	}
	CHECK_EQ(wrong, 0);
	uwc_jit_loads_clear(NULL, &loads);
}

static void the_index_agrees_with_a_linear_search(void)
{
	compare_with_a_linear_search(3000, 40);
	/* Here most addresses are used once. */
	compare_with_a_linear_search(100000, 40);
	compare_with_a_linear_search(100000, 1);
}

/* Looking at every load of the address, or sorting all for each new one, would take an hour. */
static void heavy_reuse_of_an_address_is_not_quadratic(void)
{
	const uint64_t count = 100000;
	struct uwc_jit_loads loads = { 0 };
	uint64_t wrong = 0;

	REQUIRE(uwc_jit_loads_add(NULL, &loads, 0xff0, 16, 1, NULL) == 0);
	for (uint64_t time = 2; time <= count; time++) {
		REQUIRE(uwc_jit_loads_add(NULL, &loads, 0x1000, time, time, NULL) == 0);
		REQUIRE(uwc_jit_loads_index(NULL, &loads) == 0);
		wrong += uwc_jit_loads_match(&loads, 0xfff, time).load->time != 1;
		wrong += uwc_jit_loads_match(&loads, 0x1000, time / 2 + 1).load->time !=
			 time / 2 + 1;
	}
	CHECK_EQ(wrong, 0);
	/* A search skips a group by one range, however many loads that has. */
	for (unsigned i = 0; i < UWC_JIT_LEVELS; i++)
		CHECK_EQ(loads.levels[i].ranges.count, loads.levels[i].group_ends.count);
	uwc_jit_loads_clear(NULL, &loads);
}

static struct unwcore_name public_name(unwcore_module *module, uint64_t addr, uint64_t time)
{
	static char symbol[16];
	struct unwcore_frame frame = { .module = module, .vaddr = addr };
	struct unwcore_naming_options options = { sizeof(options), .time = time };
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;

	REQUIRE(unwcore_symbolize(&frame, 1, sizeof(frame), &options, &names) == 0);
	REQUIRE(unwcore_names_get(names, 0, 0, &name) == 0);
	snprintf(symbol, sizeof(symbol), "%s", name.symbol ? name.symbol : "");
	name.symbol = symbol;
	unwcore_names_free(names);
	return name;
}

/* The budget holds only one module, so each question evicts the other. */
static void a_running_process_is_followed_through_evictions(void)
{
	struct unwcore_store_options options = { sizeof(options), .byte_budget = 1 };
	struct unwcore_module_id id = { sizeof(id), UNWCORE_MODULE_JIT, .pid = getpid(),
					.path = "absent" };
	struct unwcore_store_counters counters = { .size = sizeof(counters) };
	unwcore_module *without_files, *module;

	close_files();
	REQUIRE(unwcore_store_new(&options, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &without_files) == 0);
	id.jitdump_path = "dump";
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	begin_dump(false, 0);
	for (uint64_t time = 10; time < 50; time += 10) {
		char wanted[] = { 'a' + time / 10, 0 };

		put_load(time, 0x1000, 16, wanted);
		scratch_write("dump", "wb", dump.bytes, dump.size);

		struct unwcore_name name = public_name(module, 0x1000, time + 1);

		CHECK_STR(name.symbol, wanted);
		CHECK_EQ(name.last_time, time + 1);
		CHECK_EQ(name.unnamed, UNWCORE_UNNAMED_NONE);
		CHECK_EQ(public_name(without_files, 0x1000, time).unnamed,
			 UNWCORE_UNNAMED_NO_JIT_FILE);
		CHECK_STR(public_name(module, 0x1000, 11).symbol, "b");
		CHECK_EQ(public_name(module, 0x2000, time).unnamed, UNWCORE_UNNAMED_NO_JIT_CODE);
	}
	REQUIRE(unwcore_store_get_counters(store, &counters) == 0);
	CHECK(counters.evictions >= 4);
}

static void without_host_files_a_running_pid_is_a_strangers(void)
{
	struct unwcore_store_options options = { sizeof(options), .recording_dir = ".",
						 .flags = UNWCORE_STORE_NO_HOST_FILES };
	struct unwcore_module_id id = { sizeof(id), UNWCORE_MODULE_JIT, .pid = getpid(),
					.path = "map" };
	unwcore_module *module;

	close_files();
	scratch_write("map", "wb", "1000 10 f\n", strlen("1000 10 f\n"));
	REQUIRE(unwcore_store_new(&options, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	CHECK_STR(public_name(module, 0x1000, 5).symbol, "f");
	CHECK_EQ(public_name(module, 0x1000, 5).last_time, UINT64_MAX);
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
	RUN(llvm_writes_a_batch_with_biased_lines);
	RUN(lines_that_merely_start_late_have_no_bias);
	RUN(a_dump_cut_anywhere_is_torn_and_not_corrupt);
	RUN(a_corrupt_record_costs_only_itself);
	RUN(a_writer_may_fill_in_the_zeros_at_the_end);
	RUN(a_live_map_may_grow_or_be_rewritten_replaced_or_deleted);
	RUN(a_growing_map_is_read_once);
	RUN(the_index_agrees_with_a_linear_search);
	RUN(heavy_reuse_of_an_address_is_not_quadratic);
	RUN(a_running_process_is_followed_through_evictions);
	RUN(without_host_files_a_running_pid_is_a_strangers);
	close_files();
	return check_done();
}
