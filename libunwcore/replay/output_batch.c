/* SPDX-License-Identifier: MIT */
/* The buffers of an output batch. */
#include "replay/output_batch.h"

#include <stdlib.h>

void uwc_output_batch_reset(struct uwc_output_batch *batch)
{
	batch->samples.count = batch->frame_count = 0;
	uwc_arena_clear(&batch->changed);
}

void uwc_output_batch_free(struct uwc_output_batch *batch)
{
	free(batch->samples.items);
	uwc_arena_clear(&batch->changed);
	free(batch->locations.items);
}
