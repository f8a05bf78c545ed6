/* SPDX-License-Identifier: MIT */
/* Signal trampolines on AArch64, and the frames that the kernel builds for handlers. */
#include "arch/aarch64/target.h"
#include "base/bytes.h"

/* mov x8, #139 (rt_sigreturn); svc #0 */
#define TRAMPOLINE UINT64_C(0xd4000001d2801168)
/* Past the siginfo, the head of the ucontext and the fault address. Then come sp and pc. */
#define SIGFRAME_X0 (128 + 176 + 8)

bool uwc_aarch64_signal_layout(unsigned choice, struct uwc_rule *rule)
{
	if (choice > 0)
		return false;
	uwc_rule_init(rule, uwc_at_reg(A64_SP, SIGFRAME_X0 + 8 * A64_SP),
		      uwc_at_reg(A64_SP, SIGFRAME_X0 + 8 * A64_PC));
	rule->flags = UWC_RULE_SIGNAL;
	for (int reg = 0; reg <= A64_LR; reg++)
		uwc_rule_restore(rule, reg, uwc_at_reg(A64_SP, SIGFRAME_X0 + 8 * reg));
	return true;
}

static bool trampoline_starts(struct uwc_bytes code, uint64_t vaddr)
{
	uint64_t offset = vaddr - code.vaddr;

	return offset < code.size && code.size - offset >= 8 &&
	       uwc_le64(code.data + offset) == TRAMPOLINE;
}

static bool may_start_function(struct uwc_bytes code, uint64_t vaddr)
{
	uint64_t skip = vaddr - code.vaddr;
	struct uwc_insn insn;

	return uwc_aarch64_decode((struct uwc_bytes){ code.data + skip, code.size - skip, vaddr },
				  0, &insn) &&
	       !(insn.flags & UWC_INSN_PADDING) && insn.flow != UWC_FLOW_TRAP;
}

/* During the system call, the pc is just past the trampoline. */
bool uwc_aarch64_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule)
{
	return (trampoline_starts(code, vaddr) || trampoline_starts(code, vaddr - 4) ||
		(trampoline_starts(code, vaddr - 8) && !may_start_function(code, vaddr))) &&
	       uwc_aarch64_signal_layout(0, rule);
}
