/* SPDX-License-Identifier: MIT */
/*
 * Stitching. Each activation points to the caller that it was last seen with, so a truncated chain
 * can borrow the rest from a sample whose dump reached further:
 *
 *      cfa      a shallow sample    a deep sample
 *      0x9000   main                main      <- stitched
 *      0x8000   parse               parse     <- stitched
 *      0x7000   expr                expr      the last frame in the dump: same function, same CFA
 *      0x5000                       term
 *
 * links.c then judges whether the deep sample may have had other callers.
 */
#include "history/stitch.h"

#include <stdlib.h>

enum {
	/* An activation whose caller has changed is not trusted for this many samples. */
	UNSTABLE_SAMPLES = 4096,
	NEAR_ROOT = 16,
	MAX_QUEUED_FRAMES = UWC_MAX_ACTIVATIONS / 2,
};

struct uwc_queued_frame {
	struct unwcore_frame frame;
	uint64_t code;
	uint32_t hash;
};

void uwc_stitcher_clear(struct uwc_stitcher *stitcher)
{
	uwc_activations_clear(&stitcher->table);
	free(stitcher->frames);
	*stitcher = (struct uwc_stitcher){ 0 };
}

bool uwc_stitcher_reserve(struct uwc_stitcher *stitcher, size_t frame_count)
{
	size_t needed = stitcher->frame_count + UWC_MIN(frame_count, MAX_QUEUED_FRAMES);

	return UWC_RESERVE(NULL, stitcher->frames, stitcher->frame_capacity, needed) &&
	       uwc_activations_grow(&stitcher->table, needed + 1);
}

void uwc_stitcher_queue(struct uwc_stitcher *stitcher, const struct unwcore_chain *chain,
			size_t end, uint64_t now)
{
	bool has_end = end == chain->frame_count;
	size_t count = UWC_MIN(end + !has_end, MAX_QUEUED_FRAMES);
	uint64_t salt = uwc_thread_salt(chain->thread);

	if (stitcher->chain_count == UWC_MAX_QUEUED_CHAINS ||
	    stitcher->frame_count + count > MAX_QUEUED_FRAMES)
		uwc_stitcher_learn(stitcher);

	const struct uwc_activations table = stitcher->table;
	struct uwc_queued_frame *queued = stitcher->frames + stitcher->frame_count;

	for (size_t i = 0; i < count; i++, queued++) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, end - has_end - i);
		struct uwc_activation_key key = uwc_activation_key(salt, frame);

		queued->frame = *frame;
		queued->code = key.code;
		queued->hash = uwc_activation_hash(key);
		__builtin_prefetch(uwc_activations_home(&table, queued->hash));
	}
	stitcher->frame_count += count;
	stitcher->chains[stitcher->chain_count++] =
		(struct uwc_queued_chain){ now, (uint32_t)count, chain->end, has_end };
}

/* 0 for a frame that teaches nothing. */
static inline uint32_t activation_of(struct uwc_activations *table,
				     const struct uwc_queued_frame *queued, uint64_t now)
{
	struct uwc_activation_key key = { queued->frame.cfa, queued->code };

	if (!uwc_frame_is_certain(&queued->frame))
		return 0;

	struct uwc_activation_bucket *bucket = uwc_activations_bucket(table, key, queued->hash);

	if (!bucket->number) {
		bucket->number = (uint16_t)table->count++;
		table->items[bucket->number] = (struct uwc_activation){
			.cfa = key.cfa, .code = key.code, .end = UNWCORE_END_TRUNCATED
		};
	}
	table->items[bucket->number].used = (uint32_t)now;
	return bucket->number;
}

static void mark_changed(struct uwc_activation *activation, uint64_t now)
{
	activation->has_changed = true;
	activation->changed = (uint32_t)now;
}

/* The table learns ahead of the chain that is popped, so a change may be later than `now`. */
static bool is_unstable(const struct uwc_stitcher *stitcher,
			const struct uwc_activation *activation, uint64_t now)
{
	uint32_t age = (uint32_t)stitcher->latest - activation->changed;

	return activation->has_changed &&
	       (activation->is_shared || stitcher->latest - age + UNSTABLE_SAMPLES > now);
}

static void learn_end(struct uwc_activation *activation, uint32_t end, uint64_t now)
{
	/* These say something of the sample, not of the stack. */
	if (end == UNWCORE_END_TRUNCATED || end == UNWCORE_END_TOO_DEEP ||
	    end == UNWCORE_END_SKEW || end == UNWCORE_END_STRICT || end == UNWCORE_END_NO_REGISTER)
		return;
	if (activation->caller) {
		if (end != UNWCORE_END_COMPLETE)
			return;
		mark_changed(activation, now);
		activation->caller = 0;
	}
	activation->end = (uint8_t)end;
	activation->depth = end == UNWCORE_END_COMPLETE;
}

/* Never 0. */
static uint8_t function_tag(uint64_t function)
{
	return (uint8_t)(1 + (uwc_mix(function) >> 32) % UINT8_MAX);
}

/* Callers that take turns will go on doing so, however seldom one of them is sampled. */
static void replace_calling_function(struct uwc_activation *activation, uint64_t function)
{
	activation->is_shared = activation->former_caller == function_tag(function);
	activation->former_caller = function_tag(activation->caller_function);
}

static void learn_caller(struct uwc_activations *table, struct uwc_activation *activation,
			 uint32_t caller, const struct unwcore_frame *frame, uint64_t now)
{
	if (activation->caller == caller && activation->caller_ip == frame->ip &&
	    activation->caller_module == frame->module) {
		activation->is_confirmed = true;
		return;
	}

	unsigned depth = table->items[caller].depth;

	if (activation->caller || activation->end == UNWCORE_END_COMPLETE)
		mark_changed(activation, now);
	if (activation->caller && activation->caller_function != frame->function)
		replace_calling_function(activation, frame->function);
	activation->is_confirmed = false;
	activation->is_trusted = false;
	activation->caller = (uint16_t)caller;
	activation->end = UNWCORE_END_TRUNCATED;
	activation->depth = depth && depth < NEAR_ROOT ? depth + 1 : 0;
	activation->caller_flags = frame->flags;
	activation->caller_ip = frame->ip;
	activation->caller_vaddr = frame->vaddr;
	activation->caller_function = frame->function;
	activation->caller_module = frame->module;
}

static void learn_chain(struct uwc_activations *table, struct uwc_queued_chain chain,
			const struct uwc_queued_frame *frames)
{
	uint32_t caller = activation_of(table, frames, chain.time);

	if (caller && chain.has_end)
		learn_end(&table->items[caller], chain.end, chain.time);
	for (size_t i = 1; i < chain.count; i++) {
		const struct unwcore_frame *outer = &frames[i - 1].frame;
		uint64_t cfa = frames[i].frame.cfa;
		uint32_t activation = cfa ? activation_of(table, &frames[i], chain.time) : 0;

		/*
		 * Links lead only up the stack, or to an activation that has none: there is no
		 * cycle.
		 */
		if (activation && caller && !(outer->flags & UNWCORE_FRAME_AFTER_GAP) &&
		    (outer->cfa > cfa || !outer->cfa))
			learn_caller(table, &table->items[activation], caller, outer, chain.time);
		caller = activation;
	}
}

/* The first activation that has this hash's tag, or 0. */
static uint32_t likely_activation(const struct uwc_activations *table, uint32_t hash)
{
	const struct uwc_activation_bucket *home = uwc_activations_home(table, hash);
	bool is_last = home + 1 == table->buckets + 2 * (size_t)table->capacity;
	const struct uwc_activation_bucket *bucket =
		home + ((home->tag != (uint16_t)hash) & !is_last);

	return bucket->number & -(uint32_t)(bucket->tag == (uint16_t)hash);
}

void uwc_stitcher_learn(struct uwc_stitcher *stitcher)
{
	const struct uwc_queued_frame *frames = stitcher->frames;
	size_t count = stitcher->chain_count;

	if (!count)
		return;
	stitcher->latest = stitcher->chains[count - 1].time;
	uwc_activations_make_room(&stitcher->table, stitcher->frame_count, stitcher->latest);

	struct uwc_activations table = stitcher->table;

	for (size_t i = 0; i < stitcher->frame_count; i++)
		__builtin_prefetch(&table.items[likely_activation(&table, frames[i].hash)]);
	for (size_t i = 0; i < count; frames += stitcher->chains[i++].count)
		learn_chain(&table, stitcher->chains[i], frames);
	stitcher->table.count = table.count;
	stitcher->chain_count = stitcher->frame_count = 0;
}

struct uwc_stitch_prefetch uwc_stitch_prefetch_for(uint64_t thread,
						   const struct unwcore_frame *frame)
{
	uint32_t hash = uwc_activation_hash(uwc_activation_key(uwc_thread_salt(thread), frame));

	return (struct uwc_stitch_prefetch){ .hash = hash, .steps_left = UWC_PREFETCH_STEPS };
}

void uwc_stitch_prefetch_step(const struct uwc_stitcher *stitcher,
			      struct uwc_stitch_prefetch *prefetch)
{
	const struct uwc_activations *table = &stitcher->table;

	if (!prefetch->steps_left || !table->count)
		return;
	if (prefetch->steps_left-- == UWC_PREFETCH_STEPS) {
		__builtin_prefetch(uwc_activations_home(table, prefetch->hash));
		return;
	}
	prefetch->number = prefetch->steps_left == UWC_PREFETCH_STEPS - 2
				   ? (uint16_t)likely_activation(table, prefetch->hash)
				   : table->items[prefetch->number].caller;
	__builtin_prefetch(&table->items[prefetch->number]);
}

static uint32_t find(const struct uwc_activations *table, uint64_t thread,
		     const struct unwcore_frame *frame)
{
	struct uwc_activation_key key = uwc_activation_key(uwc_thread_salt(thread), frame);

	return table->count ? uwc_activations_bucket(table, key, uwc_activation_hash(key))->number
			    : 0;
}

uint32_t uwc_stitcher_find(struct uwc_stitcher *stitcher, uint64_t thread,
			   const struct unwcore_frame *frame, uint64_t now)
{
	uint32_t number = frame->cfa && uwc_frame_is_certain(frame)
				  ? find(&stitcher->table, thread, frame)
				  : 0;

	if (!number)
		return 0;

	struct uwc_activation *activation = &stitcher->table.items[number];

	activation->was_needed = true;
	return activation->caller && !is_unstable(stitcher, activation, now) ? number : 0;
}

/* Field by field: gcc builds a whole frame on the stack, and then stalls in copying it. */
static void write_caller(const struct uwc_activation *table,
			 const struct uwc_activation *activation, uint16_t method,
			 struct unwcore_frame *frame)
{
	frame->ip = activation->caller_ip;
	frame->vaddr = activation->caller_vaddr;
	frame->function = activation->caller_function;
	frame->cfa = table[activation->caller].cfa;
	frame->module = activation->caller_module;
	frame->method = method;
	frame->flags = activation->caller_flags;
	frame->weight = 0;
}

size_t uwc_stitcher_last_callers(const struct uwc_stitcher *stitcher, uint64_t thread,
				 const struct unwcore_frame *frame, struct unwcore_frame *found,
				 size_t capacity)
{
	const struct uwc_activation *table = stitcher->table.items;
	size_t count = 0;

	for (uint32_t number = find(&stitcher->table, thread, frame);
	     number && table[number].caller && count < capacity; number = table[number].caller)
		write_caller(table, &table[number], UNWCORE_METHOD_INFERRED, &found[count++]);
	return count;
}

enum unwcore_end uwc_stitcher_extend(struct uwc_stitcher *stitcher, uint32_t number, uint64_t now,
				     struct uwc_frame_array *frames, bool *is_trusted)
{
	const struct uwc_activation *table = stitcher->table.items;
	const struct uwc_activation *activation = &table[number];
	size_t count = frames->count;
	size_t confirmed = count;

	*is_trusted = true;
	for (; !is_unstable(stitcher, activation, now); activation = &table[activation->caller]) {
		if (!activation->caller) {
			frames->count = count;
			return activation->end;
		}
		if (!UWC_RESERVE(&frames->account, frames->items, frames->capacity, count + 1))
			break;
		*is_trusted &= activation->is_trusted;
		confirmed += activation->is_confirmed & (confirmed == count);
		write_caller(table, activation, UNWCORE_METHOD_STITCHED, &frames->items[count++]);
	}
	/* Callers have been changing further out, so one that was seen only once may have too. */
	frames->count = confirmed;
	return UNWCORE_END_TRUNCATED;
}
