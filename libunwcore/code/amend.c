/* SPDX-License-Identifier: MIT */
/* The instructions' second opinion on a table, which may describe only a function's body. */
#include <string.h>

#include "code/readings.h"

#define EPILOGUE_BUDGET 12
#define MAX_EPILOGUE_BYTES 24
#define PROLOGUE_BUDGET 16
#define DELIVERY_BUDGET 64

static bool has_far_jump(const struct uwc_arch *arch, struct uwc_bytes code,
			 struct uwc_range function)
{
	struct uwc_reference found[MAX_EPILOGUE_BYTES];
	size_t count = arch->find_references ? arch->find_references(code, found) : 0;
	struct uwc_insn insn;

	for (size_t i = 0; i < count; i++) {
		size_t at = found[i].offset;
		struct uwc_bytes rest = { code.data + at, code.size - at, code.vaddr + at };

		if (!uwc_range_has(function, code.vaddr + found[i].target) &&
		    arch->decode(rest, 0, &insn) && insn.flow == UWC_FLOW_JUMP &&
		    !(insn.flags & UWC_INSN_CONDITIONAL))
			return true;
	}
	return false;
}

/* A quick look for a return or a tail call. One by a short jump is sought only at the very end. */
static bool may_leave_soon(struct uwc_code *code, const struct uwc_place *place)
{
	uint8_t bytes[MAX_EPILOGUE_BYTES];
	size_t size = uwc_code_read(code, place->module, place->vaddr, bytes, sizeof(bytes));

	if (memchr(bytes, place->arch->return_byte, size))
		return true;

	struct uwc_range function = uwc_code_bounds(code, place).range;

	return function.end - place->vaddr <= sizeof(bytes) ||
	       has_far_jump(place->arch, (struct uwc_bytes){ bytes, size, place->vaddr }, function);
}

static bool restores(const struct uwc_rule *rule, uint8_t reg)
{
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where != UWC_EXPR_OP && rule->slots[i].reg == reg)
			return true;
	return false;
}

/* Whether the prologue has yet to point a register at the frame. */
static bool is_set_soon(struct uwc_code *code, const struct uwc_place *place, uint8_t reg)
{
	struct uwc_search *search =
		uwc_search_start(code, UWC_SEARCH_FRAME, place, PROLOGUE_BUDGET);

	while (search && uwc_search_next(search) && search->insn.flow == UWC_FLOW_NEXT) {
		uwc_search_step(search);
		if (uwc_value_is_reg(uwc_search_reg(search, reg), place->arch->sp))
			return true;
	}
	return false;
}

static bool contradicts(struct uwc_code *code, const struct uwc_place *place,
			const struct uwc_rule *read, const struct uwc_rule *table)
{
	uint8_t base = table->cfa.base;

	if (table->cfa.where != UWC_IS_REG || !uwc_same_location(read->ra, table->ra))
		return table->cfa.where == UWC_IS_REG || place->arch->index_format;
	if (read->cfa.where != UWC_IS_REG || read->cfa.base == base)
		return !uwc_same_location(read->cfa, table->cfa);
	/* Two registers can describe one frame, but not one that still or again is the caller's. */
	return base == place->arch->sp ||
	       ((place->arch->callee_saved & UWC_BIT(base)) && !restores(read, base)) ||
	       is_set_soon(code, place, base);
}

/* Only a function that delivers exceptions saves a register that carries one. */
static bool saves_scratch(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where == UWC_AT_CFA && rule->slots[i].reg < arch->reg_count &&
		    !(arch->callee_saved & UWC_BIT(rule->slots[i].reg)))
			return true;
	return false;
}

/* With an index, the unwinder's entry points put all registers in a frame, which it then edits. */
static bool holds_register_set(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	return rule->slot_count == 0 &&
	       uwc_same_location(rule->ra, uwc_at_cfa(-2 * arch->word_size)) &&
	       uwc_same_location(rule->cfa,
				 uwc_is_reg(arch->sp, (arch->reg_count + 2) * arch->word_size));
}

bool uwc_code_delivers_exception(struct uwc_code *code, const struct uwc_place *place,
				 const struct uwc_rule *rule)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_search *search;
	bool branched = false;

	if (arch->index_format)
		return place->is_return && holds_register_set(arch, rule);
	if (rule->flags || !place->state_known || !saves_scratch(arch, rule))
		return false;
	search = uwc_search_start(code, UWC_SEARCH_FRAME, place, DELIVERY_BUDGET);
	while (search && uwc_search_next(search)) {
		enum uwc_event event = uwc_search_step(search);

		/* The calls that install the handler's state come after the last decision. */
		branched |= search->insn.flags & UWC_INSN_CONDITIONAL;
		if (branched && event == UWC_EVENT_CALL)
			return false;

		/* It leaves with sp moved by a computed amount. */
		if (event == UWC_EVENT_RETURN || event == UWC_EVENT_LEAVE)
			return uwc_search_reg(search, arch->sp)->root >= UWC_INSN_REGS;
	}
	return false;
}

/* At a call, the return address has been saved within the frame. */
static bool describes_body(const struct uwc_rule *rule)
{
	if (rule->ra.where == UWC_IS_REG)
		return false;
	return rule->ra.where != UWC_AT_CFA || rule->ra.offset < 0;
}

bool uwc_code_amend(struct uwc_code *code, const struct uwc_place *place, struct uwc_rule *rule)
{
	struct uwc_place known;
	struct uwc_reading reading;

	if (rule->ra.where == UWC_UNDEFINED || (rule->flags & UWC_RULE_SIGNAL) ||
	    (place->is_return && describes_body(rule)))
		return false;
	known = uwc_place_with_mode(code, place);
	/*
	 * Where calls push their return address, compilers describe every step of a prologue. With
	 * a link register, many describe neither prologue nor epilogue. Nothing contradicts an
	 * expression in CFI, such as a PLT's.
	 */
	if (place->arch->call_push && !place->is_return) {
		if (rule->cfa.where != UWC_IS_REG || !may_leave_soon(code, &known) ||
		    !uwc_read_epilogue(code, &known, EPILOGUE_BUDGET, &reading.rule))
			return false;
	} else if (!uwc_code_first_reading(code, place, &reading) ||
		   reading.trust != UWC_TRUST_SURE) {
		return false;
	}
	if (!place->is_return && !contradicts(code, &known, &reading.rule, rule))
		return false;
	memcpy(rule, &reading.rule, uwc_rule_size(&reading.rule));
	return true;
}
