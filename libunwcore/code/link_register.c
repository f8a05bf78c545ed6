/* SPDX-License-Identifier: MIT */
/* Functions that give up their return address. */

#include "code/context.h"

static bool returns_by_link(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	return rule->ra.where == UWC_IS_REG && rule->ra.base == arch->link;
}

bool uwc_code_link_is_overwritten(struct uwc_code *code, const struct uwc_pc *pc,
				  const struct uwc_rule *rule)
{
	struct uwc_candidate_rule candidate;
	struct uwc_row row;
	uint64_t call;

	if (pc->is_return || !returns_by_link(pc->arch, rule) ||
	    (uwc_code_best_rule(code, pc, &candidate) && candidate.trust == UWC_TRUST_SURE))
		return false;
	call = uwc_code_first_call(code, pc);
	return call && call < pc->vaddr && uwc_module_rule(code->account, pc->module, call, &row) &&
	       returns_by_link(pc->arch, &row.rule);
}
