/* SPDX-License-Identifier: MIT */
/* A step out of a frame with SVE vectors, when their length is not known. */
#pragma once

#include "walk/try_rule.h"

/* Tries the frame's first rule with the one VG that the frame pointers bear out. */
bool uwc_try_vector_lengths(const struct uwc_step_context *step);
