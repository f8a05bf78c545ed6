/* SPDX-License-Identifier: MIT */
/*
 * Functions that move sp in a way that their table does not describe, as Go's runtime and many
 * coroutine libraries do:
 *
 *      f:   mov  56(%rdx), %rsp     the table says "cfa = sp + 8" here
 *           call *%rdi              and here, where sp + 8 is on another stack
 *
 * The word that the table then takes for the return address is often a stale one.
 */
#include "base/array.h"
#include "code/explorer.h"

#define SWITCH_BUDGET 2000
#define MAX_FUNCTION_BYTES 8192
/*
 * As much of an instruction as the scanner needs. An instruction that it finds in these bytes
 * covers the third of them, so that is where the table is asked.
 */
#define OPCODE_BYTES 4

/* Whether an instruction gives sp a value that is no fixed distance from the one it had. */
static bool replaces_sp(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	for (const struct uwc_op *op = insn->ops; op < insn->ops + insn->op_count; op++)
		if (op->reg == arch->sp && op->kind != UWC_OP_STORE && op->kind != UWC_OP_COMPARE &&
		    (op->kind != UWC_OP_SET || op->base != arch->sp || op->index != UWC_NO_REG))
			return true;
	return insn->clobbers & UWC_BIT(arch->sp);
}

/* Whether it computes the new sp from the old one, as `and $-16, %rsp` does. */
static bool stays_on_stack(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	return insn->op_count == 1 && insn->ops[0].kind != UWC_OP_LOAD &&
	       insn->ops[0].base == arch->sp;
}

/* A sweep over the function, which is far cheaper than following its paths. */
static bool has_sp_replacement(struct uwc_code *code, const struct uwc_pc *start, uint64_t end)
{
	struct uwc_memo_key key =
		uwc_question_key(UWC_ASK_REPLACES_SP, start->module, uwc_pc_pointer(start));
	const bool *known = uwc_memo_find(&code->memo, key);
	struct uwc_pc at = *start;
	struct uwc_insn insn;
	bool found = false;
	bool *kept;

	if (known)
		return *known;
	while (!found && at.vaddr < end && uwc_code_decode(code, &at, &insn)) {
		found = replaces_sp(at.arch, &insn);
		at.vaddr += insn.length;
		at.state = insn.next_state;
	}
	kept = uwc_memo_add(&code->memo, key, sizeof(*kept));
	if (kept)
		*kept = found;
	return found;
}

/* Whether the table has the CFA at the same distance from sp before and after the last step. */
static bool table_ignores_step(struct uwc_explorer *explorer)
{
	const struct uwc_program *program = &explorer->program;
	struct uwc_row before;
	struct uwc_row after;

	return uwc_module_rule(program->code->account, program->module, explorer->insn_vaddr,
			       &before) &&
	       uwc_module_rule(program->code->account, program->module, explorer->path.vaddr,
			       &after) &&
	       before.rule.cfa.where == UWC_IS_REG && before.rule.cfa.base == program->arch->sp &&
	       uwc_same_location(before.rule.cfa, after.rule.cfa);
}

/* Runs one instruction. The path's `marks` hold its enum uwc_sp_state. */
static void step(struct uwc_explorer *explorer)
{
	const struct uwc_arch *arch = explorer->program.arch;
	uint32_t *state = &explorer->path.marks;

	if (uwc_explorer_step(explorer) != UWC_EVENT_NEXT || !replaces_sp(arch, &explorer->insn))
		return;
	if (uwc_value_is_reg(uwc_explorer_reg(explorer, arch->sp), arch->sp) ||
	    !table_ignores_step(explorer))
		*state = UWC_SP_DESCRIBED;
	else if (stays_on_stack(arch, &explorer->insn))
		*state = UWC_MAX(*state, UWC_SP_REALIGNED);
	else /* the second such move is the one back */
		*state = *state == UWC_SP_DESCRIBED ? UWC_SP_SWITCHED : UWC_SP_DESCRIBED;
}

/* Nearly every function can be ruled out by its bytes. */
static bool may_replace_sp(struct uwc_code *code, const struct uwc_pc *start,
			   const struct uwc_pc *pc, uint64_t end)
{
	const struct uwc_scanner *scanner = start->arch->scanner;
	uint8_t bytes[MAX_FUNCTION_BYTES];
	size_t size = UWC_MIN(pc->vaddr - start->vaddr, sizeof(bytes));

	return (!scanner ||
		scanner->may_replace_sp(uwc_code_around(code, start, bytes, 0, size))) &&
	       has_sp_replacement(code, start, end);
}

/* With a partial decoder: whether bytes before the pc may replace an sp that the table uses. */
static bool may_have_lost_sp(struct uwc_code *code, const struct uwc_pc *start,
			     const struct uwc_pc *pc)
{
	const struct uwc_arch *arch = pc->arch;
	uint8_t buffer[MAX_FUNCTION_BYTES];
	struct uwc_bytes bytes = uwc_code_around(code, start, buffer, 0,
						 UWC_MIN(pc->vaddr - start->vaddr, sizeof(buffer)));
	struct uwc_row row;

	for (size_t at = 0; at < bytes.size; at++) {
		struct uwc_bytes head = { buffer + at, UWC_MIN(bytes.size - at, OPCODE_BYTES),
					  bytes.vaddr + at };

		if (arch->scanner->may_replace_sp(head) &&
		    uwc_module_rule(code->account, pc->module, head.vaddr + 2, &row) &&
		    row.rule.cfa.base == arch->sp)
			return true;
	}
	return false;
}

enum uwc_sp_state uwc_code_sp_state(struct uwc_code *code, const struct uwc_pc *pc,
				    struct uwc_range function)
{
	struct uwc_pc start =
		uwc_pc_at(pc, function.start | (uwc_code_mode(code, pc) & pc->arch->mode_mask));
	struct uwc_explorer *explorer;

	uwc_memo_trim(&code->memo);
	if (function.end - function.start > MAX_FUNCTION_BYTES)
		return UWC_SP_DESCRIBED;
	if (pc->arch->has_partial_decoder)
		return may_have_lost_sp(code, &start, pc) ? UWC_SP_REALIGNED : UWC_SP_DESCRIBED;
	if (!may_replace_sp(code, &start, pc, function.end))
		return UWC_SP_DESCRIBED;

	uint64_t goal = uwc_before_far_jump(code, pc).vaddr;

	explorer = uwc_explorer_start(code, UWC_EXPLORER_FRAME, &start, SWITCH_BUDGET);
	while (explorer && uwc_explorer_next(explorer)) {
		if (!uwc_range_has(function, explorer->insn_vaddr))
			uwc_explorer_drop(explorer);
		else if (goal == explorer->insn_vaddr + (pc->is_return ? explorer->insn.length : 0))
			return explorer->path.marks;
		else
			step(explorer);
	}
	return UWC_SP_DESCRIBED;
}

bool uwc_code_has_switched_stacks(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_memo_key key =
		uwc_question_key(UWC_ASK_SWITCHED, pc->module, pc->vaddr << 1 | pc->is_return);
	const bool *known = uwc_memo_find(&code->memo, key);
	struct uwc_range function;
	/* A partial decoder cannot tell a switch from a realignment. */
	enum uwc_sp_state least =
		pc->arch->has_partial_decoder ? UWC_SP_REALIGNED : UWC_SP_SWITCHED;
	bool has_switched;
	bool *kept;

	if (known)
		return *known;
	uwc_memo_trim(&code->memo);
	has_switched = uwc_module_table_entry(code->account, pc->module, uwc_pc_lookup_vaddr(pc),
					      &function) &&
		       uwc_code_sp_state(code, pc, function) >= least;
	kept = uwc_memo_add(&code->memo, key, sizeof(*kept));
	if (kept)
		*kept = has_switched;
	return has_switched;
}
