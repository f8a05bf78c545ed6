/* SPDX-License-Identifier: MIT */
/* The rule that an address gets first. */
#pragma once

#include "code/code.h"
#include "tables/rules.h"

/* An address's first choice. It is cached, so it depends on the pc alone. */
struct uwc_first_rule {
	bool has_rule;
	struct uwc_row row; /* the function's start is 0 where it is not known */
	uint16_t frame_flags;
	uint8_t traits; /* enum uwc_address_traits */
};

/* `choice` comes with what the module's tables say, and leaves with the rule to use first. */
void uwc_choose_first_rule(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_first_rule *choice);
