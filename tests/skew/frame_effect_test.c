/* SPDX-License-Identifier: MIT */
/* The x86_64 fixup hook, on each kind of instruction that changes a frame. */
#include "arch/frame_effect.h"
#include "tests/support/check.h"
#include "unwcore.h"

#define CODE(text) ((struct uwc_bytes){ (const uint8_t *)(text), sizeof(text) - 1, 0x1000 })
#define SP UNWCORE_X86_64_RSP
#define BP UNWCORE_X86_64_RBP

static struct uwc_frame_effect effect_of(struct uwc_bytes code)
{
	const struct uwc_arch *arch = uwc_arch_by_id(UNWCORE_ARCH_X86_64);
	struct uwc_frame_effect effect;
	struct uwc_insn insn;

	REQUIRE(arch->decode(code, 0, &insn));
	uwc_arch_frame_effect(arch, &insn, &effect);
	CHECK_EQ(effect.length, code.size);
	return effect;
}

static void sp_moves_as_the_manual_says(void)
{
	const struct {
		const char *name;
		struct uwc_bytes code;
		int repair;
		int base;
		int offset;
	} cases[] = {
		{ "push rbx", CODE("\x53"), UNWCORE_REPAIR_PUSH, SP, -8 },
		{ "push ax", CODE("\x66\x50"), UNWCORE_REPAIR_PUSH, SP, -2 },
		{ "push 1", CODE("\x6a\x01"), UNWCORE_REPAIR_PUSH, SP, -8 },
		{ "pushfq", CODE("\x9c"), UNWCORE_REPAIR_PUSH, SP, -8 },
		{ "enter 16, 0", CODE("\xc8\x10\x00\x00"), UNWCORE_REPAIR_PUSH, SP, -24 },
		{ "pop r12", CODE("\x41\x5c"), UNWCORE_REPAIR_POP, SP, 8 },
		{ "pop [rax]", CODE("\x8f\x00"), UNWCORE_REPAIR_POP, SP, 8 },
		{ "sub rsp, 24", CODE("\x48\x83\xec\x18"), UNWCORE_REPAIR_ADJUST, SP, -24 },
		{ "sub rsp, -128", CODE("\x48\x83\xec\x80"), UNWCORE_REPAIR_ADJUST, SP, 128 },
		{ "lea rsp, [rbp-16]", CODE("\x48\x8d\x65\xf0"), UNWCORE_REPAIR_ADJUST, BP, -16 },
		{ "leave", CODE("\xc9"), UNWCORE_REPAIR_BASE, BP, 8 },
		{ "call rax", CODE("\xff\xd0"), UNWCORE_REPAIR_CALL, SP, -8 },
		{ "ret", CODE("\xc3"), UNWCORE_REPAIR_RETURN, SP, 8 },
		{ "ret 16", CODE("\xc2\x10\x00"), UNWCORE_REPAIR_RETURN, SP, 24 },
		{ "mov rbp, rsp", CODE("\x48\x89\xe5"), UNWCORE_REPAIR_NONE, SP, 0 },
		{ "mov [rsp], rax", CODE("\x48\x89\x04\x24"), UNWCORE_REPAIR_NONE, SP, 0 },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct uwc_frame_effect effect = effect_of(cases[i].code);

		if (!CHECK_EQ(effect.repair, cases[i].repair) ||
		    !CHECK_EQ(effect.sp_base, cases[i].base) ||
		    !CHECK_EQ(effect.sp_offset, cases[i].offset))
			printf("# in %s\n", cases[i].name);
	}
}

static void a_computed_sp_is_unknown(void)
{
	CHECK_EQ(effect_of(CODE("\x48\x83\xe4\xe0")).sp_base, UWC_NO_REG); /* and rsp, -32 */
	CHECK_EQ(effect_of(CODE("\x48\x29\xc4")).sp_base, UWC_NO_REG);	   /* sub rsp, rax */
	CHECK_EQ(effect_of(CODE("\x5c")).sp_base, UWC_NO_REG);		   /* pop rsp */
}

static void a_branch_names_its_target_or_its_slot(void)
{
	CHECK_EQ(effect_of(CODE("\xe8\x10\x00\x00\x00")).target, 0x1015);
	CHECK_EQ(effect_of(CODE("\xff\x25\x10\x00\x00\x00")).target, 0x1016);
	CHECK_EQ(effect_of(CODE("\xff\x50\x10")).target, 0);
}

static bool same_effect(const struct uwc_frame_effect *one, const struct uwc_frame_effect *other)
{
	return one->target == other->target && one->overwrites == other->overwrites &&
	       one->sp_offset == other->sp_offset && one->sp_base == other->sp_base &&
	       one->length == other->length && one->flow == other->flow &&
	       one->flags == other->flags && one->repair == other->repair;
}

static void the_quick_effect_is_that_of_the_decoder(void)
{
	static const uint8_t prefixes[] = { 0x66, 0x64, 0xf2, 0xf3 };
	const struct uwc_arch *arch = uwc_arch_by_id(UNWCORE_ARCH_X86_64);
	unsigned known = 0, refused = 0, differences = 0;
	uint64_t seed = 1;

	for (unsigned round = 0; round < 200000 && differences < 10; round++) {
		uint64_t words[2] = { check_random(&seed), check_random(&seed) };
		uint64_t choice = check_random(&seed);
		struct uwc_bytes code = { (uint8_t *)words, UWC_MAX_INSN_BYTES, 0x1000 };
		uint8_t *at = (uint8_t *)words;
		struct uwc_frame_effect quick, full;
		struct uwc_insn insn;

		if (choice % 3 == 0)
			*at++ = prefixes[choice >> 8 & 3];
		if (choice & 1 << 10)
			*at++ = 0x40 | (choice >> 12 & 15);
		if (choice & 1 << 11)
			*at = 0x0f;
		if (!arch->scanner->quick_effect(code, &quick))
			continue;
		known++;
		if (!arch->decode(code, 0, &insn)) {
			refused++;
			continue;
		}
		uwc_arch_frame_effect(arch, &insn, &full);
		if (!same_effect(&quick, &full)) {
			printf("# %016" PRIx64 " differs\n", __builtin_bswap64(words[0]));
			differences++;
		}
	}
	CHECK(known > 80000);
	CHECK(refused < known / 8);
	CHECK_EQ(differences, 0);
}

int main(void)
{
	RUN_WITH_ZYDIS(sp_moves_as_the_manual_says);
	RUN_WITH_ZYDIS(a_computed_sp_is_unknown);
	RUN_WITH_ZYDIS(a_branch_names_its_target_or_its_slot);
	RUN_WITH_ZYDIS(the_quick_effect_is_that_of_the_decoder);
	return check_done();
}
