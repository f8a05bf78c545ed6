/* SPDX-License-Identifier: MIT */
/* 32-bit x86, natively and under a 64-bit kernel. */
#include <elf.h>
#include <string.h>

#include "arch/i386/target.h"
#include "arch/x86/x86.h"
#include "base/array.h"
#include "unwcore.h"

/* The callee-saved registers other than ebp. */
#define SAVED_DATA_REGS (UWC_BIT(I386_EBX) | UWC_BIT(I386_ESI) | UWC_BIT(I386_EDI))

static const char *const reg_names[I386_REG_COUNT] = {
	"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip",
};

static const uint8_t from_perf[] = {
	I386_EAX, I386_EBX, I386_ECX, I386_EDX, I386_ESI, I386_EDI, I386_EBP, I386_ESP, I386_EIP,
};

static const uint8_t from_prstatus[] = {
	I386_EBX,
	I386_ECX,
	I386_EDX,
	I386_ESI,
	I386_EDI,
	I386_EBP,
	I386_EAX,
	/* Four segment registers and orig_eax come before eip, and cs and the flags after it. */
	UWC_NO_REG,
	UWC_NO_REG,
	UWC_NO_REG,
	UWC_NO_REG,
	UWC_NO_REG,
	I386_EIP,
	UWC_NO_REG,
	UWC_NO_REG,
	I386_ESP,
};

/* What perf asks of a 32-bit kernel, and of a 64-bit one. */
#define NATIVE_MASK 0xffff
#define COMPAT_MASK 0xff0fff
#define PERF_ES 13
#define PERF_GS 15

static bool is_x86(const char *machine)
{
	return !strcmp(machine, "x86_64") || !strcmp(machine, "amd64") ||
	       (machine[0] == 'i' && machine[1] && !strcmp(machine + 2, "86"));
}

/* The kernel gives an x32 task's registers as 64-bit ones. */
static bool owns_perf_regs(const struct uwc_perf_regs *sampled)
{
	if (sampled->word_size != I386_WORD)
		return false;
	if (sampled->machine[0])
		return is_x86(sampled->machine);
	/* ARM has the same mask, with its sp and pc in the places of these 16-bit selectors. */
	if (sampled->mask == NATIVE_MASK)
		return sampled->values &&
		       (sampled->values[PERF_ES] | sampled->values[PERF_GS]) <= UINT16_MAX;
	return sampled->mask == COMPAT_MASK && sampled->values;
}

/* The record does not say where the other callee-saved registers are. */
static const struct uwc_frame_record frame_records[] = {
	{ .reg = I386_EBP,
	  .saved_fp = 0,
	  .return_address = 4,
	  .cfa = 8,
	  .forgets = SAVED_DATA_REGS },
};

/* __kernel_vsyscall pushes ecx, edx and ebp, and nearly all its samples are taken after that. */
static bool syscall_stub_layout(unsigned choice, struct uwc_rule *rule)
{
	const int32_t whole_frame = 4 * I386_WORD;
	int32_t frame = whole_frame - (int32_t)choice * I386_WORD;

	if (frame <= 0)
		return false;
	uwc_rule_init(rule, uwc_is_reg(I386_ESP, frame), uwc_at_cfa(-I386_WORD));
	if (frame == whole_frame)
		uwc_rule_restore(rule, I386_EBP, uwc_at_cfa(-whole_frame));
	return true;
}

static const struct uwc_scanner scanner = {
	.mark_call_ends = uwc_x86_mark_call_ends,
	.find_references = uwc_i386_find_references,
	.may_replace_sp = uwc_x86_32_may_replace_sp,
	.may_have_syscall = uwc_x86_may_have_syscall,
	.return_byte = 0xc3,
};

const struct uwc_arch uwc_arch_i386 = {
	.name = "i386",
	.id = UNWCORE_ARCH_I386,
	.elf_machine = EM_386,
	.word_size = I386_WORD,

	/* The register map. */
	.reg_names = reg_names,
	.reg_count = I386_REG_COUNT,
	.sp = I386_ESP,
	.pc = I386_EIP,
	.fp = I386_EBP,
	.callee_saved = SAVED_DATA_REGS | UWC_BIT(I386_EBP),
	.from_perf = from_perf,
	.perf_reg_count = sizeof(from_perf),
	.owns_perf_regs = owns_perf_regs,
	.core_layout = { .from_prstatus = from_prstatus, .word_count = sizeof(from_prstatus) },

	/* Code pointers. */
	.code_align = 1,
	.base_mode_align = 1,
	.pointer_mask = UINT32_MAX,
	.user_end = UINT64_C(1) << 32, /* under a 64-bit kernel, a task has all of it */

	/* Prologue fixups. */
	.decode = uwc_i386_decode,
#ifdef HAVE_ZYDIS
	.disassemble = uwc_i386_disassemble,
#else
	.has_partial_decoder = true,
#endif
	.frame_records = frame_records,
	.frame_record_count = UWC_COUNT(frame_records),
	.idioms = { .tables_cover_prologues = true,
		    .fp_gives_cfa = true,
		    .pushes_arguments = true,
		    .pushes_all_arguments = true,
		    .callees_pop_arguments = true,
		    .has_pc_thunks = true,
		    .plt_uses_got_reg = true,
		    .got_reg = I386_EBX,
		    .trampoline_sets_sp = true,
		    .stack_probe_reg = I386_EAX },

	/* Call-site fixups. */
	.link = UWC_NO_REG,
	.call_push = I386_WORD,
	.stack_align = 16,
	.decode_call_before = uwc_i386_decode_call_before,
	.has_precise_skew = true, /* PEBS and IBS */

	/* The kernel and the loader. */
	.syscall_reg = I386_EAX,
	.result_reg = I386_EAX,
	.exit_syscall = 1,
	.exception_reg = I386_EAX,
	.plt_header_size = 16,
	.reloc_jump_slot = R_386_JMP_SLOT,
	.reloc_glob_dat = R_386_GLOB_DAT,
	.reloc_irelative = R_386_IRELATIVE,
	.reloc_relative = R_386_RELATIVE,
	.reloc_absolute_32 = R_386_32,
	.signal_rule = uwc_i386_signal_rule,
	.signal_layout = uwc_i386_signal_layout,

	.scanner = &scanner,
	.syscall_stub_layout = syscall_stub_layout,
};
