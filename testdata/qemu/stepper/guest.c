// SPDX-License-Identifier: MIT
// A thread of an ARM, AArch64 or RISC-V program, seen from inside the qemu-user that runs it.
#include "guest.h"

#include <elf.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define CPSR_THUMB 0x20
#define RISCV_ECALL 0x73
#define RISCV_JAL_T0 0x2ef
#define RISCV_JALR_T0 0x2e7

/* Reads the numbers that follow equals signs, into the registers from `first` on, and around. */
static bool parse_assignments(struct guest *guest, const char *text, unsigned count, unsigned first)
{
	for (unsigned i = 0; i < count; i++) {
		text = strchr(text, '=');
		if (!text)
			return false;
		guest->regs[(first + i) % count] = strtoull(++text, NULL, 16);
	}
	return true;
}

/* The status register comes last. A 64-bit kernel reports lr, sp and pc in its own places too. */
static bool parse_arm(struct guest *guest, const char *text)
{
	if (strncmp(text, "R00=", 4) != 0 || !parse_assignments(guest, text, 17, 0))
		return false;
	guest->thumb = guest->regs[16] & CPSR_THUMB;
	guest->regs[16] = 0;
	guest->regs[30] = guest->regs[14];
	guest->lr = guest->regs[14] & ~1ULL;
	guest->sp = guest->regs[31] = guest->regs[13];
	guest->pc = guest->regs[32] = guest->regs[15];
	return true;
}

static bool parse_aarch64(struct guest *guest, const char *text)
{
	if (strncmp(text, " PC=", 4) != 0 || !parse_assignments(guest, text, 33, 32))
		return false;
	guest->lr = guest->regs[30];
	guest->sp = guest->regs[31];
	guest->pc = guest->regs[32];
	return true;
}

/* " pc 40028142b6", and then for each register such as " x1/ra 40028142bc". */
static bool parse_riscv64(struct guest *guest, const char *text)
{
	if (!(text = strstr(text, " pc ")))
		return false;
	guest->pc = strtoull(text + strlen(" pc "), NULL, 16);
	for (unsigned i = 0; i < 32; i++) {
		if (!(text = strchr(text, '/')) || !(text = strchr(text, ' ')))
			return false;
		guest->regs[i] = strtoull(text, NULL, 16);
	}
	guest->regs[0] = guest->pc;
	guest->lr = guest->regs[1];
	guest->sp = guest->regs[2];
	return true;
}

static struct guest_insn look_at_arm(const struct guest *guest)
{
	uint32_t code = guest_number(guest, guest->pc, guest->thumb ? 2 : 4);

	return (struct guest_insn){ .length = guest->thumb && code < 0xe800 ? 2 : 4,
				    .is_syscall =
					    guest->thumb ? code >> 8 == 0xdf : code >> 24 == 0xef };
}

static struct guest_insn look_at_aarch64(const struct guest *guest)
{
	return (struct guest_insn){ .length = 4,
				    .is_syscall = guest_number(guest, guest->pc, 4) == 0xd4000001 };
}

static struct guest_insn look_at_riscv64(const struct guest *guest)
{
	unsigned length = guest_number(guest, guest->pc, 1) % 4 == 3 ? 4 : 2;
	uint32_t code = guest_number(guest, guest->pc, length);

	return (struct guest_insn){ .length = length,
				    .is_syscall = code == RISCV_ECALL,
				    .calls_millicode = (code & 0xfff) == RISCV_JAL_T0 ||
						       (code & 0xfff) == RISCV_JALR_T0 };
}

const struct guest_cpu guest_arm = { .name = "armv7l",
				     .elf_machine = EM_ARM,
				     .word = 4,
				     .regs_mask = 0xffff,
				     .syscall_reg = 7,
				     .exit_group = 248,
				     .sigaction = 174,
				     .parse = parse_arm,
				     .look = look_at_arm };

const struct guest_cpu guest_aarch64 = { .name = "aarch64",
					 .elf_machine = EM_AARCH64,
					 .word = 8,
					 .regs_mask = 0x1ffffffff,
					 .syscall_reg = 8,
					 .exit_group = 94,
					 .sigaction = 134,
					 .parse = parse_aarch64,
					 .look = look_at_aarch64 };

const struct guest_cpu guest_riscv64 = { .name = "riscv64",
					 .elf_machine = EM_RISCV,
					 .word = 8,
					 .regs_mask = 0xffffffff,
					 .syscall_reg = 17,
					 .first_argument = 10,
					 .exit_group = 94,
					 .sigaction = 134,
					 .parse = parse_riscv64,
					 .look = look_at_riscv64 };

bool guest_parse(struct guest *guest, const char *text)
{
	static const struct guest_cpu *const cpus[] = { &guest_arm, &guest_aarch64,
							&guest_riscv64 };

	for (size_t i = 0; i < sizeof(cpus) / sizeof(cpus[0]); i++) {
		guest->cpu = cpus[i];
		if (guest->cpu->parse(guest, text))
			return true;
	}
	return false;
}

const void *guest_memory(const struct guest *guest, uint64_t addr)
{
	return (const void *)(uintptr_t)(guest->base + addr);
}

uint64_t guest_number(const struct guest *guest, uint64_t addr, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, guest_memory(guest, addr), size);
	return le64toh(value);
}
