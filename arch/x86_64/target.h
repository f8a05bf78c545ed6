/* SPDX-License-Identifier: MIT */
/* What the files of the x86_64 table share. */
#pragma once

#include "arch/x86/x86.h"

/* The callee-saved registers other than rbp. */
#define X86_SAVED_DATA_REGS                                                                        \
	(UWC_BIT(X86_RBX) | UWC_BIT(X86_R12) | UWC_BIT(X86_R13) | UWC_BIT(X86_R14) |               \
	 UWC_BIT(X86_R15))

extern const struct uwc_arch uwc_arch_x86_64;

bool uwc_x86_64_quick_effect(struct uwc_bytes code, struct uwc_frame_effect *effect);
bool uwc_x86_64_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule);
bool uwc_x86_64_signal_layout(unsigned choice, struct uwc_rule *rule);
bool uwc_x86_64_cpython_rule(uint64_t size, uint64_t offset, struct uwc_rule *rule);
