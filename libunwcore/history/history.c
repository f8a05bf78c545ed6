/* SPDX-License-Identifier: MIT */
/* The window of chains between learning from them and changing them. */
#include <stdlib.h>

#include "base/map.h"
#include "base/pages.h"
#include "base/sized.h"
#include "code/code.h"
#include "history/choose.h"
#include "history/continued.h"
#include "history/links.h"
#include "history/stitch.h"

enum {
	DEFAULT_LOOKAHEAD = 1024,
	MAX_LOOKAHEAD = 1 << 20,
	CODE_CACHE_BYTES = 2 << 20,
	THREAD_BITS = 7,
	MAX_REMEMBERED_FRAMES = 1024,
	FRAMES_AHEAD = 3, /* in chains */
	/* From this lookahead on, chains are learnt in groups, which shortens it a little. */
	CONTEXTS_AHEAD = 4,
	LONG_LOOKAHEAD = 16 * UWC_MAX_QUEUED_CHAINS,
};

/* A caller's frames and chains are used in place, with no copy, so these structs must not grow. */
_Static_assert(sizeof(struct unwcore_frame) <= offsetof(struct unwcore_frame, weight) + 8 &&
		       sizeof(struct unwcore_chain) <= offsetof(struct unwcore_chain, context) + 8,
	       "history has to go on accepting the first release's frames and chains");

struct frame_id {
	uint64_t ip;
	uint64_t cfa;
};

/* The frames of a thread that have been learnt last, outermost first. */
struct previous_chain {
	uint64_t thread;
	uint64_t time;
	struct frame_id *frames;
	size_t count;
	size_t capacity;
	struct uwc_thread_start start;
};

struct waiting_chain {
	struct unwcore_chain chain;
	struct uwc_stitch_prefetch prefetch;
};

/* Chains are numbered from 1; the window holds those after `popped`, up to `pushed`. */
struct unwcore_history {
	struct uwc_stitcher stitcher;
	struct uwc_call_counts counts;
	struct uwc_frame_array changed;
	uint64_t pushed;
	uint64_t popped;
	uint32_t lookahead;
	uint32_t window_mask;
	struct previous_chain previous_chains[1 << THREAD_BITS]; /* by a hash of the thread */
	struct uwc_links links;
	struct waiting_chain window[];
};

int unwcore_history_new(const struct unwcore_history_options *options, unwcore_history **history)
{
	struct unwcore_history_options chosen;
	int error = uwc_sized_in(&chosen, sizeof(chosen), options);
	uint32_t slots = 1;
	unwcore_history *made;

	if (error)
		return error;
	if (!history)
		return UNWCORE_E_INVALID;
	if (chosen.lookahead > MAX_LOOKAHEAD)
		return UNWCORE_E_LIMIT;
	if (!chosen.lookahead)
		chosen.lookahead = DEFAULT_LOOKAHEAD;
	while (slots <= chosen.lookahead)
		slots *= 2;
	made = calloc(1, sizeof(*made) + slots * sizeof(made->window[0]));
	if (!made)
		return UNWCORE_E_NO_MEMORY;
	made->lookahead = chosen.lookahead;
	made->window_mask = slots - 1;
	*history = made;
	return 0;
}

bool uwc_history_read_code(unwcore_history *history)
{
	history->links.code = uwc_code_new(&history->changed.account, CODE_CACHE_BYTES);
	return history->links.code;
}

void unwcore_history_free(unwcore_history *history)
{
	if (!history)
		return;
	uwc_stitcher_clear(&history->stitcher);
	uwc_code_free(history->links.code);
	uwc_call_counts_clear(&history->counts);
	for (size_t i = 0; i < UWC_COUNT(history->previous_chains); i++)
		free(history->previous_chains[i].frames);
	free(history->changed.items);
	uwc_free_pages(history, sizeof(*history));
}

static struct unwcore_chain *chain_at(unwcore_history *history, uint64_t number)
{
	return &history->window[number & history->window_mask].chain;
}

static struct uwc_stitch_prefetch *prefetch_at(unwcore_history *history, uint64_t number)
{
	return &history->window[number & history->window_mask].prefetch;
}

static bool is_truncated(const struct unwcore_chain *chain)
{
	return chain->end == UNWCORE_END_TRUNCATED && chain->frame_count;
}

/*
 * How many of the chain's outer frames repeat those of the previous chain. Dumps are cut at
 * different depths, so the chain may start further in. `previous` is cut after those frames.
 */
static size_t count_repeated(struct previous_chain *previous, const struct unwcore_chain *chain)
{
	size_t last = chain->frame_count - 1;
	uint64_t outer_cfa = uwc_chain_frame(chain, last)->cfa;
	size_t start = 0;
	size_t same = 0;

	/* An unknown CFA, as of a root, counts as the highest. */
	while (start < previous->count && previous->frames[start].cfa - 1 > outer_cfa - 1)
		start++;
	for (size_t most = UWC_MIN(previous->count - start, last); same < most; same++) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, last - same);
		const struct frame_id *id = &previous->frames[start + same];

		if (frame->ip != id->ip || frame->cfa != id->cfa)
			break;
	}
	/* Callers beyond a truncated chain are kept only if the chain continues it. */
	previous->count = same ? start + same : 0;
	return same;
}

static void remember_frames(struct previous_chain *previous, const struct unwcore_chain *chain,
			    size_t end)
{
	size_t count = UWC_MIN(previous->count + end, MAX_REMEMBERED_FRAMES);

	while (previous->count < count) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, --end);

		if (!uwc_frame_is_certain(frame) || frame->flags & UNWCORE_FRAME_AFTER_GAP)
			break;
		previous->frames[previous->count++] = (struct frame_id){ frame->ip, frame->cfa };
	}
}

static struct previous_chain *previous_of(unwcore_history *history, uint64_t thread)
{
	return &history->previous_chains[uwc_mix(thread) >> (64 - THREAD_BITS)];
}

/* Allocates all that learning a chain takes, so that a failure leaves the history as it was. */
static bool reserve(unwcore_history *history, const struct unwcore_chain *chain)
{
	struct previous_chain *previous = previous_of(history, chain->thread);

	return UWC_RESERVE(NULL, previous->frames, previous->capacity,
			   UWC_MIN(previous->count + chain->frame_count, MAX_REMEMBERED_FRAMES)) &&
	       uwc_stitcher_reserve(&history->stitcher, chain->frame_count) &&
	       /* Calls are counted only once a recording turns out to need them. */
	       (!chain->rival_frame_count || history->counts.slots ||
		uwc_call_counts_start(&history->counts));
}

/* Learns all but the outer frames that are unchanged since the thread's previous chain. */
static void learn(unwcore_history *history, const struct unwcore_chain *chain)
{
	struct previous_chain *previous = previous_of(history, chain->thread);
	size_t changed;

	if (previous->thread != chain->thread || previous->time <= history->stitcher.table.evicted)
		previous->count = 0;
	if (previous->thread != chain->thread)
		previous->start.count = 0;
	previous->thread = chain->thread;
	previous->time = history->pushed;
	changed = chain->frame_count - count_repeated(previous, chain);
	if (chain->end == UNWCORE_END_COMPLETE &&
	    (!previous->start.count || changed + UWC_MAX_START_FRAMES > chain->frame_count))
		uwc_thread_start_learn(&previous->start, chain);
	uwc_stitcher_queue(&history->stitcher, chain, changed, history->pushed);
	if (history->counts.slots)
		uwc_call_counts_learn(&history->counts, chain, changed);
	remember_frames(previous, chain, changed);
	uwc_links_learn(&history->links, chain);
}

/* Only the frames that the dump gave have a CFA, so the chain is learnt as if it ended there. */
static size_t learn_walked_frames(unwcore_history *history, const struct unwcore_chain *chain)
{
	size_t continued = uwc_count_continued_frames(chain);
	struct unwcore_chain walked;

	if (continued) {
		walked = *chain;
		walked.frame_count -= (uint32_t)continued;
		walked.rival_frame_count = 0;
		walked.end = UNWCORE_END_TRUNCATED;
		chain = &walked;
	}
	learn(history, chain);
	return chain->frame_count;
}

int unwcore_history_push(unwcore_history *history, const struct unwcore_chain *chain)
{
	struct unwcore_chain *slot;
	size_t walked;
	int error;

	if (!history || !chain)
		return UNWCORE_E_INVALID;
	if (history->pushed - history->popped > history->lookahead)
		return UNWCORE_E_LIMIT;
	slot = chain_at(history, history->pushed + 1);
	error = uwc_sized_in(slot, sizeof(*slot), chain);
	if (error)
		return error;
	if (slot->reserved)
		return UNWCORE_E_UNSUPPORTED;
	if ((slot->frame_count || slot->rival_frame_count) &&
	    (!slot->frames || slot->stride < sizeof(struct unwcore_frame) ||
	     slot->stride % _Alignof(struct unwcore_frame)))
		return UNWCORE_E_INVALID;
	if (!reserve(history, slot))
		return UNWCORE_E_NO_MEMORY;
	history->pushed++;
	walked = slot->frame_count ? learn_walked_frames(history, slot) : 0;
	if (history->lookahead < LONG_LOOKAHEAD || history->pushed % UWC_MAX_QUEUED_CHAINS == 0)
		uwc_stitcher_learn(&history->stitcher);
	*prefetch_at(history, history->pushed) =
		is_truncated(slot)
			? uwc_stitch_prefetch_for(slot->thread, uwc_chain_frame(slot, walked - 1))
			: (struct uwc_stitch_prefetch){ 0 };
	return 0;
}

static void use_changed(const unwcore_history *history, struct unwcore_chain *chain)
{
	chain->frames = history->changed.items;
	chain->frame_count = (uint32_t)history->changed.count;
	chain->stride = sizeof(struct unwcore_frame);
}

/* `changed` is empty, or holds the chain already. */
static UWC_ALWAYS_INLINE void stitch(unwcore_history *history, struct unwcore_chain *chain)
{
	size_t unwound = chain->frame_count;
	bool is_trusted;
	uint32_t activation =
		uwc_stitcher_find(&history->stitcher, chain->thread,
				  uwc_chain_frame(chain, unwound - 1), history->popped);

	if (!activation ||
	    (!history->changed.count && !uwc_frames_copy(&history->changed, chain, 0, unwound)))
		return;
	chain->end = uwc_stitcher_extend(&history->stitcher, activation, history->popped,
					 &history->changed, &is_trusted);
	use_changed(history, chain);
	if (!history->changed.account.out_of_memory &&
	    (!is_trusted || uwc_links_is_review(history->popped)))
		uwc_links_cut_doubtful(&history->links, &history->stitcher.table, activation, chain,
				       unwound, history->popped);
}

/* The same for a chain whose last `count` frames are from the kernel's frame pointers. */
static void stitch_continued(unwcore_history *history, struct unwcore_chain *chain, size_t count)
{
	const struct previous_chain *previous = previous_of(history, chain->thread);
	struct uwc_frame_array *changed = &history->changed;
	/* A rival replaces only inner frames, so these are still the last that were pushed. */
	struct unwcore_chain continued = *chain_at(history, history->popped);
	size_t walked = chain->frame_count - count;

	continued.frames = uwc_chain_frame(&continued, continued.frame_count - count);
	continued.frame_count = (uint32_t)count;
	if (!UWC_RESERVE(&changed->account, changed->items, changed->capacity,
			 chain->frame_count + UWC_MAX_START_FRAMES))
		return;
	if (!changed->count)
		uwc_frames_copy(changed, chain, 0, walked);
	changed->count = walked;
	use_changed(history, chain);
	stitch(history, chain);
	changed->count = chain->frame_count;
	chain->end =
		uwc_merge_continued(changed, walked, chain->end, &continued,
				    previous->thread == chain->thread ? &previous->start : NULL);
	use_changed(history, chain);
}

/* Truncated chains come in runs, and by now their data has left the CPU's cache. */
static void prefetch_next_chains(unwcore_history *history)
{
	uint64_t ahead = UWC_MIN(history->pushed - history->popped, UWC_PREFETCH_STEPS);

	if (ahead >= FRAMES_AHEAD) {
		const struct unwcore_chain *chain =
			chain_at(history, history->popped + FRAMES_AHEAD);
		size_t size =
			(size_t)UWC_MIN(chain->frame_count, MAX_REMEMBERED_FRAMES) * chain->stride;

		for (size_t at = 0; at < size; at += UWC_CACHE_LINE)
			__builtin_prefetch((const char *)chain->frames + at);
	}
	for (; ahead; ahead--)
		uwc_stitch_prefetch_step(&history->stitcher,
					 prefetch_at(history, history->popped + ahead));
}

void *uwc_history_oldest(unwcore_history *history)
{
	return history->pushed > history->popped ? chain_at(history, history->popped + 1)->context
						 : NULL;
}

/* Only a chain that later ones may change has to wait for them. */
static bool is_ready(unwcore_history *history, bool flush)
{
	uint64_t waiting = history->pushed - history->popped;
	const struct unwcore_chain *oldest = chain_at(history, history->popped + 1);

	return waiting && (flush || waiting > history->lookahead ||
			   !(is_truncated(oldest) || oldest->rival_frame_count));
}

int unwcore_history_pop(unwcore_history *history, int flush, struct unwcore_chain *chain)
{
	struct unwcore_chain oldest;
	int error;

	if (!history || !chain || chain->size < sizeof(oldest))
		return UNWCORE_E_INVALID;
	if (!is_ready(history, flush))
		return 0;
	if (flush)
		uwc_stitcher_learn(&history->stitcher);
	oldest = *chain_at(history, ++history->popped);
	/* The caller last touched a context a whole window ago, and will again as it is popped. */
	__builtin_prefetch(chain_at(history, history->popped + CONTEXTS_AHEAD)->context);
	history->changed.count = 0;
	if (oldest.rival_frame_count &&
	    uwc_choose_candidate(&history->counts, &history->stitcher, &oldest, &history->changed))
		use_changed(history, &oldest);
	else
		history->changed.count = 0;
	oldest.size = sizeof(oldest);
	oldest.rival_frame_count = 0;
	if (is_truncated(&oldest)) {
		size_t continued = uwc_count_continued_frames(&oldest);

		prefetch_next_chains(history);
		if (continued &&
		    continued <= uwc_count_continued_frames(chain_at(history, history->popped)))
			stitch_continued(history, &oldest, continued);
		else
			stitch(history, &oldest);
	}
	error = history->changed.account.out_of_memory
			? UNWCORE_E_NO_MEMORY
			: uwc_sized_copy(chain, &oldest, sizeof(oldest));
	if (history->links.code)
		uwc_code_settle(history->links.code);
	history->changed.account.out_of_memory = false;
	/* After a failure the chain is still the oldest. */
	history->popped -= error != 0;
	return error ? error : 1;
}
