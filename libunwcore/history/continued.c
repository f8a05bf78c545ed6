/* SPDX-License-Identifier: MIT */
/*
 * Frames from the kernel's chain have no CFA, so stitching starts at the last frame of the dump, as
 * it would without them. Up to their first gap or guess they are facts, and overrule it:
 *
 *      from the kernel    stitched    result
 *      -                  main        main     stitched
 *      (a gap)            run         run      stitched
 *      parse              parse       parse    recorded
 *      expr                           expr     the last frame in the dump
 */
#include "history/continued.h"

void uwc_thread_start_learn(struct uwc_thread_start *start, const struct unwcore_chain *chain)
{
	size_t count = UWC_MIN(chain->frame_count, UWC_MAX_START_FRAMES);
	size_t first = chain->frame_count - count;

	for (size_t i = first; i + 1 < chain->frame_count; i++)
		if (!uwc_link_is_certain(uwc_chain_frame(chain, i), uwc_chain_frame(chain, i + 1)))
			return;
	for (size_t i = 0; i < count; i++)
		start->frames[i] = *uwc_chain_frame(chain, first + i);
	start->count = count;
}

static bool is_same_function(const struct unwcore_frame *a, const struct unwcore_frame *b)
{
	return a->module == b->module &&
	       (a->ip == b->ip || (a->function && a->function == b->function));
}

/*
 * The C library's caller of main(), or of a thread's function, never returns. So it has the same
 * callers for the whole life of its thread, also once it has gone on to call exit().
 */
static bool add_start(struct uwc_frame_array *frames, const struct uwc_thread_start *start)
{
	const struct unwcore_frame *last = &frames->items[frames->count - 1];
	size_t at = 0;

	if (!start || !(last->flags & UNWCORE_FRAME_STARTER))
		return false;
	while (at < start->count && !is_same_function(&start->frames[at], last))
		at++;
	if (at == start->count)
		return false;
	frames->items[frames->count - 1].flags &= ~UNWCORE_FRAME_STARTER;
	while (++at < start->count) {
		frames->items[frames->count] = start->frames[at];
		frames->items[frames->count++].method = UNWCORE_METHOD_STITCHED;
	}
	return true;
}

static size_t count_sure(const struct unwcore_chain *chain)
{
	size_t sure = 0;

	while (sure < chain->frame_count && uwc_count_before_guess(uwc_chain_frame(chain, sure), 1))
		sure++;
	return sure;
}

enum unwcore_end uwc_merge_continued(struct uwc_frame_array *frames, size_t walked,
				     enum unwcore_end end, const struct unwcore_chain *continued,
				     const struct uwc_thread_start *start)
{
	struct unwcore_frame *stitched = frames->items + walked;
	size_t stitched_count = frames->count - walked;
	size_t sure = count_sure(continued);
	size_t same = 0;

	for (; same < UWC_MIN(sure, stitched_count) &&
	       stitched[same].ip == uwc_chain_frame(continued, same)->ip;
	     same++)
		stitched[same].method = UNWCORE_METHOD_RECORDED;
	if (same == sure && (stitched_count > sure || end != UNWCORE_END_TRUNCATED))
		return end;
	frames->count = walked;
	uwc_frames_copy(frames, continued, 0, continued->frame_count);
	return sure == continued->frame_count && add_start(frames, start) ? UNWCORE_END_COMPLETE
									  : UNWCORE_END_TRUNCATED;
}
