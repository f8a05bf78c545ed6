/* SPDX-License-Identifier: MIT */
/* What one instruction does to a frame: all that undoing skew needs to know of it. */
#pragma once

#include "arch/arch.h"

#define UWC_EFFECT_FLAGS (UWC_INSN_CONDITIONAL | UWC_INSN_INDIRECT | UWC_INSN_REPEATS)

/* Its registers are as the next instruction finds them: after a call, the callee's first. */
struct uwc_frame_effect {
	/* A vaddr: where a direct branch goes, or the fixed word that an indirect one goes by. */
	uint64_t target;
	uint64_t overwrites; /* registers other than sp */
	/* The new sp is the old value of `sp_base` plus this. With UWC_NO_REG it is not known. */
	int32_t sp_offset;
	uint8_t sp_base;
	uint8_t length;
	uint8_t flow;	/* enum uwc_flow */
	uint8_t flags;	/* those of UWC_EFFECT_FLAGS */
	uint8_t repair; /* enum unwcore_repair: NONE if the frame stays as it was */
};

/* Sums up an instruction's operations. */
void uwc_arch_frame_effect(const struct uwc_arch *arch, const struct uwc_insn *insn,
			   struct uwc_frame_effect *effect);
