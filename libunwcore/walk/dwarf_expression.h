/* SPDX-License-Identifier: MIT */
/* A bounded evaluator for the DWARF expressions in rules. */
#pragma once

#include "walk/apply.h"

enum uwc_step uwc_expr_evaluate(const struct uwc_rule_context *context,
				struct uwc_location expression, uint64_t *result);
