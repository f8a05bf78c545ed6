/* SPDX-License-Identifier: MIT */
/* The functions that a GOT slot can lead to. */
#pragma once

#include "code/context.h"

/* Of one exported name. */
#define UWC_MAX_VERSIONS 4

/* The implementations that an IFUNC resolver chooses from. Returns how many there are. */
size_t uwc_code_ifunc_targets(struct uwc_code *code, const struct uwc_pc *resolver,
			      uint64_t targets[UWC_MAX_TARGETS]);
