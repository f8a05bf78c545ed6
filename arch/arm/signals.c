/* SPDX-License-Identifier: MIT */
/* Signal trampolines on 32-bit ARM, and the frames that the kernel builds for handlers. */
#include <dwarf.h>

#include "arch/arm/emit.h"
#include "arch/arm/target.h"

#define SYS_SIGRETURN 119
#define SYS_RT_SIGRETURN 173
#define TRAMPOLINE_BYTES_MAX 8

/* A frame is a ucontext, after a siginfo in the rt kind. A 64-bit kernel builds the same ones. */
#define SIGINFO_SIZE 128
#define UCONTEXT_R0 32
#define UCONTEXT_CPSR (UCONTEXT_R0 + 4 * ARM_REGS)
#define CPSR_THUMB_BIT 5

static void add_operation(struct uwc_rule *rule, uint8_t opcode, uint8_t base, int32_t operand)
{
	rule->slots[rule->slot_count++] = (struct uwc_location){
		.where = UWC_EXPR_OP, .reg = opcode, .base = base, .offset = operand
	};
}

/* The saved pc, with the Thumb bit of the saved status register as its bit 0. */
static void interrupted_pc(struct uwc_rule *rule, int32_t context)
{
	uint32_t first = rule->slot_count;

	add_operation(rule, DW_OP_bregx, ARM_SP, context + UCONTEXT_R0 + 4 * ARM_PC);
	add_operation(rule, DW_OP_deref, 0, 0);
	add_operation(rule, DW_OP_bregx, ARM_SP, context + UCONTEXT_CPSR);
	add_operation(rule, DW_OP_deref, 0, 0);
	add_operation(rule, DW_OP_consts, 0, CPSR_THUMB_BIT);
	add_operation(rule, DW_OP_shr, 0, 0);
	add_operation(rule, DW_OP_consts, 0, 1);
	add_operation(rule, DW_OP_and, 0, 0);
	add_operation(rule, DW_OP_or, 0, 0);
	rule->ra = (struct uwc_location){ .where = UWC_IS_EXPR,
					  .length = rule->slot_count - first,
					  .offset = first };
}

bool uwc_arm_signal_layout(unsigned choice, struct uwc_rule *rule)
{
	int32_t context = choice ? SIGINFO_SIZE : 0;
	int32_t r0 = context + UCONTEXT_R0;

	if (choice > 1)
		return false;
	uwc_rule_init(rule, uwc_at_reg(ARM_SP, r0 + 4 * ARM_SP), uwc_at_cfa(0));
	rule->flags = UWC_RULE_SIGNAL;
	for (int reg = 0; reg <= ARM_LR; reg++)
		if (reg != ARM_SP)
			uwc_rule_restore(rule, reg, uwc_at_reg(ARM_SP, r0 + 4 * reg));
	interrupted_pc(rule, context);
	return true;
}

static bool decode_at(struct uwc_bytes code, uint64_t vaddr, uint16_t mode, struct uwc_insn *insn)
{
	uint64_t skip = vaddr - code.vaddr;

	return skip < code.size &&
	       uwc_arm_decode((struct uwc_bytes){ code.data + skip, code.size - skip, vaddr }, mode,
			      insn);
}

/* The number of the system call if the code at `start` sets r7 and makes one; else -1. */
static int64_t syscall_at(struct uwc_bytes code, uint64_t start, uint16_t mode, uint64_t *end)
{
	struct uwc_insn insn;
	int64_t number = -1;

	if (!decode_at(code, start, mode, &insn) || insn.flags & UWC_INSN_CONDITIONAL)
		return -1;
	for (const struct uwc_op *op = insn.ops; op < insn.ops + insn.op_count; op++)
		if (op->kind == UWC_OP_SET && op->reg == ARM_R7 && op->base == NONE &&
		    op->index == NONE && !op->flags)
			number = op->imm;
	*end = start + insn.length;
	if (number < 0 || !decode_at(code, *end, mode, &insn) || insn.flow != UWC_FLOW_SYSCALL)
		return -1;
	*end += insn.length;
	return number;
}

static bool is_filler(struct uwc_bytes code, uint64_t vaddr, uint16_t mode)
{
	struct uwc_insn insn;

	return decode_at(code, vaddr, mode, &insn) &&
	       (insn.flags & UWC_INSN_PADDING || insn.flow == UWC_FLOW_TRAP);
}

/*
 * The kernel's trampolines and every libc's set r7 and call, in one instruction set or the other.
 * During the call the pc is just past them, unless that is the start of another function.
 */
bool uwc_arm_signal_rule(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule)
{
	vaddr &= ~(uint64_t)ARM_STATE_THUMB;
	for (unsigned back = 0; back <= TRAMPOLINE_BYTES_MAX; back += 2) {
		for (uint16_t mode = 0; mode <= ARM_STATE_THUMB; mode++) {
			uint64_t end;
			int64_t number = syscall_at(code, vaddr - back, mode, &end);

			if ((number == SYS_SIGRETURN || number == SYS_RT_SIGRETURN) &&
			    (vaddr < end || (vaddr == end && is_filler(code, end, mode))))
				return uwc_arm_signal_layout(number == SYS_RT_SIGRETURN, rule);
		}
	}
	return false;
}
