/* SPDX-License-Identifier: MIT */
/* Functions that give up their return address. */
#include "code/link.h"

#include "code/context.h"

static bool returns_by_link(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	return rule->ra.where == UWC_IS_REG && rule->ra.base == arch->link;
}

bool uwc_code_has_lost_link(struct uwc_code *code, const struct uwc_place *place,
			    const struct uwc_rule *rule)
{
	struct uwc_reading reading;
	struct uwc_row row;
	uint64_t call;

	if (place->is_return || !returns_by_link(place->arch, rule) ||
	    (uwc_code_first_reading(code, place, &reading) && reading.trust == UWC_TRUST_SURE))
		return false;
	call = uwc_code_first_call(code, place);
	return call && call < place->vaddr &&
	       uwc_module_rule(code->account, place->module, call, &row) &&
	       returns_by_link(place->arch, &row.rule);
}
