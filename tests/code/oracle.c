/* SPDX-License-Identifier: MIT */
/*
 * oracle TABLES BARE [STRIDE [LIST]]: compares the rule that is read from the instructions of BARE
 * with the CFI of TABLES, at every STRIDEth instruction and return address. BARE is the same
 * program without tables or symbols. With LIST, prints each place where they differ.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "binary/linkage.h"
#include "code/context.h"
#include "store/lock.h"

enum outcome {
	AGREE,
	OTHER_BASE, /* the two cannot be compared */
	UNSURE_AGREE,
	UNSURE_DIFFER,
	NONE,
	DIFFER,
	LOSES_REGISTER,
	FIXED_SIZE, /* based on sp at a call where the table has a frame pointer, in `grow` */
	OUTCOMES
};

static const char *const names[OUTCOMES] = { "agree",	       "other-base", "unsure-agree",
					     "unsure-differ",  "none",	     "differ",
					     "loses-register", "fixed-size" };

struct oracle {
	struct uwc_code *code;
	struct uwc_pc tables;
	unwcore_module *bare;
	uint64_t growing; /* the start of a function whose frame has no fixed size */
	unsigned long stride;
	unsigned long seen;
	bool list;
	unsigned long counts[OUTCOMES];
};

static unwcore_module *open_module(unwcore_store *store, const char *path)
{
	struct unwcore_module_id id = { .size = sizeof(id), .path = path };
	unwcore_module *module;

	if (unwcore_store_get_module(store, &id, &module) < 0)
		exit(EXIT_FAILURE);
	return module;
}

static struct uwc_location slot_of(const struct uwc_rule *rule, uint8_t reg)
{
	for (size_t i = 0; i < rule->slot_count; i++)
		if (rule->slots[i].where != UWC_EXPR_OP && rule->slots[i].reg == reg)
			return rule->slots[i];
	return uwc_is_reg(reg, 0);
}

static bool same(struct uwc_location left, struct uwc_location right)
{
	return left.where == right.where && left.offset == right.offset &&
	       (left.where == UWC_AT_CFA || left.base == right.base);
}

static enum outcome judge(const struct uwc_pc *place, const struct uwc_rule *table,
			  const struct uwc_candidate_rule *reading)
{
	const struct uwc_rule *read = &reading->rule;
	bool sure = reading->trust == UWC_TRUST_SURE;

	if (table->ra.where == UWC_UNDEFINED || read->ra.where == UWC_UNDEFINED)
		return table->ra.where == read->ra.where ? AGREE : DIFFER;
	if (table->cfa.where != read->cfa.where || table->cfa.base != read->cfa.base ||
	    table->cfa.where == UWC_IS_EXPR)
		return OTHER_BASE;
	/* A return address that was just saved or loaded is in both places. */
	if (!same(table->cfa, read->cfa) ||
	    (table->ra.where == read->ra.where && !same(table->ra, read->ra)))
		return sure ? DIFFER : UNSURE_DIFFER;
	for (uint8_t reg = 0; place->is_return && sure && reg < place->arch->reg_count; reg++)
		if (place->arch->callee_saved & UWC_BIT(reg) && reg != place->arch->link &&
		    slot_of(table, reg).where == UWC_AT_CFA &&
		    !same(slot_of(table, reg), slot_of(read, reg)))
			return LOSES_REGISTER;
	return sure ? AGREE : UNSURE_AGREE;
}

static void compare(struct oracle *oracle, struct uwc_pc place)
{
	struct uwc_binary *binary;
	struct uwc_candidate_rule reading = { 0 };
	enum outcome outcome = NONE;
	struct uwc_row row;
	int found;

	if (oracle->seen++ % oracle->stride || !(binary = uwc_module_lock(place.module)))
		return;
	found = uwc_rules_find(binary, uwc_pc_lookup_vaddr(&place), &row);
	uwc_module_unlock(binary);
	if (found <= 0 || (row.method != UNWCORE_METHOD_CFI && !place.is_return))
		return;
	place.module = oracle->bare;
	if (uwc_code_best_rule(oracle->code, &place, &reading))
		outcome = judge(&place, &row.rule, &reading);
	if (outcome == OTHER_BASE && place.is_return && reading.rule.cfa.base == place.arch->sp &&
	    row.function.start == oracle->growing)
		outcome = FIXED_SIZE;
	oracle->counts[outcome]++;
	if (oracle->list && outcome > UNSURE_AGREE)
		printf("%s %" PRIx64 " %s in %" PRIx64 ": table r%u%+d, code r%u%+d from %" PRIx64
		       "\n",
		       names[outcome], place.vaddr, place.is_return ? "return" : "pc",
		       row.function.start, row.rule.cfa.base, row.rule.cfa.offset,
		       reading.rule.cfa.base, reading.rule.cfa.offset, reading.function);
}

/* Reads lines of an instruction's address and mode, as the test takes them from a disassembler. */
static void compare_all(struct oracle *oracle)
{
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		struct uwc_pc place = uwc_pc_at(&oracle->tables, strtoull(line, NULL, 16));
		struct uwc_insn insn;

		if (!uwc_code_decode(oracle->code, &place, &insn) ||
		    insn.flags & UWC_INSN_PADDING || insn.flow == UWC_FLOW_TRAP)
			continue;
		compare(oracle, place);
		place.vaddr += insn.length;
		place.is_return = true;
		if (insn.flow == UWC_FLOW_CALL)
			compare(oracle, place);
	}
}

int main(int argc, char **argv)
{
	struct oracle oracle = { .code = uwc_code_new(NULL, 4 << 20), .list = argc > 4 };
	struct uwc_binary *binary;
	struct uwc_symbol symbol;
	unwcore_store *store;

	if (argc < 3 || !oracle.code || unwcore_store_new(NULL, &store) < 0)
		return EXIT_FAILURE;
	oracle.stride = argc > 3 ? UWC_MAX(strtoul(argv[3], NULL, 10), 1) : 1;
	oracle.tables.module = open_module(store, argv[1]);
	oracle.bare = open_module(store, argv[2]);
	binary = uwc_module_lock(oracle.tables.module);
	if (!binary || !binary->arch)
		return EXIT_FAILURE;
	oracle.tables.arch = binary->arch;
	if (uwc_binary_exports(binary, "grow", &symbol, 1))
		oracle.growing = symbol.start;
	uwc_module_unlock(binary);
	compare_all(&oracle);
	for (int outcome = 0; outcome < OUTCOMES; outcome++)
		printf("%s=%lu%c", names[outcome], oracle.counts[outcome],
		       outcome + 1 < OUTCOMES ? ' ' : '\n');
	uwc_code_free(oracle.code);
	unwcore_store_free(store);
	return EXIT_SUCCESS;
}
