/* SPDX-License-Identifier: MIT */
/* What the files of the 32-bit ARM architecture share. */
#pragma once

#include "arch/arch.h"

enum {
	ARM_R7 = 7,
	ARM_FP = 11,
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
	ARM_REGS
};

/* The decoder state. */
#define ARM_STATE_THUMB 1
#define ARM_STATE_LINKED 2   /* lr was just set from the pc, so a jump here is a call */
#define ARM_STATE_IT_SHIFT 8 /* the high byte is the CPU's ITSTATE */

bool uwc_arm_decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn);
bool uwc_arm_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				struct uwc_insn *insn);
uint16_t uwc_arm_guess_mode(struct uwc_bytes code, uint64_t vaddr);

bool uwc_arm_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule);
bool uwc_arm_signal_layout(unsigned choice, struct uwc_rule *rule);

bool uwc_arm_delivers_exception(const struct uwc_rule *rule);

extern const struct uwc_arch uwc_arch_arm;
extern const struct uwc_index_format uwc_arm_ehabi;

/* A Thumb halfword that begins a 32-bit instruction. */
static inline bool uwc_thumb_is_wide(uint16_t half)
{
	return half >= 0xe800;
}
