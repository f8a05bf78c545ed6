/* SPDX-License-Identifier: MIT */
/* The history, format and emit stages. */
#include "cli/parcel.h"
#include <stdlib.h>

#define PARCEL_FRAMES 4096
#define PARCEL_SAMPLES 1024
/* Beyond this the window shortens, so that very deep stacks do not fill the memory. */
#define MAX_HELD_FRAMES (((size_t)32 << 20) / sizeof(struct unwcore_frame))

void window_open(struct window *window, const struct options *options)
{
	*window = (struct window){ .stitches = !options->no_stitch && !options->strict,
				   .is_strict = options->strict };
	must(unwcore_history_new(NULL, &window->history));
}

void window_close(struct window *window)
{
	unwcore_history_free(window->history);
}

static void add(struct parcel *parcel, struct sample *sample)
{
	RESERVE(parcel->samples, parcel->sample_capacity, parcel->count + 1);
	parcel->samples[parcel->count++] = sample;
	if (sample->is_chosen)
		parcel->frame_count += sample->frame_count;
}

void window_push(struct window *window, struct sample *sample)
{
	struct unwcore_chain chain = {
		.size = sizeof(chain),
		.end = sample->end,
		.thread = sample->record.thread,
		.frames = sample->frames,
		.stride = sizeof(*sample->frames),
		.frame_count = sample->frame_count,
		.rival_frame_count = sample->rival_frame_count,
		.context = sample,
	};

	/* Only a truncated chain is stitched, or held back for that. */
	if (!window->stitches && chain.end == UNWCORE_END_TRUNCATED)
		chain.end = UNWCORE_END_TOO_DEEP;
	must(unwcore_history_push(window->history, &chain));
	window->held_frames += (size_t)sample->frame_count + sample->rival_frame_count;
}

/* The history marks frames too, so the workers cannot do this. */
static void drop_likely(struct unwcore_chain *chain)
{
	for (uint32_t i = 0; i < chain->frame_count; i++) {
		uint16_t method = chain->frames[i].method;

		if (method == UNWCORE_METHOD_SCAN || method == UNWCORE_METHOD_INFERRED ||
		    method == UNWCORE_METHOD_STITCHED) {
			chain->frame_count = i;
			chain->end = UNWCORE_END_STRICT;
		}
	}
}

/* A changed chain is copied to the parcel, and has no `frames` until parcel_format(). */
static void take_chain(struct parcel *parcel, struct sample *sample,
		       const struct unwcore_chain *chain)
{
	sample->end = chain->end;
	sample->frame_count = chain->frame_count;
	if (chain->frames == sample->frames || !chain->frame_count)
		return;
	RESERVE(parcel->changed, parcel->changed_capacity,
		parcel->changed_count + chain->frame_count);
	memcpy(parcel->changed + parcel->changed_count, chain->frames,
	       chain->frame_count * sizeof(*chain->frames));
	parcel->changed_count += chain->frame_count;
	sample->frames = NULL;
}

bool window_pop(struct window *window, bool flush, struct parcel *parcel)
{
	while (parcel->frame_count < PARCEL_FRAMES && parcel->count < PARCEL_SAMPLES) {
		struct unwcore_chain chain = { .size = sizeof(chain) };
		bool is_urgent = flush || window->held_frames > MAX_HELD_FRAMES;

		if (!must(unwcore_history_pop(window->history, is_urgent, &chain)))
			return true;

		struct sample *sample = chain.context;

		window->held_frames -= (size_t)sample->frame_count + sample->rival_frame_count;
		if (!window->stitches)
			chain.end = sample->end;
		if (window->is_strict)
			drop_likely(&chain);
		if (sample->is_chosen)
			take_chain(parcel, sample, &chain);
		add(parcel, sample);
	}
	return false;
}

void parcel_format(struct parcel *parcel, const struct run *run, struct site_finder *finder)
{
	const struct unwcore_frame *changed = parcel->changed;

	RESERVE(parcel->sites, parcel->site_capacity, parcel->frame_count + 1);
	struct site **sites = parcel->sites;

	for (size_t i = 0; i < parcel->count; i++) {
		struct sample *sample = parcel->samples[i];

		if (!sample->is_chosen)
			continue;
		if (!sample->frames) {
			sample->frames = changed;
			changed += sample->frame_count;
		}
		sample->sites = sites;
		sites += sample->frame_count;
	}
	sites_find(finder, parcel->samples, parcel->count);
	if (run->format->render)
		for (size_t i = 0; i < parcel->count; i++)
			if (parcel->samples[i]->is_chosen)
				run->format->render(parcel->samples[i], &parcel->text);
}

static void collect(struct run *run, struct sample *const *samples, size_t count)
{
	const struct format *format = run->format;

	for (size_t i = 0; format->foresee && i < count; i++)
		if (samples[i]->is_chosen)
			format->foresee(run->state, samples[i]);
	for (size_t i = 0; i < count; i++) {
		summary_add(&run->summary, samples[i]);
		if (format->collect && (samples[i]->is_chosen || format->keeps_batches))
			format->collect(run->state, samples[i]);
	}
}

void parcel_emit(struct parcel *parcel, struct run *run)
{
	for (size_t done = 0; done < parcel->count; done += MAX_COLLECTED) {
		size_t left = parcel->count - done;

		collect(run, parcel->samples + done, left < MAX_COLLECTED ? left : MAX_COLLECTED);
	}
	output_write(&run->output, parcel->text.bytes, parcel->text.size);
	parcel->count = parcel->frame_count = parcel->changed_count = parcel->text.size = 0;
	parcel->is_formatted = false;
}

void parcel_free(struct parcel *parcel)
{
	free(parcel->samples);
	free(parcel->changed);
	free(parcel->sites);
	text_free(&parcel->text);
	free(parcel);
}
