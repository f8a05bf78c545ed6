/* SPDX-License-Identifier: MIT */
/* Frames whose callers are on another stack, as in coroutines and the runtimes of Go and OCaml. */
#pragma once

#include "walk/try_rule.h"

/* Whether the rule that has just failed leads at least this far from sp, to where a stack can be.
 */
bool uwc_is_on_other_stack(const struct uwc_step_context *step, uint64_t distance);
/* The step out of a function that has switched stacks, though its table does not say so. */
bool uwc_step_from_switched_stack(const struct uwc_step_context *step);
