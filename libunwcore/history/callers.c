/* SPDX-License-Identifier: MIT */
/* A forest of activations, each linked to its latest caller. */
#include "history/callers.h"

#include <stdlib.h>

enum {
	/* An activation whose caller has changed is not trusted for this many samples. */
	BLOCKED_SAMPLES = 4096,
	NEAR_ROOT = 16,
	MAX_SIGHTINGS = UWC_MAX_NODES / 2,
};

struct uwc_sighting {
	struct unwcore_frame frame;
	uint64_t code;
	uint32_t hash;
};

void uwc_callers_clear(struct uwc_callers *callers)
{
	uwc_nodes_clear(&callers->nodes);
	free(callers->sightings);
	*callers = (struct uwc_callers){ 0 };
}

void uwc_callers_note(struct uwc_callers *callers, const struct unwcore_chain *chain, size_t end,
		      uint64_t now)
{
	bool has_end = end == chain->frame_count;
	size_t count = UWC_MIN(end + !has_end, MAX_SIGHTINGS);
	uint64_t salt = uwc_thread_salt(chain->thread);

	if (callers->lesson_count == UWC_MAX_LESSONS ||
	    callers->sighting_count + count > MAX_SIGHTINGS)
		uwc_callers_learn(callers);
	if (!UWC_RESERVE(callers->sightings, callers->sighting_capacity,
			 callers->sighting_count + count) ||
	    (!callers->nodes.count && !uwc_nodes_make_room(&callers->nodes, 0, now)))
		return;

	const struct uwc_nodes nodes = callers->nodes;
	struct uwc_sighting *sighting = callers->sightings + callers->sighting_count;

	for (size_t i = 0; i < count; i++, sighting++) {
		const struct unwcore_frame *frame = uwc_chain_frame(chain, end - has_end - i);
		struct uwc_node_key key = uwc_node_key(salt, frame);

		sighting->frame = *frame;
		sighting->code = key.code;
		sighting->hash = uwc_node_hash(key);
		__builtin_prefetch(uwc_nodes_home(&nodes, sighting->hash));
	}
	callers->sighting_count += count;
	callers->lessons[callers->lesson_count++] =
		(struct uwc_lesson){ now, (uint32_t)count, chain->end, has_end };
}

/* 0 for a frame that teaches nothing. */
static inline uint32_t node_of(struct uwc_nodes *nodes, const struct uwc_sighting *sighting,
			       uint64_t now)
{
	struct uwc_node_key key = { sighting->frame.cfa, sighting->code };

	if (!uwc_frame_is_certain(&sighting->frame))
		return 0;

	struct uwc_bucket *bucket = uwc_nodes_bucket(nodes, key, sighting->hash);

	if (!bucket->node) {
		bucket->node = (uint16_t)nodes->count++;
		nodes->items[bucket->node] = (struct uwc_activation){
			.cfa = key.cfa, .code = key.code, .end = UNWCORE_END_TRUNCATED
		};
	}
	nodes->items[bucket->node].used = (uint32_t)now;
	return bucket->node;
}

static void block(struct uwc_activation *node, uint64_t now)
{
	node->has_changed = true;
	node->changed = (uint32_t)now;
}

/* The change may have come after `now`, as far as the table has learnt. */
static bool is_blocked(const struct uwc_callers *callers, const struct uwc_activation *node,
		       uint64_t now)
{
	uint32_t age = (uint32_t)callers->latest - node->changed;

	return node->has_changed && callers->latest - age + BLOCKED_SAMPLES > now;
}

static void learn_end(struct uwc_activation *node, uint32_t end, uint64_t now)
{
	/* These say something of the sample, not of the stack. */
	if (end == UNWCORE_END_TRUNCATED || end == UNWCORE_END_TOO_DEEP ||
	    end == UNWCORE_END_SKEW || end == UNWCORE_END_STRICT || end == UNWCORE_END_NO_REGISTER)
		return;
	if (node->caller) {
		if (end != UNWCORE_END_COMPLETE)
			return;
		block(node, now);
		node->caller = 0;
	}
	node->end = (uint8_t)end;
	node->depth = end == UNWCORE_END_COMPLETE;
}

static void learn_caller(struct uwc_nodes *nodes, struct uwc_activation *node, uint32_t caller,
			 const struct unwcore_frame *frame, uint64_t now)
{
	if (node->caller == caller && node->caller_ip == frame->ip &&
	    node->caller_module == frame->module) {
		node->is_confirmed = true;
		return;
	}

	unsigned depth = nodes->items[caller].depth;

	if (node->caller || node->end == UNWCORE_END_COMPLETE)
		block(node, now);
	node->is_confirmed = false;
	node->caller = (uint16_t)caller;
	node->end = UNWCORE_END_TRUNCATED;
	node->depth = depth && depth < NEAR_ROOT ? depth + 1 : 0;
	node->caller_flags = frame->flags;
	node->caller_ip = frame->ip;
	node->caller_vaddr = frame->vaddr;
	node->caller_function = frame->function;
	node->caller_module = frame->module;
}

static void learn_lesson(struct uwc_nodes *nodes, struct uwc_lesson lesson,
			 const struct uwc_sighting *sightings)
{
	uint32_t caller = node_of(nodes, sightings, lesson.time);

	if (caller && lesson.has_end)
		learn_end(&nodes->items[caller], lesson.end, lesson.time);
	for (size_t i = 1; i < lesson.count; i++) {
		const struct unwcore_frame *outer = &sightings[i - 1].frame;
		uint64_t cfa = sightings[i].frame.cfa;
		uint32_t node = cfa ? node_of(nodes, &sightings[i], lesson.time) : 0;

		/* Links lead only up the stack, or to a node that has none: there is no cycle. */
		if (node && caller && (outer->cfa > cfa || !outer->cfa))
			learn_caller(nodes, &nodes->items[node], caller, outer, lesson.time);
		caller = node;
	}
}

/* The first node that has this hash's tag, or 0. */
static uint32_t likely_node(const struct uwc_nodes *nodes, uint32_t hash)
{
	const struct uwc_bucket *home = uwc_nodes_home(nodes, hash);
	bool is_last = home + 1 == nodes->buckets + 2 * (size_t)nodes->capacity;
	const struct uwc_bucket *bucket = home + ((home->tag != (uint16_t)hash) & !is_last);

	return bucket->node & -(uint32_t)(bucket->tag == (uint16_t)hash);
}

void uwc_callers_learn(struct uwc_callers *callers)
{
	const struct uwc_sighting *sightings = callers->sightings;
	size_t count = callers->lesson_count;

	if (!count)
		return;
	callers->latest = callers->lessons[count - 1].time;
	if (uwc_nodes_make_room(&callers->nodes, callers->sighting_count, callers->latest)) {
		struct uwc_nodes nodes = callers->nodes;

		for (size_t i = 0; i < callers->sighting_count; i++)
			__builtin_prefetch(&nodes.items[likely_node(&nodes, sightings[i].hash)]);
		for (size_t i = 0; i < count; sightings += callers->lessons[i++].count)
			learn_lesson(&nodes, callers->lessons[i], sightings);
		callers->nodes.count = nodes.count;
	}
	callers->lesson_count = callers->sighting_count = 0;
}

struct uwc_scout uwc_scout_for(uint64_t thread, const struct unwcore_frame *frame)
{
	uint32_t hash = uwc_node_hash(uwc_node_key(uwc_thread_salt(thread), frame));

	return (struct uwc_scout){ .hash = hash, .steps_left = UWC_SCOUT_STEPS };
}

void uwc_scout_step(const struct uwc_callers *callers, struct uwc_scout *scout)
{
	const struct uwc_nodes *nodes = &callers->nodes;

	if (!scout->steps_left || !nodes->count)
		return;
	if (scout->steps_left-- == UWC_SCOUT_STEPS) {
		__builtin_prefetch(uwc_nodes_home(nodes, scout->hash));
		return;
	}
	scout->node = scout->steps_left == UWC_SCOUT_STEPS - 2
			      ? (uint16_t)likely_node(nodes, scout->hash)
			      : nodes->items[scout->node].caller;
	__builtin_prefetch(&nodes->items[scout->node]);
}

static uint32_t find(const struct uwc_nodes *nodes, uint64_t thread,
		     const struct unwcore_frame *frame)
{
	struct uwc_node_key key = uwc_node_key(uwc_thread_salt(thread), frame);

	return nodes->count ? uwc_nodes_bucket(nodes, key, uwc_node_hash(key))->node : 0;
}

uint32_t uwc_callers_find(struct uwc_callers *callers, uint64_t thread,
			  const struct unwcore_frame *frame, uint64_t now)
{
	uint32_t number = frame->cfa && uwc_frame_is_certain(frame)
				  ? find(&callers->nodes, thread, frame)
				  : 0;

	if (!number)
		return 0;

	struct uwc_activation *node = &callers->nodes.items[number];

	node->is_served = true;
	return node->caller && !is_blocked(callers, node, now) ? number : 0;
}

/* Field by field: gcc builds a whole frame on the stack, and then stalls in copying it. */
static void write_caller(const struct uwc_activation *nodes, const struct uwc_activation *node,
			 uint16_t method, struct unwcore_frame *frame)
{
	frame->ip = node->caller_ip;
	frame->vaddr = node->caller_vaddr;
	frame->function = node->caller_function;
	frame->cfa = nodes[node->caller].cfa;
	frame->module = node->caller_module;
	frame->method = method;
	frame->flags = node->caller_flags;
	frame->weight = 0;
}

size_t uwc_callers_recall(const struct uwc_callers *callers, uint64_t thread,
			  const struct unwcore_frame *frame, struct unwcore_frame *found,
			  size_t capacity)
{
	const struct uwc_activation *nodes = callers->nodes.items;
	size_t count = 0;

	for (uint32_t number = find(&callers->nodes, thread, frame);
	     number && nodes[number].caller && count < capacity; number = nodes[number].caller)
		write_caller(nodes, &nodes[number], UNWCORE_METHOD_INFERRED, &found[count++]);
	return count;
}

enum unwcore_end uwc_callers_extend(struct uwc_callers *callers, uint32_t number, uint64_t now,
				    struct uwc_frames *frames)
{
	const struct uwc_activation *nodes = callers->nodes.items;
	const struct uwc_activation *node = &nodes[number];
	size_t count = frames->count;
	size_t confirmed = count;

	for (; !is_blocked(callers, node, now); node = &nodes[node->caller]) {
		if (!node->caller) {
			frames->count = count;
			return node->end;
		}
		if (!UWC_RESERVE(frames->items, frames->capacity, count + 1))
			break;
		confirmed += node->is_confirmed & (confirmed == count);
		write_caller(nodes, node, UNWCORE_METHOD_STITCHED, &frames->items[count++]);
	}
	/* Callers have been changing further out, so one that was seen only once may have too. */
	frames->count = confirmed;
	return UNWCORE_END_TRUNCATED;
}
