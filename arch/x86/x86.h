/* SPDX-License-Identifier: MIT */
/*
 * The decoding that x86_64 and i386 share. A `word_size` of 8 or 4 chooses between 64-bit and
 * 32-bit mode. The results name registers by x86_64's numbers in both.
 */
#pragma once

#include "arch/arch.h"

/* x86_64's DWARF numbers. */
enum {
	X86_RAX,
	X86_RDX,
	X86_RCX,
	X86_RBX,
	X86_RSI,
	X86_RDI,
	X86_RBP,
	X86_RSP,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_RIP,
	X86_REG_COUNT
};

/*
 * In an instruction's operations only, APX's r16 to r31 take the numbers that are left. Calls keep
 * none of them, so no rule needs them.
 */
#define X86_R16 X86_REG_COUNT
_Static_assert(X86_R16 + 16 <= UWC_MAX_REGS, "room for APX's registers");

/* By the numbers that instructions use. */
static const uint8_t uwc_x86_from_encoding[16] = { X86_RAX, X86_RCX, X86_RDX, X86_RBX,
						   X86_RSP, X86_RBP, X86_RSI, X86_RDI,
						   X86_R8,  X86_R9,  X86_R10, X86_R11,
						   X86_R12, X86_R13, X86_R14, X86_R15 };

bool uwc_x86_decode_with_zydis(unsigned word_size, struct uwc_bytes code, struct uwc_insn *insn);
bool uwc_x86_decode_partly(unsigned word_size, struct uwc_bytes code, struct uwc_insn *insn);

/* The decoder that this build has. */
static inline bool uwc_x86_decode(unsigned word_size, struct uwc_bytes code, struct uwc_insn *insn)
{
#ifdef HAVE_ZYDIS
	return uwc_x86_decode_with_zydis(word_size, code, insn);
#else
	return uwc_x86_decode_partly(word_size, code, insn);
#endif
}

/* These are as in struct uwc_arch and struct uwc_scanner. */
void uwc_x86_disassemble(unsigned word_size, struct uwc_bytes code, char *text, size_t size);
bool uwc_x86_decode_call_before(unsigned word_size, struct uwc_bytes code, unsigned choice,
				struct uwc_insn *insn);
void uwc_x86_mark_call_ends(struct uwc_bytes code, uint8_t *marks);
/* It takes each displacement to count from the pc, as in 64-bit mode. */
size_t uwc_x86_find_references(struct uwc_bytes code, struct uwc_reference *found);
bool uwc_x86_64_may_replace_sp(struct uwc_bytes code);
bool uwc_x86_32_may_replace_sp(struct uwc_bytes code);
bool uwc_x86_may_have_syscall(struct uwc_bytes code);
