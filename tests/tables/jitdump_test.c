/* SPDX-License-Identifier: MIT */
/* Jitdumps, whole, damaged and growing, and the JIT files of a process that still runs. */
#include <unistd.h>

#include "base/array.h"
#include "tests/tables/jit_module.h"
#include "tests/tables/jitdump_writer.h"

#define SECOND UINT64_C(1000000000)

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
	RUN(a_running_process_is_followed_through_evictions);
	RUN(without_host_files_a_running_pid_is_a_strangers);
	close_files();
	return check_done();
}
