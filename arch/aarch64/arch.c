/* SPDX-License-Identifier: MIT */
/* AArch64. Its 32-bit tasks belong to the arm folder. */
#include <dwarf.h>
#include <elf.h>

#include "arch/aarch64/aarch64.h"
#include "unwcore.h"

static const char *const reg_names[A64_REGS] = {
	"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",	 "x7",	"x8",  "x9",  "x10",
	"x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
	"x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",
};

const struct uwc_arch uwc_arch_aarch64 = {
	.name = "aarch64",
	.id = UNWCORE_ARCH_AARCH64,
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	.reg_count = A64_REGS,
	.reg_names = reg_names,

	.sp = A64_SP,
	.pc = A64_PC,
	.fp = A64_FP,
	.link = A64_LR,
	.call_push = 0,
	.stack_align = 16,
	.code_align = 4,
	.pointer_mask = (UINT64_C(1) << 48) - 1,
	.cfi_signing_op = DW_CFA_AARCH64_negate_ra_state,
	.user_end = UINT64_C(1) << 52,
	.callee_saved = UINT64_C(0x3ff80000), /* x19 to x29 */

	.syscall_reg = 8,
	.exit_syscall = 93,
	.reloc_jump_slot = R_AARCH64_JUMP_SLOT,
	.reloc_glob_dat = R_AARCH64_GLOB_DAT,
	.reloc_irelative = R_AARCH64_IRELATIVE,
	.reloc_relative = R_AARCH64_RELATIVE,

	.owns_perf_regs = uwc_aarch64_owns_perf_regs,
	.import_perf_regs = uwc_aarch64_import_perf_regs,
	.decode = uwc_aarch64_decode,
	.decode_call_before = uwc_aarch64_decode_call_before,
	.signal_rule = uwc_aarch64_signal_rule,
	.signal_layout = uwc_aarch64_signal_layout,
	.frame_layout = uwc_aarch64_frame_layout,
};
