/* SPDX-License-Identifier: MIT */
/* The functions that a GOT slot can lead to. Both functions return how many they filled in. */
#pragma once

#include "code/context.h"

/* Of one exported name. */
#define UWC_MAX_VERSIONS 4

/* The implementations that an IFUNC resolver chooses from. */
size_t uwc_code_variants(struct uwc_code *code, const struct uwc_place *resolver,
			 uint64_t variants[UWC_MAX_TARGETS]);
/* The functions of `exporter` that a slot of the importer's module may be bound to. */
size_t uwc_code_slot_targets(struct uwc_code *code, const struct uwc_place *importer, uint64_t slot,
			     unwcore_module *exporter, uint64_t targets[UWC_MAX_TARGETS]);
