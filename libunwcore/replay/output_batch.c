/* SPDX-License-Identifier: MIT */
/* The buffers of an output batch. */
#include "replay/output_batch.h"

#include <stdlib.h>

void uwc_output_batch_reset(struct uwc_output_batch *batch)
{
	batch->samples.count = batch->changed.count = batch->frame_count = 0;
}

void uwc_output_batch_free(struct uwc_output_batch *batch)
{
	free(batch->samples.items);
	free(batch->changed.items);
	free(batch->locations.items);
}
