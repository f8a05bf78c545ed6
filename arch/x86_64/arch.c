/* SPDX-License-Identifier: MIT */
/* The x86_64 table. */
#include <elf.h>

#include "arch/x86_64/x86_64.h"
#include "unwcore.h"

static const char *const reg_names[X86_REG_COUNT] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
	"r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
};

const struct uwc_arch uwc_arch_x86_64 = {
	.name = "x86_64",
	.id = UNWCORE_ARCH_X86_64,
	.elf_machine = EM_X86_64,
	.word_size = 8,
	.reg_count = X86_REG_COUNT,
	.reg_names = reg_names,

	.sp = X86_RSP,
	.pc = X86_RIP,
	.fp = X86_RBP,
	.link = UWC_NO_REG,
	.call_push = 8,
	.return_byte = 0xc3,
	.stack_align = 16,
	.code_align = 1,
	.pointer_mask = UINT64_MAX,
	.user_end = UINT64_C(1) << 56, /* with five levels of page tables */
	.callee_saved = X86_SAVED_DATA_REGS | UWC_BIT(X86_RBP),

	.syscall_reg = X86_RAX,
	.exit_syscall = 60,
	.reloc_jump_slot = R_X86_64_JUMP_SLOT,
	.reloc_glob_dat = R_X86_64_GLOB_DAT,
	.reloc_irelative = R_X86_64_IRELATIVE,
	.reloc_relative = R_X86_64_RELATIVE,

	.owns_perf_regs = uwc_x86_64_owns_perf_regs,
	.import_perf_regs = uwc_x86_64_import_perf_regs,
	.decode = uwc_x86_64_decode,
	.decode_call_before = uwc_x86_64_decode_call_before,
	.mark_call_ends = uwc_x86_64_mark_call_ends,
	.find_references = uwc_x86_64_find_references,
	.fixup = uwc_x86_64_fixup,
	.format = uwc_x86_64_format,
	.signal_rule = uwc_x86_64_signal_rule,
	.signal_layout = uwc_x86_64_signal_layout,
	.frame_layout = uwc_x86_64_frame_layout,
};
