/* SPDX-License-Identifier: MIT */
/* What the files of the AArch64 architecture share. */
#pragma once

#include "arch/arch.h"

enum {
	A64_FP = 29,
	A64_LR = 30,
	A64_SP = 31,
	A64_PC = 32,
	A64_REGS
};

bool uwc_aarch64_decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn);
bool uwc_aarch64_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				    struct uwc_insn *insn);

bool uwc_aarch64_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule);
bool uwc_aarch64_signal_layout(unsigned choice, struct uwc_rule *rule);
