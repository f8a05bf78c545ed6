/* SPDX-License-Identifier: MIT */
/* How an instruction moves sp and the frame's base. */
#include "arch/fixup.h"
#include "unwcore.h"

static void move_sp(const struct uwc_arch *arch, struct uwc_fixup *fixup, const struct uwc_op *op)
{
	int64_t offset = op->base == arch->sp ? fixup->sp_offset : 0;

	if (op->kind != UWC_OP_SET || op->index != UWC_NO_REG || op->base >= arch->reg_count ||
	    (fixup->overwrites & UWC_BIT(op->base)) || op->imm < INT32_MIN - offset ||
	    op->imm > INT32_MAX - offset) {
		fixup->sp_base = UWC_NO_REG;
		return;
	}
	if (op->base != arch->sp)
		fixup->sp_base = op->base;
	fixup->sp_offset = (int32_t)(offset + op->imm);
}

static bool accesses_top(const struct uwc_arch *arch, const struct uwc_insn *insn, uint8_t kind)
{
	for (unsigned i = 0; i < insn->op_count; i++)
		if (insn->ops[i].kind == kind && insn->ops[i].base == arch->sp)
			return true;
	return false;
}

static enum unwcore_repair repair_of(const struct uwc_arch *arch, const struct uwc_insn *insn,
				     const struct uwc_fixup *fixup)
{
	if (insn->flow == UWC_FLOW_CALL)
		return UNWCORE_REPAIR_CALL;
	if (insn->flow == UWC_FLOW_RETURN)
		return UNWCORE_REPAIR_RETURN;
	if (fixup->sp_base == arch->sp && !fixup->sp_offset)
		return UNWCORE_REPAIR_NONE;
	/* Such as `leave`, which takes sp from the frame pointer and then pops that. */
	if (fixup->sp_base == arch->fp && (fixup->overwrites & UWC_BIT(arch->fp)))
		return UNWCORE_REPAIR_BASE;
	if (fixup->sp_base == arch->sp && fixup->sp_offset < 0 &&
	    accesses_top(arch, insn, UWC_OP_STORE))
		return UNWCORE_REPAIR_PUSH;
	if (fixup->sp_base == arch->sp && accesses_top(arch, insn, UWC_OP_LOAD))
		return UNWCORE_REPAIR_POP;
	return UNWCORE_REPAIR_ADJUST;
}

void uwc_arch_fixup(const struct uwc_arch *arch, const struct uwc_insn *insn,
		    struct uwc_fixup *fixup)
{
	*fixup = (struct uwc_fixup){ .target = insn->flags & UWC_INSN_INDIRECT ? 0 : insn->target,
				     .sp_base = arch->sp,
				     .length = insn->length,
				     .flow = insn->flow,
				     .flags = insn->flags };
	for (const struct uwc_op *op = insn->ops; op < insn->ops + insn->op_count; op++) {
		if (op->kind == UWC_OP_STORE || op->kind == UWC_OP_COMPARE)
			continue;
		if (op->reg == arch->sp)
			move_sp(arch, fixup, op);
		else if (op->reg < arch->reg_count)
			fixup->overwrites |= UWC_BIT(op->reg);
		else if (op->reg == UWC_REG_TARGET && op->kind == UWC_OP_LOAD &&
			 op->base == UWC_NO_REG && op->index == UWC_NO_REG)
			fixup->target = (uint64_t)op->imm;
	}
	if (insn->clobbers & UWC_BIT(arch->sp))
		fixup->sp_base = UWC_NO_REG;
	fixup->overwrites |= insn->clobbers & ~UWC_BIT(arch->sp);
	if (insn->flow == UWC_FLOW_CALL)
		fixup->sp_offset = -arch->call_push;
	fixup->repair = repair_of(arch, insn, fixup);
}
