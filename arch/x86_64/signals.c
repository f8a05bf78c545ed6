/* SPDX-License-Identifier: MIT */
/* Signal trampolines on x86_64, and the frames that the kernel builds for handlers. */
#include <string.h>

#include "arch/x86_64/target.h"

/* Where the general registers start in the ucontext_t that sp points at in the trampoline. */
#define CONTEXT_REGS 40
#define CONTEXT_RSP (CONTEXT_REGS + 15 * 8)
#define CONTEXT_RIP (CONTEXT_REGS + 16 * 8)
#define SYSCALL_LENGTH 2

/* Both encodings of "mov $SYS_rt_sigreturn, %rax; syscall". */
static const struct {
	uint8_t length;
	uint8_t bytes[9];
} trampolines[] = {
	{ 9, { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 } },
	{ 7, { 0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05 } },
};

static bool has_trampoline(struct uwc_bytes code, uint64_t start, size_t kind)
{
	uint64_t offset = start - code.vaddr;
	size_t length = trampolines[kind].length;

	return offset < code.size && code.size - offset >= length &&
	       !memcmp(code.data + offset, trampolines[kind].bytes, length);
}

bool uwc_x86_64_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule)
{
	for (size_t kind = 0; kind < sizeof(trampolines) / sizeof(trampolines[0]); kind++) {
		size_t length = trampolines[kind].length;

		/* A sample taken inside the system call has its pc after the trampoline. */
		if (has_trampoline(code, vaddr, kind) ||
		    has_trampoline(code, vaddr - (length - SYSCALL_LENGTH), kind) ||
		    has_trampoline(code, vaddr - length, kind))
			return uwc_x86_64_signal_layout(0, rule);
	}
	return false;
}

bool uwc_x86_64_signal_layout(unsigned choice, struct uwc_rule *rule)
{
	static const uint8_t order[] = { X86_R8,  X86_R9,  X86_R10, X86_R11, X86_R12,
					 X86_R13, X86_R14, X86_R15, X86_RDI, X86_RSI,
					 X86_RBP, X86_RBX, X86_RDX, X86_RAX, X86_RCX };

	if (choice > 0)
		return false;
	uwc_rule_init(rule, uwc_at_reg(X86_RSP, CONTEXT_RSP), uwc_at_reg(X86_RSP, CONTEXT_RIP));
	rule->flags = UWC_RULE_SIGNAL;
	for (int i = 0; i < (int)sizeof(order); i++)
		uwc_rule_restore(rule, order[i], uwc_at_reg(X86_RSP, CONTEXT_REGS + i * 8));
	return true;
}
