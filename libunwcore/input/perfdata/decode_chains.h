/* SPDX-License-Identifier: MIT */
/* The chains that a sample's record holds, whatever made them. This runs on the batch's thread. */
#pragma once

#include "input/perfdata/batch.h"

/*
 * Sets the sample's two chains, and the flags that say how to take the user's. `mode` is the CPU's
 * at the sample. Returns 0 or UNWCORE_E_NO_MEMORY.
 */
int uwc_decode_chains(unwcore_batch *batch, struct uwc_batch_sample *raw,
		      const struct uwc_sample_parts *parts, unsigned mode,
		      struct unwcore_sample *sample);
