/* SPDX-License-Identifier: MIT */
/* The weights that the library is built with. */
#include "skew/weights.h"

const struct uwc_weights *const uwc_weights = &(const struct uwc_weights){
#define UWC_WEIGHT(name, value) .name = (value),
#include "skew/weights.def"
#undef UWC_WEIGHT
};
