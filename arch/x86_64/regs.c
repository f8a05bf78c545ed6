/* SPDX-License-Identifier: MIT */
/* perf's x86_64 registers. */
#include <string.h>

#include "arch/x86_64/x86_64.h"

#define PERF_SP 7
#define PERF_IP 8
#define PERF_REG_COUNT 24
/* The kernel refuses ds, es, fs and gs for a 64-bit machine, and has nothing after r15. */
#define NEVER_SAMPLED UINT64_C(0xff00f000)
/* All the others, which perf asks for by default. */
#define USUAL_MASK UINT64_C(0xff0fff)
#define USUAL_R8_INDEX 12

static const uint8_t from_perf[PERF_REG_COUNT] = {
	X86_RAX, X86_RBX,    X86_RCX,	 X86_RDX,    X86_RSI,	 X86_RDI,    X86_RBP,	 X86_RSP,
	X86_RIP, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG, UWC_NO_REG,
	X86_R8,	 X86_R9,     X86_R10,	 X86_R11,    X86_R12,	 X86_R13,    X86_R14,	 X86_R15,
};

bool uwc_x86_64_owns_perf_regs(const struct uwc_perf_regs *sampled)
{
	const uint64_t needed = UWC_BIT(PERF_SP) | UWC_BIT(PERF_IP);

	if (sampled->mask && sampled->word_size != 8)
		return false;
	if (sampled->machine[0])
		return !strcmp(sampled->machine, "x86_64") || !strcmp(sampled->machine, "amd64");
	return (sampled->mask & (needed | NEVER_SAMPLED)) == needed;
}

static void import_usual(const uint64_t *values, struct uwc_regs *regs)
{
#pragma GCC unroll 9
	for (size_t i = 0; i <= PERF_IP; i++)
		regs->value[from_perf[i]] = values[i];
	memcpy(&regs->value[X86_R8], &values[USUAL_R8_INDEX], 8 * sizeof(*values));
}

void uwc_x86_64_import_perf_regs(const struct uwc_perf_regs *sampled, struct uwc_regs *regs)
{
	const uint64_t *value = sampled->values;
	uint64_t left = sampled->mask & (UWC_BIT(PERF_REG_COUNT) - 1);
	uint64_t known = 0;

	if (left == USUAL_MASK) {
		import_usual(value, regs);
		known = UWC_BIT(X86_RIP + 1) - 1;
		left = 0;
	}
	for (; left; left &= left - 1, value++) {
		uint8_t reg = from_perf[__builtin_ctzll(left)];

		if (reg != UWC_NO_REG) {
			regs->value[reg] = *value;
			known |= UWC_BIT(reg);
		}
	}
	/* In an NMI the kernel fills in all-ones for what its entry code may not have saved. */
	if (sampled->in_kernel)
		for (left = known & uwc_arch_x86_64.callee_saved; left; left &= left - 1)
			if (regs->value[__builtin_ctzll(left)] == UINT64_MAX)
				known &= ~UWC_BIT(__builtin_ctzll(left));
	regs->known = known;
}
