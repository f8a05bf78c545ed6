/* SPDX-License-Identifier: MIT */
/* Whether a call comes back. What follows one that does not is other code, or data. */
#include "code/explorer.h"

#define RETURN_BUDGET 2000
#define MAX_PADDING_INSNS 16

bool uwc_insn_pushes_any(const struct uwc_arch *arch, const struct uwc_insn *insn, uint64_t regs)
{
	bool moves_sp = false;
	bool saves = false;

	for (unsigned i = 0; i < insn->op_count; i++) {
		const struct uwc_op *op = &insn->ops[i];

		if (op->kind == UWC_OP_STORE)
			saves |= op->reg < UWC_MAX_REGS && (regs & UWC_BIT(op->reg));
		else
			moves_sp |= op->reg == arch->sp;
	}
	return saves && moves_sp;
}

bool uwc_explorer_at_function_start(struct uwc_explorer *explorer)
{
	const struct uwc_arch *arch = explorer->program.arch;
	struct uwc_pc next = uwc_explorer_pc(explorer);
	struct uwc_insn insn;

	for (unsigned padding = 0; padding < MAX_PADDING_INSNS; padding++) {
		if (!uwc_code_decode(explorer->program.code, &next, &insn))
			return true;
		/* The call has just overwritten the link register, so there is no point in saving
		 * it. */
		if (arch->link != UWC_NO_REG &&
		    uwc_insn_pushes_any(arch, &insn, UWC_BIT(arch->link)))
			return true;
		if (!(insn.flags & (UWC_INSN_PADDING | UWC_INSN_ENTRY)))
			return padding > 0 && uwc_insn_pushes_any(arch, &insn, arch->callee_saved);
		next.vaddr += insn.length;
		next.state = insn.next_state;
	}
	return false;
}

/* Whether the path, which began at a function's start, has left sp as a return would. */
static bool is_balanced(struct uwc_explorer *explorer, int64_t popped)
{
	const struct uwc_arch *arch = explorer->program.arch;
	const struct uwc_value *sp = uwc_explorer_reg(explorer, arch->sp);

	return uwc_value_is_reg(sp, arch->sp) && sp->offset - explorer->path.fewer_pops <= popped &&
	       popped <= sp->offset + explorer->path.more_pops;
}

/*
 * Callees of the callee need no analysis: a path that falls through one of them into the next
 * function still has this function's frame, so it comes to no balanced return.
 */
static bool finds_return(struct uwc_explorer *explorer)
{
	const struct uwc_arch *arch = explorer->program.arch;
	const struct uwc_binding *binding;

	while (uwc_explorer_next(explorer)) {
		struct uwc_value sp = *uwc_explorer_reg(explorer, arch->sp);

		switch (uwc_explorer_step(explorer)) {
		case UWC_EVENT_RETURN:
			if (is_balanced(explorer, arch->call_push) || explorer->path.calls == 0)
				return true;
			break;
		case UWC_EVENT_LEAVE:
			binding = uwc_explorer_binding(explorer);
			if (binding && binding->returns && binding->target && !binding->ifunc)
				uwc_explorer_branch(explorer, binding->target);
			else if (binding ? binding->returns && is_balanced(explorer, 0)
					 : uwc_value_is_reg(uwc_explorer_reg(explorer, arch->sp),
							    arch->sp))
				return true;
			break;
		case UWC_EVENT_CALL:
			if (uwc_explorer_at_function_start(explorer))
				uwc_explorer_drop(explorer);
			break;
		default:
			/* A frame with vectors is balanced for any length. */
			uwc_explorer_assume_vectors(explorer, arch->stack_align);
			if (arch->has_vg && explorer->insn.clobbers & UWC_BIT(arch->sp))
				*uwc_explorer_reg(explorer, arch->sp) = sp;
			break;
		}
	}
	return explorer->incomplete;
}

bool uwc_callee_returns(struct uwc_code *code, const struct uwc_pc *callee)
{
	uint64_t pointer = uwc_pc_pointer(callee);
	const bool *known = uwc_memo_find(
		&code->memo, uwc_question_key(UWC_ASK_RETURNS, callee->module, pointer));
	struct uwc_explorer *explorer;
	bool *answer;
	bool returns;

	if (known)
		return *known;
	explorer = uwc_explorer_start(code, UWC_EXPLORER_CALLEE, callee, RETURN_BUDGET);
	if (!explorer)
		return true;
	returns =
		finds_return(explorer) || !uwc_code_executable(code, callee->module, callee->vaddr);
	answer = uwc_memo_add(&code->memo,
			      uwc_question_key(UWC_ASK_RETURNS, callee->module, pointer),
			      sizeof(*answer));
	if (answer)
		*answer = returns;
	return returns;
}

bool uwc_explorer_call_returns(struct uwc_explorer *explorer)
{
	struct uwc_pc pc = uwc_explorer_pc(explorer);
	uint64_t target = uwc_insn_target(pc.arch, &explorer->insn);
	const struct uwc_binding *binding;

	if (explorer->insn.flags & UWC_INSN_INDIRECT) {
		binding = uwc_explorer_binding(explorer);
		if (!binding || !binding->returns || !binding->target || binding->ifunc)
			return !binding || binding->returns;
		target = binding->target;
	}
	pc = uwc_pc_at(&pc, target);
	return uwc_callee_returns(explorer->program.code, &pc);
}
