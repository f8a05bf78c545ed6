/* SPDX-License-Identifier: MIT */
/* The buffers of an output batch. */
#include "replay/output_batch.h"

#include <stdlib.h>

int uwc_output_batch_locate(struct uwc_output_batch *batch, struct uwc_location_finder *finder)
{
	if (!UWC_ARRAY_RESERVE(NULL, batch->locations, batch->frame_count + 1))
		return UNWCORE_E_NO_MEMORY;
	for (size_t i = 0; i < batch->samples.count; i++) {
		struct uwc_replay_sample *sample = batch->samples.items[i];

		if (sample->is_selected) {
			sample->locations = batch->locations.items + batch->locations.count;
			batch->locations.count += sample->frame_count;
		}
	}
	return uwc_locations_find(finder, batch->samples.items, batch->samples.count);
}

void uwc_output_batch_reset(struct uwc_output_batch *batch)
{
	batch->samples.count = batch->changed.count = batch->locations.count = 0;
	batch->frame_count = 0;
}

void uwc_output_batch_free(struct uwc_output_batch *batch)
{
	free(batch->samples.items);
	free(batch->changed.items);
	free(batch->locations.items);
}
