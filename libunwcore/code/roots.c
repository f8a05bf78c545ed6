/* SPDX-License-Identifier: MIT */
/* The code that has no caller: where a process and a thread begin. */
#include "code/readings.h"

#define ENTRY_BUDGET 200
#define MAX_ENTRY_BYTES 512
#define THREAD_BUDGET 16

/* The entry function lies at the ELF entry point and, unlike a library's, never returns. */
static bool is_in_entry(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_place entry =
		uwc_place_at(place, uwc_module_traits(code->account, place->module).entry);
	struct uwc_search *search;
	uint64_t next_function = entry.vaddr + MAX_ENTRY_BYTES;
	bool reached = false;

	if (!entry.vaddr || uwc_place_inside(place) - entry.vaddr >= MAX_ENTRY_BYTES)
		return false;
	search = uwc_search_start(code, UWC_SEARCH_FRAME, &entry, ENTRY_BUDGET);
	while (search && uwc_search_next(search)) {
		const struct uwc_insn *insn = &search->insn;
		enum uwc_event event;

		if (search->path.vaddr < entry.vaddr || search->path.vaddr >= next_function) {
			uwc_search_drop(search);
			continue;
		}
		reached |=
			place->vaddr == search->path.vaddr + (place->is_return ? insn->length : 0);
		event = uwc_search_step(search);
		if (event == UWC_EVENT_RETURN && search->path.calls == 0)
			return false;
		if (event == UWC_EVENT_CALL && !uwc_search_call_returns(search))
			uwc_search_drop(search);
		if (!(insn->flags & (UWC_INSN_INDIRECT | UWC_INSN_CONDITIONAL)) &&
		    insn->flow == UWC_FLOW_CALL && insn->target > entry.vaddr &&
		    insn->target < next_function)
			next_function = insn->target;
	}
	return reached;
}

/* Whether a call goes through a pointer, at once or by way of a stub that only jumps. */
static bool calls_pointer(struct uwc_code *code, const struct uwc_place *place,
			  const struct uwc_insn *call)
{
	struct uwc_place callee = uwc_place_at(place, uwc_insn_target(place->arch, call));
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
static bool is_in_thread_start(struct uwc_code *code, const struct uwc_place *place)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_search *search = uwc_search_start(code, UWC_SEARCH_FRAME, place, THREAD_BUDGET);
	bool called = place->is_return;
	struct uwc_insn call;

	if (called &&
	    !(uwc_code_call_before(code, place, 0, &call) && calls_pointer(code, place, &call)))
		return false;
	while (search && uwc_search_next(search) && !(search->insn.flags & UWC_INSN_CONDITIONAL)) {
		struct uwc_value number = *uwc_search_reg(search, arch->syscall_reg);
		const struct uwc_value *sp = uwc_search_reg(search, arch->sp);

		switch (uwc_search_step(search)) {
		case UWC_EVENT_SYSCALL:
			number = uwc_value_resolve(&search->program, number);
			return called && number.kind == UWC_VALUE_CONSTANT &&
			       number.offset == arch->exit_syscall;
		case UWC_EVENT_CALL:
			if (called || !calls_pointer(code, place, &search->insn))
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
static bool is_between_nops(struct uwc_code *code, const struct uwc_place *place,
			    const struct uwc_insn *call)
{
	uint64_t pointer = uwc_place_pointer(place);
	struct uwc_place before = uwc_place_at(place, pointer - place->arch->code_align);
	struct uwc_place after = uwc_place_at(place, pointer + call->length);
	struct uwc_insn insn;

	return call->flow == UWC_FLOW_CALL && uwc_code_decode(code, &before, &insn) &&
	       has_no_effect(&insn) && insn.length == place->arch->code_align &&
	       uwc_code_decode(code, &after, &insn) && has_no_effect(&insn) &&
	       insn.length == place->arch->code_align;
}

/* makecontext leaves the next context in a callee-saved register, which no function would read. */
static bool takes_saved_register(struct uwc_code *code, const struct uwc_place *place,
				 const struct uwc_insn *insn)
{
	const struct uwc_arch *arch = place->arch;
	const struct uwc_op *op = &insn->ops[0];
	struct uwc_place first = *place;

	if (insn->op_count == 0 || op->kind != UWC_OP_SET || op->base >= UWC_MAX_REGS ||
	    op->base == arch->sp || op->base == arch->link || op->base == arch->fp ||
	    !(arch->callee_saved & UWC_BIT(op->base)) || op->index != UWC_NO_REG || op->imm != 0 ||
	    (arch->call_push && op->reg != arch->sp))
		return false;
	first.is_return = false;
	return arch->call_push || uwc_code_bounds(code, &first).first == uwc_place_pointer(place);
}

bool uwc_is_planted(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_insn insn;

	return uwc_code_decode(code, place, &insn) &&
	       (is_between_nops(code, place, &insn) || takes_saved_register(code, place, &insn));
}

bool uwc_is_root(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_insn call;

	if (place->is_return && !uwc_code_call_before(code, place, 0, &call))
		return uwc_is_planted(code, place);
	return is_in_entry(code, place) || is_in_thread_start(code, place);
}
