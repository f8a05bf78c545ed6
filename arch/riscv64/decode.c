/* SPDX-License-Identifier: MIT */
/*
 * The major opcodes of RV64, and its branches. An opcode nearly always tells which register is
 * written, so extensions that this does not know by name are still described safely.
 */
#include "arch/riscv64/encoding.h"

#define FAR_JUMP_BYTES 8
/* csrr, of vlenb, without its rd. */
#define READ_VLENB 0xc2202073
#define RD_MASK 0xf80

/*
 * The register that gets the next address says what a jump is: ra makes a call, and t0 a call of
 * millicode. With any other, such as a PLT stub's t1, it does not come back.
 */
static void set_link(struct uwc_insn *insn, uint8_t link)
{
	insn->flow = link == RV_RA || link == RV_T0 ? UWC_FLOW_CALL : UWC_FLOW_JUMP;
	if (link == RV_T0)
		insn->flags |= UWC_INSN_ALTERNATE_LINK;
	if (insn->flow == UWC_FLOW_JUMP)
		clobber(insn, link);
}

static bool jump(struct uwc_insn *insn, uint32_t word, uint64_t vaddr)
{
	set_link(insn, RD(word));
	insn->target =
		vaddr + uwc_sign_extend(bits(word, 31, 31) << 20 | bits(word, 30, 21) << 1 |
						bits(word, 20, 20) << 11 | bits(word, 19, 12) << 12,
					21);
	return true;
}

static bool is_jalr(uint32_t word)
{
	return OPCODE(word) == RV_JALR && FUNCT3(word) == 0;
}

static bool jump_to_register(struct uwc_insn *insn, uint32_t word)
{
	emit(insn, UWC_OP_SET, UWC_REG_TARGET, RS1(word), IMM_I(word));
	insn->flags |= UWC_INSN_INDIRECT;
	set_link(insn, RD(word));
	if (RD(word) == NONE && IMM_I(word) == 0 && (RS1(word) == RV_RA || RS1(word) == RV_T0))
		insn->flow = UWC_FLOW_RETURN;
	return is_jalr(word);
}

/* `auipc` and a `jalr` by its result are one direct call or jump that was not shortened. */
static bool far_jump(struct uwc_insn *insn, struct uwc_bytes code)
{
	uint32_t upper = uwc_le32(code.data);
	uint32_t lower = code.size >= FAR_JUMP_BYTES ? uwc_le32(code.data + 4) : 0;

	if (!is_jalr(lower) || RD(upper) == NONE || RS1(lower) != RD(upper))
		return false;
	insn->length = FAR_JUMP_BYTES;
	insn->target = (code.vaddr + IMM_U(upper) + IMM_I(lower)) & ~UINT64_C(1);
	if (RD(upper) != RD(lower))
		clobber(insn, RD(upper));
	set_link(insn, RD(lower));
	return true;
}

static bool add_to_pc(struct uwc_insn *insn, uint32_t word, struct uwc_bytes code)
{
	if (RD(word) == NONE) /* Zicfilp's lpad */
		insn->flags |= UWC_INSN_ENTRY;
	else if (!far_jump(insn, code))
		emit(insn, UWC_OP_SET, RD(word), NONE, (int64_t)(code.vaddr + IMM_U(word)))->flags =
			UWC_OP_VADDR;
	return true;
}

static bool branch(struct uwc_insn *insn, uint32_t word, uint64_t vaddr)
{
	static const uint8_t conditions[8] = {
		UWC_IF_EQUAL,	 UWC_IF_NOT_EQUAL, [4] = UWC_IF_LESS,
		UWC_IF_NOT_LESS, UWC_IF_BELOW,	   UWC_IF_NOT_BELOW
	};

	emit(insn, UWC_OP_COMPARE, NONE, RS1(word), 0)->index = RS2(word);
	insn->flow = UWC_FLOW_JUMP;
	insn->flags |= UWC_INSN_CONDITIONAL;
	insn->condition = conditions[FUNCT3(word)];
	insn->target =
		vaddr + uwc_sign_extend(bits(word, 31, 31) << 12 | bits(word, 30, 25) << 5 |
						bits(word, 11, 8) << 1 | bits(word, 7, 7) << 11,
					13);
	return insn->condition != 0;
}

static bool system_or_trap(struct uwc_insn *insn, uint32_t word)
{
	static const uint32_t waits[] = { 0x00d00073, 0x01d00073 }; /* Zawrs's */

	if (word == RV_ECALL) {
		insn->flow = UWC_FLOW_SYSCALL;
		return clobber(insn, RV_A0);
	}
	if ((word & ~RD_MASK) == READ_VLENB && RD(word) != NONE)
		insn->flags |= UWC_INSN_READS_VECTOR_LENGTH;
	/* Those on a CSR, and the may-be-operations, such as Zicfiss's. */
	if (FUNCT3(word) != 0 && word != RV_UNIMP)
		return clobber(insn, RD(word));
	if (word != waits[0] && word != waits[1])
		insn->flow = UWC_FLOW_TRAP;
	return true;
}

static bool memory(struct uwc_insn *insn, uint32_t word)
{
	unsigned size = FUNCT3(word);

	switch (OPCODE(word)) {
	case RV_LOAD:
		emit_access(insn, UWC_OP_LOAD, RD(word), RS1(word), IMM_I(word), 1 << size % 4,
			    size < 4);
		return size != 7;
	case RV_STORE:
		emit_access(insn, UWC_OP_STORE, RS2(word), RS1(word), IMM_S(word), 1 << size,
			    false);
		return size < 4;
	case RV_STORE_FP: /* the other sizes are those of vectors */
		if (size >= 1 && size <= 4)
			emit_access(insn, UWC_OP_STORE, NONE, RS1(word), IMM_S(word), 1 << size,
				    false);
		return true;
	default: /* atomics, of which amocas.q writes two registers */
		if (size == 4 && RD(word) != NONE)
			clobber(insn, RD(word) | 1);
		return size <= 4 && clobber(insn, RD(word));
	}
}

/* Comparisons, conversions to an integer, fclass and moves. */
static bool float_writes_integer(uint32_t word)
{
	unsigned funct5 = bits(word, 31, 27);

	return funct5 == 0x14 || funct5 == 0x18 || funct5 == 0x1c;
}

/* vsetvl and its kin; or vmv.x.s, vcpop and vfirst. */
static bool vector_writes_integer(uint32_t word)
{
	return FUNCT3(word) == 7 || (FUNCT3(word) == 2 && bits(word, 31, 26) == 0x10);
}

static bool decode_word(struct uwc_insn *insn, uint32_t word, struct uwc_bytes code)
{
	switch (OPCODE(word)) {
	case RV_OP:
	case RV_OP_32:
	case RV_OP_IMM:
	case RV_OP_IMM_32:
		uwc_riscv64_data(insn, word);
		return true;
	case RV_LUI:
		if (RD(word) != NONE)
			emit(insn, UWC_OP_SET, RD(word), NONE, IMM_U(word));
		return true;
	case RV_AUIPC:
		return add_to_pc(insn, word, code);
	case RV_LOAD:
	case RV_STORE:
	case RV_STORE_FP:
	case RV_AMO:
		return memory(insn, word);
	case RV_BRANCH:
		return branch(insn, word, code.vaddr);
	case RV_JAL:
		return jump(insn, word, code.vaddr);
	case RV_JALR:
		return jump_to_register(insn, word);
	case RV_SYSTEM:
		return system_or_trap(insn, word);
	case RV_OP_FP:
		return !float_writes_integer(word) || clobber(insn, RD(word));
	case RV_OP_V:
		return !vector_writes_integer(word) || clobber(insn, RD(word));
	case RV_CUSTOM_0:
		uwc_riscv64_thead(insn, word);
		return true;
	case RV_LOAD_FP:
	case RV_MISC_MEM:
	case RV_MADD:
	case RV_MSUB:
	case RV_NMSUB:
	case RV_NMADD:
	case RV_OP_VE:
		return true;
	default:
		return false;
	}
}

bool uwc_riscv64_decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn)
{
	(void)state;
	if (code.size < 2 || code.vaddr % 2)
		return false;

	bool is_compressed = bits(code.data[0], 1, 0) != 3;

	uwc_insn_begin(insn, is_compressed ? 2 : 4);
	return code.size >= insn->length &&
	       decode_word(insn,
			   is_compressed ? uwc_riscv64_expand(uwc_le16(code.data))
					 : uwc_le32(code.data),
			   code);
}

static bool decode_last(struct uwc_bytes code, size_t length, struct uwc_insn *insn)
{
	size_t skip = code.size - length;

	return code.size >= length &&
	       uwc_riscv64_decode((struct uwc_bytes){ code.data + skip, length, code.vaddr + skip },
				  0, insn) &&
	       insn->length == length;
}

static bool ends_with_call(struct uwc_bytes code, size_t length, struct uwc_insn *insn)
{
	return decode_last(code, length, insn) && insn->flow == UWC_FLOW_CALL;
}

static bool ends_by_setting(struct uwc_bytes code, size_t length, uint8_t reg)
{
	struct uwc_insn insn;

	return decode_last(code, length, &insn) && insn.op_count == 1 && insn.ops[0].reg == reg &&
	       insn.ops[0].kind == UWC_OP_SET;
}

/*
 * The upper half of many an instruction on a4 and a5, with the next two bytes, reads as a `jalr`
 * with an offset. A true one has an offset only to complete an address that has just been built.
 */
static bool is_plausible_call(struct uwc_bytes code, const struct uwc_insn *call)
{
	code.size -= call->length;
	return !(call->flags & UWC_INSN_INDIRECT) || call->ops[0].imm == 0 ||
	       ends_by_setting(code, 4, call->ops[0].base) ||
	       ends_by_setting(code, 2, call->ops[0].base);
}

/* The last two bytes of a `jal` may also be a `c.jalr`, which is then the likelier. */
bool uwc_riscv64_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				    struct uwc_insn *insn)
{
	(void)state;
	if (ends_with_call(code, FAR_JUMP_BYTES, insn))
		return choice == 0;
	if (ends_with_call(code, 2, insn) && choice-- == 0)
		return true;
	return choice == 0 && ends_with_call(code, 4, insn) && is_plausible_call(code, insn);
}
