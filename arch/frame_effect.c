/* SPDX-License-Identifier: MIT */
/* How an instruction moves sp and the frame's base. */
#include "arch/frame_effect.h"
#include "unwcore.h"

static void move_sp(const struct uwc_arch *arch, struct uwc_frame_effect *effect,
		    const struct uwc_op *op)
{
	int64_t offset = op->base == arch->sp ? effect->sp_offset : 0;

	if (op->kind != UWC_OP_SET || op->index != UWC_NO_REG || op->base >= arch->reg_count ||
	    (effect->overwrites & UWC_BIT(op->base)) || op->imm < INT32_MIN - offset ||
	    op->imm > INT32_MAX - offset) {
		effect->sp_base = UWC_NO_REG;
		return;
	}
	if (op->base != arch->sp)
		effect->sp_base = op->base;
	effect->sp_offset = (int32_t)(offset + op->imm);
}

static bool accesses_top(const struct uwc_arch *arch, const struct uwc_insn *insn, uint8_t kind)
{
	for (unsigned i = 0; i < insn->op_count; i++)
		if (insn->ops[i].kind == kind && insn->ops[i].base == arch->sp)
			return true;
	return false;
}

static enum unwcore_repair repair_of(const struct uwc_arch *arch, const struct uwc_insn *insn,
				     const struct uwc_frame_effect *effect)
{
	if (insn->flow == UWC_FLOW_CALL)
		return UNWCORE_REPAIR_CALL;
	if (insn->flow == UWC_FLOW_RETURN)
		return UNWCORE_REPAIR_RETURN;
	if (effect->sp_base == arch->sp && !effect->sp_offset)
		return UNWCORE_REPAIR_NONE;
	if (effect->sp_base == UWC_NO_REG)
		return UNWCORE_REPAIR_ADJUST;
	/* Such as `leave`, which takes sp from the frame pointer and then pops that. */
	if (effect->sp_base == arch->fp && (effect->overwrites & UWC_BIT(arch->fp)))
		return UNWCORE_REPAIR_BASE;
	if (effect->sp_base == arch->sp && effect->sp_offset < 0 &&
	    accesses_top(arch, insn, UWC_OP_STORE))
		return UNWCORE_REPAIR_PUSH;
	if (effect->sp_base == arch->sp && accesses_top(arch, insn, UWC_OP_LOAD))
		return UNWCORE_REPAIR_POP;
	return UNWCORE_REPAIR_ADJUST;
}

void uwc_arch_frame_effect(const struct uwc_arch *arch, const struct uwc_insn *insn,
			   struct uwc_frame_effect *effect)
{
	*effect =
		(struct uwc_frame_effect){ .target = insn->flags & UWC_INSN_INDIRECT ? 0
										     : insn->target,
					   .sp_base = arch->sp,
					   .length = insn->length,
					   .flow = insn->flow,
					   .flags = insn->flags & UWC_EFFECT_FLAGS };
	for (const struct uwc_op *op = insn->ops; op < insn->ops + insn->op_count; op++) {
		if (op->kind == UWC_OP_STORE || op->kind == UWC_OP_COMPARE)
			continue;
		if (op->reg == arch->sp)
			move_sp(arch, effect, op);
		else if (op->reg < arch->reg_count)
			effect->overwrites |= UWC_BIT(op->reg);
		else if (op->reg == UWC_REG_TARGET && op->kind == UWC_OP_LOAD &&
			 op->base == UWC_NO_REG && op->index == UWC_NO_REG)
			effect->target = (uint64_t)op->imm;
	}
	if (insn->clobbers & UWC_BIT(arch->sp))
		effect->sp_base = UWC_NO_REG;
	effect->overwrites |= insn->clobbers & ~UWC_BIT(arch->sp);
	if (insn->flow == UWC_FLOW_CALL)
		effect->sp_offset = -arch->call_push;
	effect->repair = repair_of(arch, insn, effect);
}
