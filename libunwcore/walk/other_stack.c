/* SPDX-License-Identifier: MIT */
/* Telling a stack that goes on elsewhere from one that goes on beyond the dump. */
#include "walk/other_stack.h"

#include <dwarf.h>

#include "code/infer.h"
#include "walk/worker.h"

/* No stack is mapped lower. */
#define LOWEST_STACK_ADDR 65536

static bool is_far_stack(const struct uwc_step_context *step, uint64_t addr, uint64_t distance)
{
	const struct uwc_arch *arch = step->walk->arch;

	return addr >= LOWEST_STACK_ADDR && addr < arch->user_end && addr % arch->word_size == 0 &&
	       addr - uwc_callee_sp(step) >= distance;
}

/*
 * Whether the CFA has to be loaded from far away. A compiler keeps it in the frame itself, so one
 * that is reached through a pointer in the frame is elsewhere at any distance.
 */
static bool loads_far_cfa(const struct uwc_step_context *step, uint64_t distance)
{
	const struct uwc_rule *rule = &step->outcome->rule;
	const struct uwc_rule_context context = { rule, &step->walk->stack, &step->callee->regs,
						  0 };
	struct uwc_location operand = { .where = UWC_AT_EXPR, .offset = rule->cfa.offset };
	uint64_t addr;
	uint64_t word;

	if (rule->cfa.where != UWC_IS_EXPR)
		return uwc_location_address(&context, rule->cfa, &addr) &&
		       is_far_stack(step, addr, distance);
	for (size_t next = (uint32_t)operand.offset;
	     operand.length < rule->cfa.length && next < rule->slot_count;
	     operand.length++, next++) {
		if (rule->slots[next].reg != DW_OP_deref ||
		    !uwc_location_address(&context, operand, &addr))
			continue;
		if (!uwc_stack_word(context.stack, addr, &word))
			return is_far_stack(step, addr, distance);
		distance = 0;
	}
	return false;
}

bool uwc_is_on_other_stack(const struct uwc_step_context *step, uint64_t distance)
{
	const struct uwc_step_outcome *outcome = step->outcome;
	const struct uwc_location *cfa = &outcome->rule.cfa;

	if ((cfa->where == UWC_IS_REG && cfa->base == step->walk->arch->sp) ||
	    !(outcome->cfa ? is_far_stack(step, outcome->cfa, distance)
			   : loads_far_cfa(step, distance)))
		return false;
	/* A word that merely points into code comes with registers that can hold anything. */
	return !(step->info->frame_flags & UNWCORE_FRAME_RETURN_ADDRESS) ||
	       uwc_code_follows_call(step->walk->code, &step->info->pc) != UWC_CALL_NONE;
}

/* Go's cgocallback makes its table true again, by putting a root's address on the new stack. */
static bool table_leads_to_root(const struct uwc_step_context *step)
{
	const struct uwc_pc *pc = &step->info->pc;
	struct uwc_walk *walk = step->walk;
	struct uwc_address_info caller;
	struct uwc_insn call;
	struct uwc_row row;

	if (!uwc_module_rule(&walk->worker->account, pc->module, uwc_pc_lookup_vaddr(pc), &row))
		return false;
	memcpy(&step->outcome->rule, &row.rule, uwc_rule_size(&row.rule));
	return uwc_try_rule(step, row.method, UWC_CHECK_CALL) &&
	       uwc_walk_find(walk, step->outcome->caller.regs.value[walk->arch->pc], true,
			     &caller) &&
	       !uwc_code_call_before(walk->code, &caller.pc, 0, &call) &&
	       uwc_is_synthetic_return(walk->code, &caller.pc);
}

/* Otherwise only what the code says of its way back can cross to the old stack. */
bool uwc_step_from_switched_stack(const struct uwc_step_context *step)
{
	struct uwc_step_outcome *outcome = step->outcome;
	struct uwc_candidate_rule candidate;

	if (table_leads_to_root(step))
		return true;
	outcome->end = UNWCORE_END_OTHER_STACK;
	if (uwc_code_best_rule(step->walk->code, &step->info->pc, &candidate) &&
	    candidate.trust == UWC_TRUST_SURE) {
		memcpy(&outcome->rule, &candidate.rule, uwc_rule_size(&candidate.rule));
		if (uwc_try_rule(step, UNWCORE_METHOD_CODE, UWC_CHECK_TARGET))
			return true;
	}
	return outcome->end != UNWCORE_END_COMPLETE &&
	       uwc_step_ends(outcome, UNWCORE_END_OTHER_STACK);
}
