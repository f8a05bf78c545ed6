/* SPDX-License-Identifier: MIT */
/* .ARM.exidx and .ARM.extab, as in the Exception Handling ABI for the Arm Architecture. */
#include <elf.h>

#include "arch/arm/emit.h"
#include "arch/arm/target.h"
#include "unwcore.h"

#define ENTRY_SIZE 8
#define CANTUNWIND 1
#define FINISH 0xb0
#define MAX_FRAME_BYTES (1 << 30)

/* Opcodes are packed into little-endian words from the top byte down. */
struct opcodes {
	const uint8_t *words;
	size_t next;
	size_t end;
};

/* The virtual registers of an unwind in progress, in terms of the callee's. */
struct frame {
	struct uwc_location vsp; /* IS_REG, or AT_REG once sp has been popped */
	struct uwc_location saved[ARM_REGS];
};

static uint32_t entry_word(struct uwc_bytes index, size_t entry, size_t word)
{
	if (entry >= index.size / ENTRY_SIZE)
		return CANTUNWIND;
	return uwc_le32(index.data + entry * ENTRY_SIZE + 4 * word);
}

static uint64_t entry_pointer(struct uwc_bytes index, size_t entry, size_t word)
{
	return (uint32_t)(index.vaddr + entry * ENTRY_SIZE + 4 * word +
			  signed_bits(entry_word(index, entry, word), 30, 0));
}

static uint64_t entry_start(struct uwc_bytes index, size_t entry)
{
	return entry_pointer(index, entry, 0) & ~(uint64_t)ARM_STATE_THUMB;
}

static uint64_t entry_data(struct uwc_bytes index, size_t entry)
{
	uint32_t word = entry_word(index, entry, 1);

	return word == CANTUNWIND || bit(word, 31) ? 0 : entry_pointer(index, entry, 1);
}

/*
 * After a pointer to a personality routine, the ABI leaves the format to that routine. Those of
 * GCC, LLVM and Rust all begin with a count of further words and then the usual opcodes.
 */
static bool find_opcodes(const uint8_t *table, size_t size, struct opcodes *opcodes)
{
	uint32_t first = size >= 4 ? uwc_le32(table) : 0;

	*opcodes = (struct opcodes){ .words = table };
	if (first >> 24 == 0x80) {
		opcodes->next = 1;
		opcodes->end = 4;
	} else if (first >> 24 == 0x81 || first >> 24 == 0x82) {
		opcodes->next = 2;
		opcodes->end = 4 + 4 * bits(first, 23, 16);
	} else if (!bit(first, 31) && size >= 8) {
		opcodes->next = 5;
		opcodes->end = 8 + 4 * (size_t)table[7];
	}
	return opcodes->end && opcodes->end <= size;
}

static bool take(struct opcodes *opcodes, uint8_t *byte)
{
	if (opcodes->next == opcodes->end)
		return false;
	*byte = opcodes->words[opcodes->next++ ^ 3];
	return true;
}

static bool advance(struct frame *frame, int64_t bytes)
{
	int64_t offset = frame->vsp.offset + bytes;

	if (frame->vsp.where != UWC_IS_REG || offset > MAX_FRAME_BYTES || offset < -MAX_FRAME_BYTES)
		return false;
	frame->vsp.offset = offset;
	return true;
}

static bool pop(struct frame *frame, unsigned regs)
{
	for (unsigned reg = 0; reg < ARM_REGS; reg++) {
		if (!bit(regs, reg))
			continue;
		frame->saved[reg] = uwc_at_reg(frame->vsp.base, frame->vsp.offset);
		if (!advance(frame, 4))
			return false;
	}
	if (bit(regs, ARM_SP))
		frame->vsp = frame->saved[ARM_SP];
	return regs != 0;
}

static bool set_vsp(struct frame *frame, unsigned reg)
{
	bool popped = frame->saved[reg].where != UWC_UNDEFINED;

	frame->vsp = popped ? frame->saved[reg] : uwc_is_reg(reg, 0);
	return reg != ARM_SP && reg != ARM_PC;
}

static bool advance_far(struct frame *frame, struct opcodes *opcodes)
{
	int64_t words = 0;
	uint8_t byte = 0x80;

	for (unsigned shift = 0; byte & 0x80; shift += 7) {
		if (shift > 28 || !take(opcodes, &byte))
			return false;
		words |= (int64_t)(byte & 0x7f) << shift;
	}
	return advance(frame, 0x204 + 4 * words);
}

static bool run_with_operand(struct frame *frame, uint8_t opcode, uint8_t operand)
{
	unsigned doubles = 8 * (bits(operand, 3, 0) + 1);
	bool is_mask = operand && operand < 16;

	switch (opcode) {
	case 0xb1:
		return is_mask && pop(frame, operand);
	case 0xb3: /* saved by fstmx, which adds a word */
		return advance(frame, doubles + 4);
	case 0xc6:
	case 0xc8:
	case 0xc9:
		return advance(frame, doubles);
	case 0xc7: /* the control registers of Wireless MMX */
		return is_mask && advance(frame, 4 * __builtin_popcount(operand));
	default: /* an empty mask refuses to unwind */
		return opcode >> 4 == 8 && pop(frame, bits(opcode, 3, 0) << 12 | operand << 4);
	}
}

static bool run(struct frame *frame, struct opcodes *opcodes, uint8_t opcode)
{
	unsigned count = bits(opcode, 2, 0) + 1;
	uint8_t operand;

	if (opcode < 0x80)
		return advance(frame,
			       (bit(opcode, 6) ? -4 : 4) * (int64_t)(bits(opcode, 5, 0) + 1));
	if (opcode >> 4 == 9)
		return set_vsp(frame, bits(opcode, 3, 0));
	if (opcode >> 4 == 10)
		return pop(frame, ((1U << count) - 1) << 4 | bits(opcode, 3, 3) << ARM_LR);
	if (opcode == 0xb2)
		return advance_far(frame, opcodes);
	if (opcode == 0xb4 ||
	    opcode == 0xb5) /* pop an authentication code, or choose its modifier */
		return opcode == 0xb5 || advance(frame, 4);
	if (opcode >= 0xb8 && opcode <= 0xbf)
		return advance(frame, 8 * count + 4);
	if ((opcode >= 0xc0 && opcode <= 0xc5) || (opcode >= 0xd0 && opcode <= 0xd7))
		return advance(frame, 8 * count);
	return take(opcodes, &operand) && run_with_operand(frame, opcode, operand);
}

static struct uwc_location relative_to_cfa(const struct frame *frame, unsigned reg)
{
	struct uwc_location slot = frame->saved[reg];
	int64_t distance = (int64_t)slot.offset - frame->vsp.offset;

	if (frame->vsp.where == UWC_IS_REG && slot.base == frame->vsp.base && distance <= INT32_MAX)
		return uwc_at_cfa(distance);
	return slot;
}

static void make_rule(const struct frame *frame, struct uwc_rule *rule)
{
	bool pops_pc = frame->saved[ARM_PC].where != UWC_UNDEFINED;
	unsigned ra = pops_pc ? ARM_PC : ARM_LR;

	uwc_rule_init(rule, frame->vsp,
		      frame->saved[ra].where != UWC_UNDEFINED ? relative_to_cfa(frame, ra)
							      : uwc_is_reg(ARM_LR, 0));
	for (unsigned reg = 0; reg < ra; reg++)
		if (reg != ARM_SP && frame->saved[reg].where != UWC_UNDEFINED)
			uwc_rule_restore(rule, reg, relative_to_cfa(frame, reg));
}

/* A libc describes its signal trampolines by popping every register out of the kernel's frame. */
static bool is_signal_frame(const struct frame *frame, struct uwc_rule *rule)
{
	const struct uwc_location *pc = &frame->saved[ARM_PC];

	if (frame->vsp.where != UWC_AT_REG || pc->where != UWC_AT_REG || pc->base != ARM_SP ||
	    frame->saved[0].where != UWC_AT_REG)
		return false;
	for (unsigned choice = 0; uwc_arm_signal_layout(choice, rule); choice++)
		if (rule->cfa.offset == frame->vsp.offset)
			return true;
	return false;
}

static bool entry_rule(struct uwc_bytes index, size_t entry, struct uwc_bytes data,
		       struct uwc_rule *rule)
{
	uint32_t word = entry_word(index, entry, 1);
	struct frame frame = { .vsp = uwc_is_reg(ARM_SP, 0) };
	struct opcodes opcodes;
	uint8_t opcode;

	if (word == CANTUNWIND)
		return false;
	if (bit(word, 31))
		data = (struct uwc_bytes){ .data = index.data + entry * ENTRY_SIZE + 4, .size = 4 };
	if (!find_opcodes(data.data, data.size, &opcodes))
		return false;
	while (take(&opcodes, &opcode) && opcode != FINISH)
		if (!run(&frame, &opcodes, opcode))
			return false;
	if (!is_signal_frame(&frame, rule))
		make_rule(&frame, rule);
	return true;
}

/* The unwinder's entry points put all registers in a frame, which it then edits. */
bool uwc_arm_delivers_exception(const struct uwc_rule *rule)
{
	return rule->slot_count == 0 && uwc_same_location(rule->ra, uwc_at_cfa(-8)) &&
	       uwc_same_location(rule->cfa, uwc_is_reg(ARM_SP, (ARM_REGS + 2) * 4));
}

const struct uwc_index_format uwc_arm_ehabi = {
	.name = ".ARM.exidx",
	.segment_type = PT_ARM_EXIDX,
	.entry_size = ENTRY_SIZE,
	.method = UNWCORE_METHOD_EXIDX,
	.entry_start = entry_start,
	.entry_data = entry_data,
	.entry_rule = entry_rule,
	.merges_functions = true,
};
