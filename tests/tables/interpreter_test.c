/* SPDX-License-Identifier: MIT */
/* Plain CFI operations: random ones against libdw, epilogues, and discarded functions. */
#include "base/array.h"
#include "tests/tables/rows.h"

#define PROGRAMS 3000
#define PROGRAM_BYTES 128
#define FRAME_OF(bytes) DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, bytes

static size_t put_random_op(uint64_t *seed, uint8_t *at)
{
	static const uint8_t with_operands[][2] = {
		{ DW_CFA_advance_loc1, 1 },	{ DW_CFA_advance_loc2, 2 },
		{ DW_CFA_offset_extended, 2 },	{ DW_CFA_offset_extended_sf, 2 },
		{ DW_CFA_restore_extended, 1 }, { DW_CFA_undefined, 1 },
		{ DW_CFA_same_value, 1 },	{ DW_CFA_def_cfa, 2 },
		{ DW_CFA_def_cfa_sf, 2 },	{ DW_CFA_def_cfa_register, 1 },
		{ DW_CFA_def_cfa_offset, 1 },	{ DW_CFA_remember_state, 0 },
		{ DW_CFA_remember_state, 0 },	{ DW_CFA_restore_state, 0 },
		{ DW_CFA_GNU_args_size, 1 },	{ DW_CFA_AARCH64_negate_ra_state, 0 },
	};
	const uint8_t *op = with_operands[check_random(seed) % UWC_COUNT(with_operands)];
	uint8_t low = check_random(seed) % 34;

	at[1] = low;
	at[2] = check_random(seed) % 128;
	switch (check_random(seed) % 8) {
	case 0:
	case 1:
		at[0] = DW_CFA_advance_loc | low;
		return 1;
	case 2:
	case 3:
	case 4:
		at[0] = DW_CFA_offset | low;
		return 2;
	case 5:
		at[0] = DW_CFA_restore | low;
		return 1;
	default:
		at[0] = op[0];
		return 1 + op[1];
	}
}

static void random_operations_agree_with_libdw(void)
{
	uint64_t seed = 1;

	for (uint32_t id = UNWCORE_ARCH_X86_64; uwc_arch_by_id(id); id++) {
		size_t rows = 0;

		for (size_t program = 0; program < PROGRAMS; program++) {
			uint8_t ops[MAX_FDE_OPS];
			size_t size = 0;

			while (size < PROGRAM_BYTES)
				size += put_random_op(&seed, ops + size);
			if (program % 2)
				ops[check_random(&seed) % size] = (uint8_t)check_random(&seed);
			rows += check_interpreted_ops(uwc_arch_by_id(id), ops, size);
		}
		CHECK(rows > 5 * PROGRAMS);
	}
}

/* Each stretch pushes, saves a register, and leaves by an epilogue in the midst of the function. */
static void long_functions_agree_with_libdw(void)
{
	const size_t rows_per_stretch = 3;
	uint64_t seed = 2;

	for (size_t program = 0; program < 20; program++) {
		uint8_t ops[MAX_FDE_OPS];
		size_t size = 0, stretches = 0;

		for (; size < sizeof(ops) - 16; stretches++) {
			uint64_t bits = check_random(&seed);
			const uint8_t stretch[] = {
				FRAME_OF(bits & 0x78), DW_CFA_offset | (bits >> 8 & 15),
				bits >> 16 & 63,       DW_CFA_remember_state,
				FRAME_OF(8),	       DW_CFA_advance_loc | 1,
				DW_CFA_restore_state,  DW_CFA_nop
			};
			size_t taken = sizeof(stretch) - (bits >> 63);

			memcpy(ops + size, stretch, taken);
			size += taken;
		}
		CHECK_EQ(check_interpreted_ops(uwc_arch_by_id(UNWCORE_ARCH_X86_64), ops, size),
			 1 + rows_per_stretch * stretches);
	}
}

static bool has_epilogue(const uint8_t *ops, size_t size)
{
	const struct uwc_arch *arch = uwc_arch_by_id(UNWCORE_ARCH_X86_64);
	uint8_t bytes[64 + MAX_FDE_OPS];
	struct uwc_bytes section = write_section(arch, ops, size, bytes);
	struct uwc_cfi_source source = {
		arch, .is_eh_frame = true, .section = { .data = section.data, .size = section.size }
	};
	struct uwc_table *table = uwc_table_open_cfi(NULL, &source);

	REQUIRE(table);

	bool has = table->ops->read(table, 0).has_epilogue;

	table->ops->destroy(table);
	return has;
}

#define HAS_EPILOGUE(...)                                                                          \
	has_epilogue((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))
#define FRAME_ON_FP FRAME_OF(16), DW_CFA_advance_loc | 3, DW_CFA_def_cfa_register, 6

static void an_epilogue_gives_up_the_whole_frame(void)
{
	CHECK(HAS_EPILOGUE(FRAME_OF(16), FRAME_OF(8)));
	CHECK(HAS_EPILOGUE(FRAME_ON_FP, DW_CFA_advance_loc | 9, DW_CFA_def_cfa, 7, 8));
	CHECK(!HAS_EPILOGUE(DW_CFA_nop));
	CHECK(!HAS_EPILOGUE(FRAME_OF(8), FRAME_OF(16)));
	CHECK(!HAS_EPILOGUE(FRAME_ON_FP));
	/* Arguments are pushed and popped. */
	CHECK(!HAS_EPILOGUE(FRAME_OF(16), FRAME_OF(32), FRAME_OF(16)));
}

/* Some linkers move the FDEs of discarded functions to the last address. */
static void discarded_functions_hide_no_others(void)
{
	/* clang-format off */
	static const uint8_t section[] = {
		12, 0, 0, 0,  255, 255, 255, 255,  1, 0, 2, 0x7c, 14,  DW_CFA_def_cfa, 13, 0,
		12, 0, 0, 0,  0, 0, 0, 0,  255, 255, 255, 255,  8, 0, 0, 0,
		12, 0, 0, 0,  0, 0, 0, 0,  255, 255, 255, 255,  8, 0, 0, 0,
		12, 0, 0, 0,  0, 0, 0, 0,  0, CODE_START >> 8, 0, 0,  8, 0, 0, 0
	};
	/* clang-format on */
	struct uwc_cfi_source source = { uwc_arch_by_id(UNWCORE_ARCH_ARM),
					 .section = { .data = section, .size = sizeof(section) } };
	struct uwc_table *table = uwc_table_open_cfi(NULL, &source);

	REQUIRE(table);
	CHECK_EQ(table->ops->start(table, 0), CODE_START);
	CHECK_EQ(table->ops->read(table, 0).function.end, CODE_START + 8);
	table->ops->destroy(table);
}

int main(void)
{
	elf_version(EV_CURRENT);
	RUN(random_operations_agree_with_libdw);
	RUN(long_functions_agree_with_libdw);
	RUN(an_epilogue_gives_up_the_whole_frame);
	RUN(discarded_functions_hide_no_others);
	return check_done();
}
