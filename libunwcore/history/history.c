/* SPDX-License-Identifier: MIT */
/* The window of chains between learning from them and changing them. */
#include <stdlib.h>

#include "base/map.h"
#include "base/sized.h"
#include "history/callers.h"
#include "history/rivals.h"

enum {
	DEFAULT_LOOKAHEAD = 1024,
	MAX_LOOKAHEAD = 1 << 20,
	TRAIL_BITS = 7,
	MAX_TRAIL = 1024,
	FRAMES_AHEAD = 3, /* in chains */
	/* From this lookahead on, chains are learnt in groups, which shortens it a little. */
	LONG_LOOKAHEAD = 16 * UWC_MAX_LESSONS,
};

/* Callers' frames are read in place, and push and pop refuse any struct shorter than ours. */
_Static_assert(sizeof(struct unwcore_frame) <= offsetof(struct unwcore_frame, weight) + 8 &&
		       sizeof(struct unwcore_chain) <= offsetof(struct unwcore_chain, context) + 8,
	       "history has to go on accepting the first release's frames and chains");

struct step {
	uint64_t ip;
	uint64_t cfa;
};

/* The frames of a thread that have been learnt last, outermost first. */
struct trail {
	uint64_t thread;
	uint64_t time;
	struct step *steps;
	size_t count;
	size_t capacity;
};

struct waiting {
	struct unwcore_chain chain;
	struct uwc_scout scout;
};

/* Chains are numbered from 1; the window holds those after `popped`, up to `pushed`. */
struct unwcore_history {
	struct uwc_callers callers;
	struct uwc_pairs pairs;
	struct uwc_frames changed;
	uint64_t pushed;
	uint64_t popped;
	uint32_t lookahead;
	uint32_t window_mask;
	struct trail trails[1 << TRAIL_BITS]; /* by a hash of the thread */
	struct waiting window[];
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

void unwcore_history_free(unwcore_history *history)
{
	if (!history)
		return;
	uwc_callers_clear(&history->callers);
	uwc_pairs_clear(&history->pairs);
	for (size_t i = 0; i < UWC_COUNT(history->trails); i++)
		free(history->trails[i].steps);
	free(history->changed.items);
	free(history);
}

static struct unwcore_chain *chain_at(unwcore_history *history, uint64_t number)
{
	return &history->window[number & history->window_mask].chain;
}

static struct uwc_scout *scout_at(unwcore_history *history, uint64_t number)
{
	return &history->window[number & history->window_mask].scout;
}

static bool is_cut(const struct unwcore_chain *chain)
{
	return chain->end == UNWCORE_END_TRUNCATED && chain->frame_count;
}

/*
 * How many of the chain's outer frames are on the trail. Dumps are cut at different depths, so the
 * chain may start further in. The trail is left with the frames up to those.
 */
static size_t follow_trail(struct trail *trail, const struct unwcore_chain *chain)
{
	size_t last = chain->frame_count - 1;
	uint64_t outer_cfa = uwc_chain_frame(chain, last)->cfa;
	size_t start = 0;
	size_t same = 0;

	/* An unknown CFA, as of a root, counts as the highest. */
	while (start < trail->count && trail->steps[start].cfa - 1 > outer_cfa - 1)
		start++;
	for (size_t most = UWC_MIN(trail->count - start, last); same < most; same++) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, last - same);
		const struct step *step = &trail->steps[start + same];

		if (frame->ip != step->ip || frame->cfa != step->cfa)
			break;
	}
	/* Callers beyond a cut chain are on the trail only if the chain continues it. */
	trail->count = same ? start + same : 0;
	return same;
}

static void extend_trail(struct trail *trail, const struct unwcore_chain *chain, size_t end)
{
	size_t count = UWC_MIN(trail->count + end, MAX_TRAIL);

	if (!UWC_RESERVE(trail->steps, trail->capacity, count))
		return;
	while (trail->count < count) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, --end);

		if (!uwc_frame_is_certain(frame))
			break;
		trail->steps[trail->count++] = (struct step){ frame->ip, frame->cfa };
	}
}

/* Learns all but the outer frames that are unchanged since the thread's previous chain. */
static void learn(unwcore_history *history, const struct unwcore_chain *chain)
{
	struct trail *trail = &history->trails[uwc_mix(chain->thread) >> (64 - TRAIL_BITS)];
	size_t changed;

	if (trail->thread != chain->thread || trail->time <= history->callers.nodes.swept)
		trail->count = 0;
	trail->thread = chain->thread;
	trail->time = history->pushed;
	changed = chain->frame_count - follow_trail(trail, chain);
	uwc_callers_note(&history->callers, chain, changed, history->pushed);
	if (history->pairs.slots)
		uwc_pairs_learn(&history->pairs, chain, changed);
	extend_trail(trail, chain, changed);
}

int unwcore_history_push(unwcore_history *history, const struct unwcore_chain *chain)
{
	struct unwcore_chain *slot;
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
	/* Pairs are counted only once a recording turns out to need them. */
	if (slot->rival_frame_count && !history->pairs.slots)
		uwc_pairs_start(&history->pairs);
	history->pushed++;
	if (slot->frame_count)
		learn(history, slot);
	if (history->lookahead < LONG_LOOKAHEAD || history->pushed % UWC_MAX_LESSONS == 0)
		uwc_callers_learn(&history->callers);
	*scout_at(history, history->pushed) =
		is_cut(slot)
			? uwc_scout_for(slot->thread, uwc_chain_frame(slot, slot->frame_count - 1))
			: (struct uwc_scout){ 0 };
	return 0;
}

static void use_changed(const unwcore_history *history, struct unwcore_chain *chain)
{
	chain->frames = history->changed.items;
	chain->frame_count = (uint32_t)history->changed.count;
	chain->stride = sizeof(struct unwcore_frame);
}

/* `changed` is empty, or holds the chain already. Without memory the chain stays cut. */
static void stitch(unwcore_history *history, struct unwcore_chain *chain)
{
	uint32_t node =
		uwc_callers_find(&history->callers, chain->thread,
				 uwc_chain_frame(chain, chain->frame_count - 1), history->popped);

	if (!node || (!history->changed.count &&
		      !uwc_frames_copy(&history->changed, chain, 0, chain->frame_count)))
		return;
	chain->end =
		uwc_callers_extend(&history->callers, node, history->popped, &history->changed);
	use_changed(history, chain);
}

/* Cut chains come in crowds. By the time that one is popped, all it needs has left the cache. */
static void fetch_ahead(unwcore_history *history)
{
	uint64_t ahead = UWC_MIN(history->pushed - history->popped, UWC_SCOUT_STEPS);

	if (ahead >= FRAMES_AHEAD) {
		const struct unwcore_chain *chain =
			chain_at(history, history->popped + FRAMES_AHEAD);
		size_t size = (size_t)UWC_MIN(chain->frame_count, MAX_TRAIL) * chain->stride;

		for (size_t at = 0; at < size; at += UWC_CACHE_LINE)
			__builtin_prefetch((const char *)chain->frames + at);
	}
	for (; ahead; ahead--)
		uwc_scout_step(&history->callers, scout_at(history, history->popped + ahead));
}

/* Only a chain that later ones may change has to wait for them. */
static bool is_ready(unwcore_history *history, bool flush)
{
	uint64_t waiting = history->pushed - history->popped;
	const struct unwcore_chain *oldest = chain_at(history, history->popped + 1);

	return waiting && (flush || waiting > history->lookahead ||
			   !(is_cut(oldest) || oldest->rival_frame_count));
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
		uwc_callers_learn(&history->callers);
	oldest = *chain_at(history, ++history->popped);
	history->changed.count = 0;
	if (oldest.rival_frame_count && history->pairs.slots &&
	    uwc_rivals_choose(&history->pairs, &history->callers, &oldest, &history->changed))
		use_changed(history, &oldest);
	else
		history->changed.count = 0;
	oldest.size = sizeof(oldest);
	oldest.rival_frame_count = 0;
	if (is_cut(&oldest)) {
		fetch_ahead(history);
		stitch(history, &oldest);
	}
	error = uwc_sized_copy(chain, &oldest, sizeof(oldest));
	return error ? error : 1;
}
