/* SPDX-License-Identifier: MIT */
/* The x86_64 table. */
#include <elf.h>
#include <string.h>

#include "arch/x86_64/target.h"
#include "base/array.h"
#include "unwcore.h"

static const char *const reg_names[X86_REG_COUNT] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
	"r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
};

/* After rip, perf has the flags and six segment registers. */
static const uint8_t from_perf[] = {
	X86_RAX, X86_RBX,    X86_RCX,	 X86_RDX,    X86_RSI,	 X86_RDI,    X86_RBP,	 X86_RSP,
	X86_RIP, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG,
	X86_R8,	 X86_R9,     X86_R10,	 X86_R11,    X86_R12,	 X86_R13,    X86_R14,	 X86_R15,
};

/* struct user_regs_struct. The gaps are orig_rax, cs and the flags; segments follow rsp. */
static const uint8_t from_prstatus[] = {
	X86_R15, X86_R14,    X86_R13, X86_R12,	  X86_RBP,    X86_RBX, X86_R11,
	X86_R10, X86_R9,     X86_R8,  X86_RAX,	  X86_RCX,    X86_RDX, X86_RSI,
	X86_RDI, UWC_NO_REG, X86_RIP, UWC_NO_REG, UWC_NO_REG, X86_RSP,
};

#define PERF_SP 7
#define PERF_IP 8
/* The kernel refuses ds, es, fs and gs for a 64-bit machine, and has nothing after r15. */
#define NEVER_SAMPLED UINT64_C(0xff00f000)

static bool owns_perf_regs(const struct uwc_perf_regs *sampled)
{
	const uint64_t needed = UWC_BIT(PERF_SP) | UWC_BIT(PERF_IP);

	if (sampled->mask && sampled->word_size != 8)
		return false;
	if (sampled->machine[0])
		return !strcmp(sampled->machine, "x86_64") || !strcmp(sampled->machine, "amd64");
	return (sampled->mask & (needed | NEVER_SAMPLED)) == needed;
}

/* The record does not say where the other callee-saved registers are. */
static const struct uwc_frame_record frame_records[] = {
	{ .reg = X86_RBP,
	  .saved_fp = 0,
	  .return_address = 8,
	  .cfa = 16,
	  .forgets = X86_SAVED_DATA_REGS },
};

static bool decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn)
{
	(void)state;
	return uwc_x86_decode(8, code, insn);
}

static bool decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
			       struct uwc_insn *insn)
{
	(void)state;
	return uwc_x86_decode_call_before(8, code, choice, insn);
}

#ifdef HAVE_ZYDIS
static void disassemble(struct uwc_bytes code, uint16_t state, char *text, size_t size)
{
	(void)state;
	uwc_x86_disassemble(8, code, text, size);
}
#endif

static const struct uwc_scanner scanner = {
	.mark_call_ends = uwc_x86_mark_call_ends,
	.find_references = uwc_x86_find_references,
	.may_replace_sp = uwc_x86_64_may_replace_sp,
	.may_have_syscall = uwc_x86_may_have_syscall,
	.return_byte = 0xc3,
#ifdef HAVE_ZYDIS
	.quick_effect = uwc_x86_64_quick_effect,
#endif
};

const struct uwc_arch uwc_arch_x86_64 = {
	.name = "x86_64",
	.id = UNWCORE_ARCH_X86_64,
	.elf_machine = EM_X86_64,
	.word_size = 8,

	/* The register map. */
	.reg_names = reg_names,
	.reg_count = X86_REG_COUNT,
	.sp = X86_RSP,
	.pc = X86_RIP,
	.fp = X86_RBP,
	.callee_saved = X86_SAVED_DATA_REGS | UWC_BIT(X86_RBP),
	.from_perf = from_perf,
	.perf_reg_count = sizeof(from_perf),
	.kernel_omits_saved_regs =
		true, /* in an NMI, where its entry code may not have saved them */
	.owns_perf_regs = owns_perf_regs,
	.core_layout = { .from_prstatus = from_prstatus, .word_count = sizeof(from_prstatus) },

	/* Code pointers. */
	.code_align = 1,
	.base_mode_align = 1,
	.pointer_mask = UINT64_MAX,
	.user_end = UINT64_C(1) << 56, /* with five levels of page tables */

	/* Prologue fixups. */
	.decode = decode,
#ifdef HAVE_ZYDIS
	.disassemble = disassemble,
#else
	.has_partial_decoder = true,
#endif
	.frame_records = frame_records,
	.frame_record_count = UWC_COUNT(frame_records),
	.idioms = { .tables_cover_prologues = true,
		    .fp_gives_cfa = true,
		    .pushes_arguments = true,
		    .loads_address_at_once = true,
		    .trampoline_sets_sp = true,
		    .stack_probe_reg = X86_RAX },

	/* Call-site fixups. */
	.link = UWC_NO_REG,
	.call_push = 8,
	.stack_align = 16,
	.red_zone = 128,
	.decode_call_before = decode_call_before,
	.has_precise_skew = true, /* PEBS and IBS */

	/* The kernel and the loader. */
	.syscall_reg = X86_RAX,
	.result_reg = X86_RAX,
	.exit_syscall = 60,
	.exception_reg = X86_RAX,
	.plt_header_size = 16,
	.reloc_jump_slot = R_X86_64_JUMP_SLOT,
	.reloc_glob_dat = R_X86_64_GLOB_DAT,
	.reloc_irelative = R_X86_64_IRELATIVE,
	.reloc_relative = R_X86_64_RELATIVE,
	.reloc_absolute_32 = R_X86_64_32,
	.reloc_absolute_64 = R_X86_64_64,
	.signal_rule = uwc_x86_64_signal_rule,
	.signal_layout = uwc_x86_64_signal_layout,

	.scanner = &scanner,
	.cpython_rule = uwc_x86_64_cpython_rule,
};
