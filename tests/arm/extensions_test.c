/* SPDX-License-Identifier: MIT */
/* The newer parts of AArch64. The words are what llvm-mc 22 makes of each text. */
#include "arch/aarch64/target.h"
#include "tests/support/frames.h"
#include "tests/tables/rows.h"
#include "walk/walk.h"

#define VADDR 0x1000
#define PACM 0xd50324ff
#define PACIASP 0xd503233f
#define AUTIASP 0xd50323bf

static const struct uwc_arch *arch;

static struct uwc_insn decode(uint32_t word, uint32_t next)
{
	const uint32_t words[] = { htole32(word), htole32(next) };
	struct uwc_insn insn;

	REQUIRE(arch->decode((struct uwc_bytes){ (const uint8_t *)words, sizeof(words), VADDR }, 0,
			     &insn));
	return insn;
}

static void flows_and_clobbers_are_as_in_the_manual(void)
{
	/* clang-format off */
	static const struct {
		const char *text;
		uint32_t word;
		uint8_t flow;
		uint8_t flags;
		uint64_t clobbers;
	} cases[] = {
		{ "paciasppc", 0xdac1a3fe, .flags = UWC_INSN_ENTRY },
		{ "pacibsppc", 0xdac1a7fe, .flags = UWC_INSN_ENTRY },
		{ "pacnbiasppc", 0xdac183fe, .flags = UWC_INSN_ENTRY },
		{ "pacia171615", 0xdac18bfe, .flow = UWC_FLOW_NEXT },
		{ "autiasppc #-8", 0xf380005f, .flow = UWC_FLOW_NEXT },
		{ "autibsppcr x1", 0xdac1943e, .flow = UWC_FLOW_NEXT },
		{ "retaasppc #-8", 0x5500005f, .flow = UWC_FLOW_RETURN, .flags = UWC_INSN_INDIRECT },
		{ "retabsppcr x1", 0xd65f0fe1, .flow = UWC_FLOW_RETURN, .flags = UWC_INSN_INDIRECT },
		{ "addsvl sp, sp, #-1", 0x043f5fff, .clobbers = UWC_BIT(A64_SP) },
		{ "addspl sp, sp, #8", 0x047f591f, .clobbers = UWC_BIT(A64_SP) },
		{ "addpl x29, sp, #1", 0x047f503d, .clobbers = UWC_BIT(A64_FP) },
		{ "rdsvl x30, #1", 0x04bf583e, .clobbers = UWC_BIT(A64_LR) },
		{ "lastp x29, p0, p1.b", 0x2522803d, .clobbers = UWC_BIT(A64_FP) },
		{ "movt x30, zt0[8]", 0xc04c13fe, .clobbers = UWC_BIT(A64_LR) },
		{ "str z8, [sp, #1, mul vl]", 0xe58047e8, .flow = UWC_FLOW_NEXT },
		{ "ldr p4, [sp]", 0x858003e4, .flow = UWC_FLOW_NEXT },
		{ "st1d {z8.d-z11.d}, pn8, [sp]", 0xa060e3e8, .flow = UWC_FLOW_NEXT },
		{ "fcvtzs s29, d0", 0x1e76001d, .flow = UWC_FLOW_NEXT },
		{ "scvtf d30, s0", 0x1e7c001e, .flow = UWC_FLOW_NEXT },
		{ "cbgt x1, #3, #16", 0xf5018081, .flow = UWC_FLOW_JUMP, .flags = UWC_INSN_CONDITIONAL },
	};
	/* clang-format on */

	for (size_t i = 0; i < UWC_COUNT(cases); i++) {
		struct uwc_insn insn = decode(cases[i].word, 0);

		if (!CHECK_EQ(insn.flow, cases[i].flow) || !CHECK_EQ(insn.flags, cases[i].flags) ||
		    !CHECK_EQ(insn.clobbers, cases[i].clobbers))
			printf("# in %s\n", cases[i].text);
	}
	CHECK_EQ(decode(0x74c2bfc1, 0).target, VADDR - 8); /* cbbeq w1, w2, #-8 */
	CHECK_EQ(decode(0xd65f0fe1, 0).ops[0].base, A64_LR);
	CHECK_EQ(decode(PACM, PACIASP).flags, UWC_INSN_ENTRY);
	CHECK_EQ(decode(PACM, AUTIASP).flags, 0);
}

/* The assembler moves what comes before a function's first instruction into the CIE. */
static void a_cie_may_have_tags_the_b_key_and_a_signing_state(void)
{
	/* clang-format off */
	static const uint8_t section[] = {
		20, 0, 0, 0,  0, 0, 0, 0,  1, 'z', 'R', 'B', 'G', 0,  4, 0x78, A64_LR, 1, DW_EH_PE_udata4,
		DW_CFA_def_cfa, A64_SP, 0,  0x2c, DW_CFA_nop,
		16, 0, 0, 0,  28, 0, 0, 0,  0, CODE_START >> 8, 0, 0,  8, 0, 0, 0,  0,
		DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16
	};
	/* clang-format on */
	struct uwc_fde_reader reader = { arch, true,
					 .section = { .data = section, .size = sizeof(section) } };

	/* Both the interpreter and libdw have to give both rows. */
	CHECK_EQ(check_interpreted_rows(&reader, 24), 2);
}

static void load(const unwcore_space *space, const struct unwcore_sample *sample,
		 struct uwc_walk *walk, struct uwc_regs *regs)
{
	*walk = (struct uwc_walk){ .arch = arch, .space = space, .sample = sample };
	uwc_walk_load(walk, regs);
}

static void a_patch_counts_towards_the_size_of_addresses(void)
{
	const struct unwcore_sample sample = { 0 };
	unwcore_space *space, *patched;
	unwcore_store *store;
	struct uwc_regs regs;
	struct uwc_walk walk;

	REQUIRE(unwcore_store_new(NULL, &store) == 0);

	unwcore_module *module = get_module(store, frames_path(), NULL);
	const struct unwcore_mapping changes[] = { { UWC_BIT(50) - 4096, UWC_BIT(50), 0, module },
						   { UWC_BIT(51), UWC_BIT(51) + 4096, 0, NULL } };

	space = map_text(module);
	REQUIRE(uwc_space_patch(space, changes, UWC_COUNT(changes), &patched) == 0);
	load(space, &sample, &walk, &regs);
	CHECK_EQ(walk.stack.signature_bits, -UWC_BIT(47));
	load(patched, &sample, &walk, &regs);
	CHECK_EQ(walk.stack.signature_bits, -UWC_BIT(50));
	unwcore_space_unref(patched);
	unwcore_space_unref(space);
	unwcore_store_free(store);
}

static uint64_t vg_of(uint64_t reg_mask, uint64_t value)
{
	static const unwcore_space space;
	uint64_t values[UWC_SAMPLE_REGS] = { [UNWCORE_AARCH64_VG] = value };
	struct uwc_regs regs;
	struct uwc_walk walk;

	load(&space, &(struct unwcore_sample){ .regs = values, .reg_mask = reg_mask }, &walk,
	     &regs);
	return regs.vg;
}

static void vg_is_taken_only_if_given_and_possible(void)
{
	CHECK_EQ(vg_of(UWC_BIT(UNWCORE_AARCH64_VG), 4), 4);
	CHECK_EQ(vg_of(UWC_BIT(A64_REGS) - 1, 4), 0);
	CHECK_EQ(vg_of(UWC_BIT(UNWCORE_AARCH64_VG), 3), 0);
	CHECK_EQ(vg_of(UWC_BIT(UNWCORE_AARCH64_VG), 64), 0);
	/* A program for the first release may set every bit, for an array that ends at the pc. */
	CHECK_EQ(vg_of(UINT64_MAX, 4), 0);
}

int main(void)
{
	arch = uwc_arch_by_id(UNWCORE_ARCH_AARCH64);
	elf_version(EV_CURRENT);
	RUN(flows_and_clobbers_are_as_in_the_manual);
	RUN(a_cie_may_have_tags_the_b_key_and_a_signing_state);
	RUN(a_patch_counts_towards_the_size_of_addresses);
	RUN(vg_is_taken_only_if_given_and_possible);
	return check_done();
}
