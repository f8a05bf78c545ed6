/* SPDX-License-Identifier: MIT */
/* The A64 instruction set: its main groups, branches, and vector code with scalar results. */
#include "arch/aarch64/effects.h"

enum hint {
	NOP = 0,
	PACIAZ = 24,
	PACIASP,
	PACIBZ,
	PACIBSP,
	BTI_C = 34,
	BTI_JC = 38,
	PACM,
	CHKFEAT
};

#define HINT(number) (0xd503201f | (uint32_t)(number) << 5)

static bool branch(struct uwc_insn *insn, enum uwc_flow flow, uint64_t vaddr, int64_t words)
{
	insn->flow = flow;
	insn->target = vaddr + 4 * words;
	return true;
}

/* br, blr and ret, with or without authentication. */
static bool branch_to_register(struct uwc_insn *insn, uint32_t word)
{
	static const uint8_t flows[] = { UWC_FLOW_JUMP, UWC_FLOW_CALL, UWC_FLOW_RETURN };
	unsigned op = bits(word, 23, 21);
	uint8_t reg = op == 2 && bit(word, 11) ? A64_LR : or_zero(RN(word));

	if (op > 2 || RM(word) != 31 || bits(word, 15, 12))
		return false;
	emit(insn, UWC_OP_SET, UWC_REG_TARGET, reg, 0);
	insn->flow = op == 0 && reg == A64_LR ? UWC_FLOW_RETURN : flows[op];
	insn->flags |= UWC_INSN_INDIRECT;
	return true;
}

static bool hint(struct uwc_insn *insn, unsigned number)
{
	if (number == NOP)
		insn->flags |= UWC_INSN_PADDING;
	if ((number >= PACIAZ && number <= PACIBSP) || number == BTI_C || number == BTI_JC)
		insn->flags |= UWC_INSN_ENTRY;
	return number != CHKFEAT || clobber(insn, 16);
}

static bool system_or_exception(struct uwc_insn *insn, uint32_t word)
{
	if ((word & 0xffe0001f) == 0xd4000001) {
		insn->flow = UWC_FLOW_SYSCALL;
		return clobber(insn, 0);
	}
	if (!bit(word, 24)) {
		insn->flow = UWC_FLOW_TRAP;
		return true;
	}
	if ((word & 0xfffff01f) == 0xd503201f)
		return hint(insn, bits(word, 11, 5));
	if (bit(word, 21)) /* mrs and sysl */
		return clobber(insn, or_zero(RD(word)));
	if (bits(word, 15, 12) == 4) /* writes to the processor state */
		emit_flags(insn);
	return true;
}

static bool control(struct uwc_insn *insn, uint32_t word, uint64_t vaddr)
{
	if (bits(word, 30, 29) == 0)
		return branch(insn, bit(word, 31) ? UWC_FLOW_CALL : UWC_FLOW_JUMP, vaddr,
			      signed_bits(word, 25, 0));
	if (bits(word, 30, 29) == 1) { /* cbz, cbnz, tbz and tbnz */
		insn->flags |= UWC_INSN_CONDITIONAL;
		return branch(insn, UWC_FLOW_JUMP, vaddr,
			      signed_bits(word, bit(word, 25) ? 18 : 23, 5));
	}
	if (bits(word, 30, 25) == 0x3a) { /* cb, cbb and cbh, which compare and leave the flags */
		insn->flags |= UWC_INSN_CONDITIONAL;
		return branch(insn, UWC_FLOW_JUMP, vaddr, signed_bits(word, 13, 5));
	}
	if (word >> 24 == 0x54) {
		set_condition(insn, bits(word, 3, 0));
		return branch(insn, UWC_FLOW_JUMP, vaddr, signed_bits(word, 23, 5));
	}
	if ((word & 0xffc0001f) == 0x5500001f) /* retaasppc and retabsppc */
		return branch_to_register(insn, 0xd65f03c0);
	if (bits(word, 31, 29) != 6)
		return false;
	return bit(word, 25) ? branch_to_register(insn, word) : system_or_exception(insn, word);
}

/* Conversions to an integer, and moves out of a floating-point register or a lane. */
static bool float_writes_general(uint32_t word)
{
	unsigned op = bits(word, 18, 16);

	if ((word & 0xbfe0ec00) == 0x0e002c00) /* smov and umov */
		return true;
	if ((word & 0x7f000000) != 0x1e000000 || (bit(word, 21) && bits(word, 15, 10)))
		return false;
	/* Some rounding modes of these stand for conversions to an integer in a vector. */
	if (op == 4 || op == 5)
		return bits(word, 20, 19) == 0;
	return op <= 1 || (op == 6 && bits(word, 20, 19) != 2);
}

static bool floating_point(struct uwc_insn *insn, uint32_t word)
{
	if ((word & 0xff203c00) == 0x1e202000 || (word & 0xff200c00) == 0x1e200400 ||
	    (word & 0xfffffc00) == 0x1e7e0000) /* fcmp, fccmp and fjcvtzs */
		emit_flags(insn);
	return !float_writes_general(word) || clobber(insn, or_zero(RD(word)));
}

static bool scalable_writes_general(uint32_t word)
{
	static const uint32_t forms[][2] = {
		{ 0xfffff000, 0x04bf5000 }, /* rdvl, rdsvl */
		{ 0xff20e000, 0x0420e000 }, /* cnt, inc and dec by elements */
		{ 0xff3ee000, 0x0520a000 }, /* lasta, lastb */
		{ 0xff3ee000, 0x0530a000 }, /* clasta, clastb */
		{ 0xff3cc000, 0x25208000 }, /* cntp, firstp, lastp */
		{ 0xff38f800, 0x25288800 }, /* inc and dec by a predicate */
	};

	for (size_t i = 0; i < sizeof(forms) / sizeof(forms[0]); i++)
		if ((word & forms[i][0]) == forms[i][1])
			return true;
	return false;
}

static bool scalable(struct uwc_insn *insn, uint32_t word)
{
	if ((word & 0xffa0f000) == 0x04205000) /* addvl, addpl, addsvl and addspl */
		return clobber(insn, RD(word));
	if (bits(word, 31, 29) == 1) /* compares and predicate tests */
		emit_flags(insn);
	return !scalable_writes_general(word) || clobber(insn, or_zero(RD(word)));
}

/* paciasppc and its kin; or pacm, which also comes before an epilogue's autiasp, and paciasp. */
static bool signs_with_pc(struct uwc_bytes code)
{
	uint32_t word = uwc_le32(code.data);

	if (word == HINT(PACM))
		return code.size >= 8 && (uwc_le32(code.data + 4) == HINT(PACIASP) ||
					  uwc_le32(code.data + 4) == HINT(PACIBSP));
	return (word & 0xffffdbff) == 0xdac183fe;
}

bool uwc_aarch64_decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn)
{
	uint32_t word;

	(void)state;
	if (code.size < 4 || code.vaddr % 4)
		return false;
	word = uwc_le32(code.data);
	uwc_insn_begin(insn, 4);
	if (signs_with_pc(code))
		insn->flags |= UWC_INSN_ENTRY;
	switch (bits(word, 28, 25)) {
	case 0:					       /* udf, or the matrix instructions */
		if ((word & 0xffff8fe0) == 0xc04c03e0) /* movt */
			return clobber(insn, or_zero(RD(word)));
		insn->flow = bit(word, 31) ? UWC_FLOW_NEXT : UWC_FLOW_TRAP;
		return bit(word, 31) || word >> 16 == 0;
	case 1:
	case 3:
		return false;
	case 2:
		return scalable(insn, word);
	case 8:
	case 9:
		return uwc_aarch64_data_constant(insn, word, code.vaddr);
	case 10:
	case 11:
		return control(insn, word, code.vaddr);
	case 5:
	case 13:
		return uwc_aarch64_data_register(insn, word);
	case 7:
	case 15:
		return floating_point(insn, word);
	default:
		return uwc_aarch64_memory(insn, word, code.vaddr);
	}
}

bool uwc_aarch64_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				    struct uwc_insn *insn)
{
	size_t skip = code.size - 4;

	return choice == 0 && code.size >= 4 &&
	       uwc_aarch64_decode((struct uwc_bytes){ code.data + skip, 4, code.vaddr + skip },
				  state, insn) &&
	       insn->flow == UWC_FLOW_CALL;
}
