/* SPDX-License-Identifier: MIT */
/* Frame shapes from rules and instructions. */
#include "skew/frame.h"

#include "rules/rules.h"

enum {
	MAX_EPILOGUE = 14, /* instructions */
	MAX_DEPTH = 1 << 30,
	SAVED_WORDS = 8, /* that a prologue may push before the frame pointer */
	MAX_FP_LINKS = 8,
};

static int32_t deeper(int32_t depth, int32_t sp_offset)
{
	int64_t sum = (int64_t)depth - sp_offset;

	return sum > -MAX_DEPTH && sum < MAX_DEPTH ? (int32_t)sum : UWC_UNKNOWN_DEPTH;
}

/* The expression of a PLT is sp plus a function of the pc. */
static int32_t depth_by_expression(const struct uwc_place *place, const struct uwc_rule *rule)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_stack empty = { .start = MAX_DEPTH, .word_size = arch->word_size };
	struct uwc_regs regs = { .known = UWC_BIT(arch->sp) | UWC_BIT(arch->pc) };
	struct uwc_regs caller;
	uint64_t cfa = 0;

	regs.value[arch->sp] = empty.start;
	regs.value[arch->pc] = place->vaddr;
	uwc_rule_apply(rule, arch, &empty, &regs, &caller, &cfa);
	return cfa - empty.start < MAX_DEPTH ? (int32_t)(cfa - empty.start) : UWC_UNKNOWN_DEPTH;
}

struct uwc_shape uwc_shape_of_rule(const struct uwc_place *place, const struct uwc_rule *rule)
{
	struct uwc_shape shape = uwc_shape_at_depth(UWC_UNKNOWN_DEPTH);

	if (!rule || (rule->flags & UWC_RULE_SIGNAL) || rule->ra.where == UWC_UNDEFINED)
		return shape;
	if (rule->cfa.where == UWC_IS_EXPR) {
		shape.depth = depth_by_expression(place, rule);
	} else if (rule->cfa.where == UWC_IS_REG && rule->cfa.base == place->arch->sp) {
		shape.depth = deeper(rule->cfa.offset, 0);
	} else if (rule->cfa.where == UWC_IS_REG && rule->cfa.base < place->arch->reg_count) {
		shape.base = rule->cfa.base;
		shape.base_offset = rule->cfa.offset;
	}
	return shape;
}

/* Goes to the module itself, since what is remembered must not depend on one address space. */
static struct uwc_shape shape_by_module(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	struct uwc_row row;
	uint64_t function;
	bool found = binary && uwc_rules_find(binary, place->vaddr, &row) > 0;

	if (binary)
		uwc_module_unlock(binary);
	found = found || uwc_code_rule(code, place, 0, &row.rule, &function);
	return uwc_shape_of_rule(place, found ? &row.rule : NULL);
}

/* The depth at `place` if it leads straight to a return, or by an epilogue to a tail call. */
static int32_t depth_by_epilogue(struct uwc_stash *stash, struct uwc_code *code,
				 const struct uwc_place *place)
{
	struct uwc_place next = { .arch = place->arch, .module = place->module };
	int32_t released = 0;
	struct uwc_fixup fixup;

	next.vaddr = place->vaddr;
	for (unsigned i = 0; i < MAX_EPILOGUE; i++, next.vaddr += fixup.length) {
		if (!uwc_fixups_get(&stash->fixups, code, place, next.vaddr, &fixup))
			break;
		if (fixup.flow == UWC_FLOW_RETURN)
			return released + place->arch->call_push;
		if (fixup.flow == UWC_FLOW_JUMP && released &&
		    !(fixup.flags & (UWC_INSN_INDIRECT | UWC_INSN_CONDITIONAL))) {
			next.vaddr = fixup.target;
			if (shape_by_module(code, &next).depth == place->arch->call_push)
				return released + place->arch->call_push;
		}
		if (fixup.flow != UWC_FLOW_NEXT || fixup.sp_base != place->arch->sp ||
		    fixup.sp_offset < 0 || fixup.sp_offset >= MAX_DEPTH - released)
			break;
		released += fixup.sp_offset;
	}
	return UWC_UNKNOWN_DEPTH;
}

struct uwc_shape uwc_shape_at(struct uwc_stash *stash, struct uwc_code *code,
			      const struct uwc_place *place, const struct uwc_rule *rule)
{
	/* What follows a call that never returns is not the caller's epilogue. */
	int32_t depth =
		place->is_return ? UWC_UNKNOWN_DEPTH : depth_by_epilogue(stash, code, place);

	return depth != UWC_UNKNOWN_DEPTH ? uwc_shape_at_depth(depth)
					  : uwc_shape_of_rule(place, rule);
}

struct uwc_shape uwc_shape_after(struct uwc_stash *stash, struct uwc_code *code,
				 const struct uwc_place *place, struct uwc_shape shape,
				 const struct uwc_fixup *fixup)
{
	struct uwc_place next = { .arch = place->arch, .module = place->module };
	struct uwc_shape after = shape;

	if (fixup->sp_base == place->arch->sp && uwc_shape_has_depth(shape))
		after.depth = deeper(shape.depth, fixup->sp_offset);
	else if (fixup->sp_base == shape.base && shape.base != UWC_NO_REG)
		after.depth = deeper(shape.base_offset, fixup->sp_offset);
	else
		after.depth = UWC_UNKNOWN_DEPTH;
	/* The depth is the better of the two: it holds until the return. */
	if (uwc_shape_has_depth(after) ||
	    (shape.base != UWC_NO_REG && (fixup->overwrites & UWC_BIT(shape.base))))
		after = uwc_shape_at_depth(after.depth);
	if (uwc_shape_is_known(after) || fixup->flow != UWC_FLOW_NEXT ||
	    (!uwc_shape_is_known(shape) && !fixup->repair))
		return after;
	next.vaddr = place->vaddr + fixup->length;
	after.depth = depth_by_epilogue(stash, code, &next);
	return uwc_shape_has_depth(after) ? after : shape_by_module(code, &next);
}

static void restore_slots(const struct uwc_walk *walk, const struct uwc_rule *rule, uint64_t cfa,
			  struct uwc_regs *regs)
{
	const struct uwc_arch *arch = walk->arch;
	uint64_t sp = regs->value[arch->sp];

	for (const struct uwc_location *slot = rule->slots; slot < rule->slots + rule->slot_count;
	     slot++) {
		uint64_t addr = cfa + (uint64_t)(int64_t)slot->offset;

		/* A slot below sp has been popped, whatever the table says. */
		if (slot->where != UWC_AT_CFA || addr < sp)
			continue;
		if (uwc_stack_word(&walk->stack, addr, &regs->value[slot->reg]))
			regs->known |= UWC_BIT(slot->reg);
		else
			regs->known &= ~UWC_BIT(slot->reg);
	}
}

static bool saves_only_at_cfa(const struct uwc_rule *rule)
{
	for (unsigned i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where != UWC_AT_CFA)
			return false;
	return true;
}

void uwc_leave_frame(const struct uwc_walk *walk, const struct uwc_rule *rule, uint64_t cfa,
		     struct uwc_regs *regs)
{
	const struct uwc_arch *arch = walk->arch;
	struct uwc_regs caller;
	uint64_t rule_cfa;

	if (rule && !saves_only_at_cfa(rule) &&
	    uwc_rule_apply(rule, arch, &walk->stack, regs, &caller, &rule_cfa) == UWC_STEP_OK &&
	    rule_cfa == cfa)
		*regs = caller;
	else if (rule)
		restore_slots(walk, rule, cfa, regs);
	regs->known = (regs->known & arch->callee_saved) | UWC_BIT(arch->sp) | UWC_BIT(arch->pc);
	regs->value[arch->sp] = cfa;
}

/* Whether `fp` can point at the frame record of a frame at or above `sp`. */
static bool is_record(struct uwc_walk *walk, uint64_t fp, uint64_t sp)
{
	uint64_t return_address;

	if (fp - sp >= MAX_DEPTH)
		return false;
	return !uwc_stack_word(&walk->stack, fp + walk->arch->word_size, &return_address) ||
	       uwc_space_find(walk->space, return_address);
}

void uwc_settle_fp(struct uwc_walk *walk, struct uwc_regs *regs)
{
	const struct uwc_arch *arch = walk->arch;
	uint64_t sp = regs->value[arch->sp];
	uint64_t fp = regs->known & UWC_BIT(arch->fp) ? regs->value[arch->fp] : 0;
	uint64_t slot = sp - arch->call_push;

	for (unsigned i = 0; i < MAX_FP_LINKS && fp < sp; i++)
		if (!uwc_stack_word(&walk->stack, fp, &fp))
			break;
	for (unsigned i = 0; !is_record(walk, fp, sp); i++) {
		slot -= arch->word_size;
		if (i == SAVED_WORDS || !uwc_stack_word(&walk->stack, slot, &fp))
			return;
	}
	regs->value[arch->fp] = fp;
	regs->known |= UWC_BIT(arch->fp);
}
