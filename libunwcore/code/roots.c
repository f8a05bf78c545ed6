/* SPDX-License-Identifier: MIT */
/* The code that has no caller: where a process and a thread begin. */
#include "base/array.h"
#include "code/infer.h"

#define ENTRY_BUDGET 200
#define MAX_ENTRY_BYTES 512
#define THREAD_BUDGET 16
/* From the system call to the branch that parts the new thread from its parent. */
#define MAX_CLONE_BYTES 12
#define CLONE_BUDGET 12

/*
 * After a CALL in the entry code: whether what follows is entry code too. Often the callee never
 * returns, and the next function begins right there.
 */
static bool entry_goes_on(struct uwc_explorer *explorer)
{
	struct uwc_code *code = explorer->program.code;
	struct uwc_pc next = uwc_explorer_pc(explorer);
	struct uwc_pc callee = uwc_pc_at(&next, uwc_insn_target(next.arch, &explorer->insn));
	bool calls_library = explorer->insn.flags & UWC_INSN_INDIRECT
				     ? uwc_explorer_binding(explorer) != NULL
				     : uwc_code_stub_slot(code, &callee) != 0;
	struct uwc_bounds bounds;

	next.is_return = true;
	bounds = uwc_code_bounds(code, &next);
	if (bounds.exact)
		return next.vaddr < bounds.range.end;
	return !calls_library && next.vaddr < bounds.range.end &&
	       !uwc_explorer_at_function_start(explorer) && uwc_explorer_call_returns(explorer);
}

/*
 * Whether the last step, which came after a call, was more like a function than like entry code: it
 * returned, built a frame, or closed a loop around the pc.
 */
static bool acts_as_function(struct uwc_explorer *explorer, const struct uwc_pc *pc)
{
	const struct uwc_insn *insn = &explorer->insn;
	const struct uwc_value *before = &explorer->path.sp_at_call;
	const struct uwc_value *sp = uwc_explorer_reg(explorer, pc->arch->sp);

	if (insn->flow == UWC_FLOW_JUMP && !(insn->flags & UWC_INSN_INDIRECT))
		return insn->target <= pc->vaddr && pc->vaddr <= explorer->insn_vaddr;
	return insn->flow == UWC_FLOW_RETURN ||
	       (uwc_value_is_reg(sp, before->root) && sp->offset < before->offset);
}

/* The entry function lies at the ELF entry point and, unlike a library's, never returns. */
static bool is_in_entry(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_pc entry = uwc_pc_at(pc, uwc_module_traits(code->account, pc->module).entry);
	struct uwc_explorer *explorer;
	uint64_t next_function = entry.vaddr + MAX_ENTRY_BYTES;
	bool reached = false;
	bool has_bounds;

	if (!entry.vaddr || uwc_pc_lookup_vaddr(pc) - entry.vaddr >= MAX_ENTRY_BYTES)
		return false;
	has_bounds = uwc_code_bounds(code, &entry).exact;
	explorer = uwc_explorer_start(code, UWC_EXPLORER_FRAME, &entry, ENTRY_BUDGET);
	while (explorer && uwc_explorer_next(explorer)) {
		const struct uwc_insn *insn = &explorer->insn;
		enum uwc_event event;

		if (explorer->path.vaddr < entry.vaddr || explorer->path.vaddr >= next_function) {
			uwc_explorer_drop(explorer);
			continue;
		}
		reached |= pc->vaddr == explorer->path.vaddr + (pc->is_return ? insn->length : 0);
		event = uwc_explorer_step(explorer);
		if (event == UWC_EVENT_RETURN && explorer->path.calls == 0)
			return false;
		/* The path's `marks` hold how far its last call ends from the entry point. */
		if (explorer->path.marks && !has_bounds && acts_as_function(explorer, pc))
			next_function = UWC_MIN(next_function, entry.vaddr + explorer->path.marks);
		if (event == UWC_EVENT_CALL) {
			explorer->path.marks = (uint32_t)(explorer->path.vaddr - entry.vaddr);
			explorer->path.sp_at_call = *uwc_explorer_reg(explorer, pc->arch->sp);
			if (!entry_goes_on(explorer))
				uwc_explorer_drop(explorer);
		}
		if (!(insn->flags & (UWC_INSN_INDIRECT | UWC_INSN_CONDITIONAL)) &&
		    insn->flow == UWC_FLOW_CALL && insn->target > entry.vaddr &&
		    insn->target < next_function)
			next_function = insn->target;
	}
	return reached && uwc_pc_lookup_vaddr(pc) < next_function;
}

/* Whether a call goes through a pointer, at once or by way of a stub that only jumps. */
static bool calls_pointer(struct uwc_code *code, const struct uwc_pc *pc,
			  const struct uwc_insn *call)
{
	struct uwc_pc callee = uwc_pc_at(pc, uwc_insn_target(pc->arch, call));
	struct uwc_insn stub;

	if (!(call->flags & UWC_INSN_INDIRECT)) {
		if (!uwc_code_decode(code, &callee, &stub) || stub.flow != UWC_FLOW_JUMP)
			return false;
		call = &stub;
	}
	return (call->flags & UWC_INSN_INDIRECT) &&
	       !(call->op_count > 0 && (call->ops[0].flags & UWC_OP_VADDR));
}

/* A new thread calls a pointer and, with no branch or frame of its own, makes the exit call. */
static bool is_in_thread_start(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_arch *arch = pc->arch;
	struct uwc_explorer *explorer =
		uwc_explorer_start(code, UWC_EXPLORER_FRAME, pc, THREAD_BUDGET);
	bool called = pc->is_return;
	struct uwc_insn call;

	if (called && !(uwc_code_call_before(code, pc, 0, &call) && calls_pointer(code, pc, &call)))
		return false;
	while (explorer && uwc_explorer_next(explorer) &&
	       !(explorer->insn.flags & UWC_INSN_CONDITIONAL)) {
		struct uwc_value number = *uwc_explorer_reg(explorer, arch->syscall_reg);
		const struct uwc_value *sp = uwc_explorer_reg(explorer, arch->sp);

		switch (uwc_explorer_step(explorer)) {
		case UWC_EVENT_SYSCALL:
			number = uwc_value_resolve(&explorer->program, number);
			return called && number.kind == UWC_VALUE_CONSTANT &&
			       number.offset == arch->exit_syscall;
		case UWC_EVENT_CALL:
			if (called || !calls_pointer(code, pc, &explorer->insn))
				return false;
			called = true;
			break;
		default:
			if (uwc_value_is_reg(sp, arch->sp) && sp->offset < 0)
				return false;
		}
	}
	return false;
}

static bool has_no_effect(const struct uwc_insn *insn)
{
	const struct uwc_op *op = &insn->ops[0];

	return (insn->flags & UWC_INSN_PADDING) ||
	       (insn->flow == UWC_FLOW_NEXT && insn->op_count == 1 && op->kind == UWC_OP_SET &&
		op->reg == op->base && op->index == UWC_NO_REG && op->imm == 0);
}

/* Go starts a goroutine as if it were called from a function of three instructions. */
static bool is_between_nops(struct uwc_code *code, const struct uwc_pc *pc,
			    const struct uwc_insn *call)
{
	bool jumps = pc->arch->idioms.goexit_jumps;
	struct uwc_pc at = uwc_pc_at(pc, uwc_pc_pointer(pc) + call->length);
	struct uwc_insn before, after;

	if (call->flow != (jumps ? UWC_FLOW_JUMP : UWC_FLOW_CALL) ||
	    !uwc_code_decode(code, &at, &after) || !has_no_effect(&after) ||
	    (!jumps && after.length != pc->arch->code_align))
		return false;
	at.vaddr = pc->vaddr - after.length;
	return uwc_code_decode(code, &at, &before) && has_no_effect(&before) &&
	       before.length == after.length;
}

/* makecontext leaves the next context in a callee-saved register, which no function would read. */
static bool takes_saved_register(struct uwc_code *code, const struct uwc_pc *pc,
				 const struct uwc_insn *insn)
{
	const struct uwc_arch *arch = pc->arch;
	struct uwc_pc first = *pc;
	struct uwc_pc second = uwc_pc_at(pc, uwc_pc_pointer(pc) + insn->length);
	struct uwc_insn after_nop;

	/* glibc for AArch64 begins it with a nop, and that for ARM also sets the flags. */
	if (!arch->idioms.trampoline_sets_sp && has_no_effect(insn) &&
	    uwc_code_decode(code, &second, &after_nop))
		insn = &after_nop;

	const struct uwc_op *op =
		&insn->ops[insn->op_count > 1 && insn->ops[0].kind == UWC_OP_COMPARE];

	if (insn->op_count == 0 || op->kind != UWC_OP_SET || op->base >= UWC_MAX_REGS ||
	    op->base == arch->sp || op->base == arch->link || op->base == arch->fp ||
	    !(arch->callee_saved & UWC_BIT(op->base)) || op->index != UWC_NO_REG || op->imm != 0 ||
	    (arch->idioms.trampoline_sets_sp && op->reg != arch->sp))
		return false;
	first.is_return = false;
	return arch->idioms.trampoline_sets_sp ||
	       uwc_code_bounds(code, &first).first == uwc_pc_pointer(pc);
}

/* Where its arguments are on the stack, such a register counts the words to drop instead. */
static bool drops_counted_words(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	const struct uwc_op *op = &insn->ops[0];

	return arch->idioms.trampoline_sets_sp && insn->op_count == 1 && op->kind == UWC_OP_SET &&
	       op->reg == arch->sp && op->base == arch->sp && op->scale == arch->word_size &&
	       arch->callee_saved & UWC_BIT(op->index);
}

bool uwc_is_synthetic_return(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_insn insn;

	return uwc_code_decode(code, pc, &insn) &&
	       (is_between_nops(code, pc, &insn) || takes_saved_register(code, pc, &insn) ||
		drops_counted_words(pc->arch, &insn));
}

bool uwc_is_root(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_insn call;

	if (pc->is_return && !uwc_code_call_before(code, pc, 0, &call))
		return uwc_is_synthetic_return(code, pc);
	return is_in_entry(code, pc) || is_in_thread_start(code, pc);
}

static bool follows_syscall(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_scanner *scanner = pc->arch->scanner;
	uint8_t bytes[MAX_CLONE_BYTES + UWC_MAX_INSN_BYTES];
	struct uwc_pc before = *pc;
	struct uwc_insn insn;

	if (scanner && !scanner->may_have_syscall(uwc_code_around(code, pc, bytes, MAX_CLONE_BYTES,
								  UWC_MAX_INSN_BYTES)))
		return false;
	while (pc->vaddr - before.vaddr < MAX_CLONE_BYTES) {
		before.vaddr -= pc->arch->code_align;
		if (uwc_code_decode(code, &before, &insn) && insn.flow == UWC_FLOW_SYSCALL)
			return true;
	}
	return false;
}

static bool is_new_thread(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_row row;

	return (uwc_module_rule(code->account, pc->module, pc->vaddr, &row) &&
		row.rule.ra.where == UWC_UNDEFINED) ||
	       is_in_thread_start(code, pc);
}

bool uwc_code_is_after_clone(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_pc at = uwc_pc_with_mode(code, pc);
	struct uwc_insn insn;

	if (pc->is_return || !follows_syscall(code, &at))
		return false;
	for (unsigned budget = CLONE_BUDGET; budget > 0 && uwc_code_decode(code, &at, &insn);
	     budget--) {
		bool is_branch = insn.flow == UWC_FLOW_JUMP && insn.flags == UWC_INSN_CONDITIONAL;
		struct uwc_pc target = uwc_pc_at(&at, uwc_insn_target(at.arch, &insn));

		if (is_branch && is_new_thread(code, &target))
			return true;
		if (!is_branch && insn.flow != UWC_FLOW_NEXT &&
		    !(insn.flags & UWC_INSN_CONDITIONAL))
			return false;
		at.vaddr += insn.length;
		at.state = insn.next_state;
		if (insn.flags & UWC_INSN_CONDITIONAL && is_new_thread(code, &at))
			return true;
	}
	return false;
}
