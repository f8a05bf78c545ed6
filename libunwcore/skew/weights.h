/* SPDX-License-Identifier: MIT */
/* The weights of weights.def, by name. */
#pragma once

#include "skew/score.h"

struct uwc_weights {
#define UWC_WEIGHT(name, value) uwc_score name;
#include "skew/weights.def"
#undef UWC_WEIGHT
};

/* bench/judge matches a definition of its own, to try other values. */
extern const struct uwc_weights *const uwc_weights;
