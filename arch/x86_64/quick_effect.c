/* SPDX-License-Identifier: MIT */
/*
 * What the commonest instructions do to their frame, read straight from their bytes. Repairing skew
 * asks this of dozens of instructions for each sample, and decoding them takes three times the
 * work.
 */
#include "arch/frame_effect.h"
#include "arch/x86/x86.h"
#include "arch/x86_64/target.h"
#include "base/bytes.h"
#include "unwcore.h"

#define REX_W 8
#define REX_R 4
#define REX_B 1
#define OPERAND_SIZE_PREFIX 0x66
#define FS_PREFIX 0x64
#define REPEAT_PREFIX 0xf3 /* and one less */
#define TWO_BYTE_ESCAPE 0x0f
#define MODRM_ADD_RSP 0xc4
#define MODRM_SUB_RSP 0xec
#define MODRM_PC_RELATIVE 0x05

enum kind {
	UNKNOWN,
	PLAIN,
	ARITHMETIC, /* with an immediate, which is how sp is adjusted */
	PUSH,
	POP,
	JUMP,
	CONDITIONAL_JUMP,
	CALL,
	RETURN,
	THROUGH_POINTER /* a call or a jump */
};

/* Where the number of the register that an instruction writes is. */
enum destination {
	NOWHERE,
	IN_REG, /* ModRM's middle field */
	IN_RM,	/* its low field, if that names a register */
	IN_OPCODE,
	ACCUMULATOR
};

/* Instructions that are encoded alike. */
struct form {
	uint8_t kind;	     /* enum kind */
	uint8_t destination; /* enum destination */
	uint8_t immediate;   /* in bytes; an operand-size prefix makes 4 into 2 */
	bool has_modrm;
	bool writes_byte;
	/* Where ModRM's middle field extends the opcode, a bit for each of its values that... */
	uint8_t unknown;    /* ...is another instruction */
	uint8_t only_reads; /* ...writes no register */
} __attribute__((aligned(8)));

#define ALL_BUT(bits) (0xff ^ (bits))

static const struct form forms[128] = {
	/* Between a register and ModRM's operand. A capital mostly stands for the form with a byte.
	 */
	['m'] = { PLAIN, IN_RM, .has_modrm = true },
	['M'] = { PLAIN, IN_RM, .has_modrm = true, .writes_byte = true },
	['r'] = { PLAIN, IN_REG, .has_modrm = true },
	['R'] = { PLAIN, IN_REG, .has_modrm = true, .writes_byte = true },
	/* Comparisons, and vector instructions. */
	['v'] = { PLAIN, .has_modrm = true },
	['V'] = { PLAIN, .immediate = 1, .has_modrm = true },
	['t'] = { PLAIN, .immediate = 4 },
	['T'] = { PLAIN, .immediate = 1 },
	['e'] = { PLAIN, .immediate = 4, .has_modrm = true, .unknown = ALL_BUT(1 << 0) },
	['E'] = { PLAIN, .immediate = 1, .has_modrm = true, .unknown = ALL_BUT(1 << 0) },
	['n'] = { PLAIN, .has_modrm = true, .unknown = ALL_BUT(1 << 7) }, /* endbr64 */
	['a'] = { PLAIN, ACCUMULATOR, .immediate = 4 },
	['A'] = { PLAIN, ACCUMULATOR, .immediate = 1 },
	['q'] = { .kind = PLAIN, .destination = ACCUMULATOR },
	/* imul, shifts and mov, with an immediate. */
	['i'] = { PLAIN, IN_REG, .immediate = 4, .has_modrm = true },
	['I'] = { PLAIN, IN_REG, .immediate = 1, .has_modrm = true },
	['s'] = { PLAIN, IN_RM, .immediate = 1, .has_modrm = true },
	['S'] = { PLAIN, IN_RM, .immediate = 1, .has_modrm = true, .writes_byte = true },
	['w'] = { PLAIN, IN_RM, .immediate = 4, .has_modrm = true, .unknown = ALL_BUT(1 << 0) },
	['W'] = { PLAIN, IN_RM, .immediate = 1, .has_modrm = true, .writes_byte = true,
		  .unknown = ALL_BUT(1 << 0) },
	['o'] = { PLAIN, IN_OPCODE, .immediate = 4 },
	['O'] = { PLAIN, IN_OPCODE, .immediate = 1, .writes_byte = true },
	/* From add to cmp, with an immediate. */
	['g'] = { ARITHMETIC, IN_RM, .immediate = 4, .has_modrm = true, .only_reads = 1 << 7 },
	['h'] = { ARITHMETIC, IN_RM, .immediate = 1, .has_modrm = true, .only_reads = 1 << 7 },
	['G'] = { PLAIN, IN_RM, .immediate = 1, .has_modrm = true, .writes_byte = true,
		  .only_reads = 1 << 7 },
	/* The stack, and branches. */
	['p'] = { .kind = PUSH },
	['P'] = { .kind = POP, .destination = IN_OPCODE },
	['j'] = { CONDITIONAL_JUMP, .immediate = 1 },
	['J'] = { CONDITIONAL_JUMP, .immediate = 4 },
	['k'] = { JUMP, .immediate = 1 },
	['K'] = { JUMP, .immediate = 4 },
	['c'] = { CALL, .immediate = 4 },
	['x'] = { .kind = RETURN },
	['f'] = { THROUGH_POINTER, .has_modrm = true, .unknown = ALL_BUT(1 << 2 | 1 << 4) },
};

/* The form of each opcode, in the manual's layout: first without the escape byte, then with it. */
static const char opcode_maps[2][257] = {
	".mRrAa..MmRrAa.." /* 0 */
	"MmRrAa..MmRrAa.." /* 1 */
	"MmRrAa..MmRrAa.." /* 2 */
	"MmRrAa..vvvvTt.." /* 3 */
	"................" /* 4 */
	"ppppppppPPPPPPPP" /* 5 */
	"...r.....i.I...." /* 6 */
	"jjjjjjjjjjjjjjjj" /* 7 */
	"Gg.hvv..MmRr.r.." /* 8 */
	"........q......." /* 9 */
	"........Tt......" /* a */
	"OOOOOOOOoooooooo" /* b */
	"Ss.x..Ww........" /* c */
	"MmMm............" /* d */
	"........cK.k...." /* e */
	"......Ee.......f" /* f */,

	"................" /* 0 */
	"vvvvvvvvv.....nv" /* 1 */
	"........vvv...vv" /* 2 */
	"................" /* 3 */
	"rrrrrrrrrrrrrrrr" /* 4 */
	"rvvvvvvvvvvvvvvv" /* 5 */
	"vvvvvvvvvvvvvvvv" /* 6 */
	"VVVVvvv........v" /* 7 */
	"JJJJJJJJJJJJJJJJ" /* 8 */
	"MMMMMMMMMMMMMMMM" /* 9 */
	"...v...........r" /* a */
	"......rrr...rrrr" /* b */
	"..V...V........." /* c */
	".vvvvvvrvvvvvvvv" /* d */
	"vvvvvvvvvvvvvvvv" /* e */
	".vvvvvv.vvvvvvv." /* f */
};

struct encoding {
	const struct form *form;
	uint8_t prefix, rex, opcode, modrm;
	bool has_no_base;
	uint8_t length;
	int32_t immediate; /* if it has one or four bytes */
};

/* False if the form is not known. */
static bool parse(const uint8_t *bytes, struct encoding *found)
{
	const uint8_t *at = bytes;
	bool has_prefix =
		*at == OPERAND_SIZE_PREFIX || *at == FS_PREFIX || (*at | 1) == REPEAT_PREFIX;

	found->prefix = has_prefix ? *at++ : 0;

	bool has_rex = (*at & 0xf0) == 0x40;
	bool is_escaped = at[has_rex] == TWO_BYTE_ESCAPE;

	found->rex = *at * has_rex;
	at += has_rex + is_escaped;
	found->opcode = *at++;
	found->modrm = *at;

	const struct form *form = found->form =
		&forms[(uint8_t)opcode_maps[is_escaped][found->opcode]];
	unsigned mod = found->modrm >> 6;
	bool has_sib = (mod != 3) & ((found->modrm & 7) == 4);
	unsigned immediate = form->immediate;

	/* The CPU cannot predict the operands, so their length is computed without a branch. */
	found->has_no_base = (mod == 0) & ((at[has_sib] & 7) == 5);
	at += form->has_modrm * (1 + has_sib + (mod == 1) + 4 * ((mod == 2) | found->has_no_base));
	found->immediate = immediate == 1 ? (int8_t)*at : (int32_t)uwc_le32(at);
	if (has_prefix && immediate == 4 && found->prefix == OPERAND_SIZE_PREFIX &&
	    !(found->rex & REX_W))
		immediate = 2;
	if (form->destination == IN_OPCODE && immediate == 4 && found->rex & REX_W)
		immediate = 8;
	found->length = at + immediate - bytes;
	if (has_prefix &&
	    (form->kind > ARITHMETIC || ((found->prefix | 1) == REPEAT_PREFIX && !is_escaped)))
		return false;
	return form->kind != UNKNOWN && !(form->unknown >> (found->modrm >> 3 & 7) & 1);
}

/* As a set of one register, or of none. */
static uint64_t written_register(const struct encoding *insn)
{
	const struct form *form = insn->form;
	unsigned middle = insn->modrm >> 3 & 7;
	unsigned high = (insn->rex & REX_B) << 3;
	const uint8_t numbers[] = { [IN_REG] = middle | (insn->rex & REX_R) << 1,
				    [IN_RM] = (insn->modrm & 7) | high,
				    [IN_OPCODE] = (insn->opcode & 7) | high,
				    [ACCUMULATOR] = 0 };
	/* Without a REX prefix, 4 to 7 are the second bytes of the first four registers. */
	unsigned number = numbers[form->destination] & (form->writes_byte && !insn->rex ? 3 : 15);
	bool writes = (form->destination != NOWHERE) & !(form->only_reads >> middle & 1) &
		      ((form->destination != IN_RM) | (insn->modrm >= 0xc0));

	return (uint64_t)writes << uwc_x86_from_encoding[number];
}

static bool move_sp(struct uwc_frame_effect *effect, enum unwcore_repair repair, int32_t offset)
{
	effect->repair = repair;
	effect->sp_offset = offset;
	return true;
}

/* False for all but the usual ways to write sp. */
static bool adjust_sp(const struct encoding *insn, struct uwc_frame_effect *effect)
{
	if (insn->form->kind != ARITHMETIC || !(insn->rex & REX_W) || !insn->immediate ||
	    insn->immediate == INT32_MIN ||
	    (insn->modrm != MODRM_ADD_RSP && insn->modrm != MODRM_SUB_RSP))
		return false;
	effect->overwrites = 0;
	return move_sp(effect, UNWCORE_REPAIR_ADJUST,
		       insn->modrm == MODRM_ADD_RSP ? insn->immediate : -insn->immediate);
}

static bool branch(struct uwc_frame_effect *effect, enum uwc_flow flow, uint8_t flags,
		   uint64_t target)
{
	effect->flow = flow;
	effect->flags = flags;
	effect->target = target;
	return flow != UWC_FLOW_CALL || move_sp(effect, UNWCORE_REPAIR_CALL, -8);
}

static bool branch_through_pointer(struct uwc_bytes code, const struct encoding *insn,
				   struct uwc_frame_effect *effect)
{
	bool is_relative = (insn->modrm & 0xc7) == MODRM_PC_RELATIVE;
	uint64_t slot = 0;

	if (is_relative)
		slot = code.vaddr + insn->length +
		       (uint64_t)uwc_sign_extend(uwc_le32(code.data + insn->length - 4), 32);
	return (is_relative || !insn->has_no_base) &&
	       branch(effect, (insn->modrm >> 3 & 7) == 2 ? UWC_FLOW_CALL : UWC_FLOW_JUMP,
		      UWC_INSN_INDIRECT, slot);
}

bool uwc_x86_64_quick_effect(struct uwc_bytes code, struct uwc_frame_effect *effect)
{
	struct encoding insn;

	if (code.size < UWC_MAX_INSN_BYTES || !parse(code.data, &insn))
		return false;

	uint64_t target = code.vaddr + insn.length + (uint64_t)(int64_t)insn.immediate;

	*effect = (struct uwc_frame_effect){ .overwrites = written_register(&insn),
					     .sp_base = X86_RSP,
					     .length = insn.length };
	if (effect->overwrites == UWC_BIT(X86_RSP))
		return adjust_sp(&insn, effect);
	if (insn.form->kind <= ARITHMETIC)
		return true;
	switch (insn.form->kind) {
	case PUSH:
		return move_sp(effect, UNWCORE_REPAIR_PUSH, -8);
	case POP:
		return move_sp(effect, UNWCORE_REPAIR_POP, 8);
	case JUMP:
		return branch(effect, UWC_FLOW_JUMP, 0, target);
	case CONDITIONAL_JUMP:
		return branch(effect, UWC_FLOW_JUMP, UWC_INSN_CONDITIONAL, target);
	case CALL:
		return branch(effect, UWC_FLOW_CALL, 0, target);
	case RETURN:
		return branch(effect, UWC_FLOW_RETURN, UWC_INSN_INDIRECT, 0) &&
		       move_sp(effect, UNWCORE_REPAIR_RETURN, 8);
	default:
		return branch_through_pointer(code, &insn, effect);
	}
}
