// SPDX-License-Identifier: MIT
// A thread of an ARM, AArch64 or RISC-V program, seen from inside the qemu-user that runs it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GUEST_REGS_MAX 33

struct guest;

/* What the stepper has to know of an instruction. */
struct guest_insn {
	unsigned length;
	bool is_syscall;
	bool calls_millicode; /* it links in RISC-V's t0 */
};

struct guest_cpu {
	const char *name; /* also uname's */
	uint16_t elf_machine;
	unsigned word; /* 4 or 8 */
	uint64_t regs_mask;
	unsigned syscall_reg, first_argument;
	int64_t exit_group, sigaction;
	/* Reads one entry of `qemu -d cpu`. False if the text is something else. */
	bool (*parse)(struct guest *guest, const char *text);
	struct guest_insn (*look)(const struct guest *guest);
};

extern const struct guest_cpu guest_arm, guest_aarch64, guest_riscv64;

/* The state before an instruction. */
struct guest {
	uint64_t base; /* where qemu keeps the guest's address 0 */
	const struct guest_cpu *cpu;
	bool thumb;
	uint64_t regs[GUEST_REGS_MAX]; /* in perf's numbering */
	uint64_t lr, sp, pc;
};

/* Tries each CPU's `parse`. */
bool guest_parse(struct guest *guest, const char *text);
/* The memory must be mapped. */
const void *guest_memory(const struct guest *guest, uint64_t addr);
uint64_t guest_number(const struct guest *guest, uint64_t addr, size_t size);
