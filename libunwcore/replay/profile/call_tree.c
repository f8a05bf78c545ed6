/* SPDX-License-Identifier: MIT */
/*
 * Most of a chain repeats the thread's previous one, and most nodes have one child. Neither case
 * needs the hash table, which therefore holds about one entry for each distinct chain. An entry's
 * slot follows from the labels alone, so it can be prefetched before the parent node is known.
 */
#include "replay/profile/call_tree.h"

#include <stdlib.h>

#define FIRST_SLOTS 1024
#define MAX_NODES (UINT32_C(1) << 31)
#define MAX_SPARE_NODES ((size_t)1 << 20)
#define NODES_PER_LINE 4

static uint32_t extend_hash(uint32_t hash, uint32_t label)
{
	return (uint32_t)(uwc_mix(((uint64_t)hash << 32 | label) + 1) >> 32) ^ hash >> 15;
}

/* Using the upper bits keeps the slots in order as the table grows. */
static struct uwc_call_slot *home_of(const struct uwc_call_tree *tree, uint32_t hash)
{
	return &tree->slots[(uint64_t)hash * tree->slot_count >> 32];
}

/* Returns the slot that holds this child, or the empty one where it belongs. */
static struct uwc_call_slot *find_slot(const struct uwc_call_tree *tree, uint32_t hash,
				       uint32_t parent, uint32_t label)
{
	struct uwc_call_slot *slot = home_of(tree, hash);

	while (slot->child && (slot->parent != parent || slot->label != label))
		if (++slot == tree->slots + tree->slot_count)
			slot = tree->slots;
	return slot;
}

static bool grow_slots(struct uwc_call_tree *tree)
{
	size_t old_count = tree->slot_count, count = UWC_MAX(2 * old_count, FIRST_SLOTS);
	struct uwc_call_slot *old = tree->slots, *larger = calloc(count, sizeof(*larger));

	if (!larger)
		return false;
	tree->slots = larger;
	tree->slot_count = count;
	for (size_t i = 0; i < old_count; i++)
		if (old[i].child)
			*find_slot(tree, old[i].hash, old[i].parent, old[i].label) = old[i];
	free(old);
	return true;
}

/* Grows fourfold, since moving the nodes at an array's usual pace took up to 7% of a replay. */
static bool reserve_nodes(struct uwc_call_tree *tree, size_t count)
{
	size_t used = tree->nodes.count;

	return used + count <= tree->nodes.capacity ||
	       UWC_ARRAY_RESERVE(NULL, tree->nodes, count + UWC_MIN(3 * used, MAX_SPARE_NODES));
}

/* Makes room for so many new nodes, and for the tallies of a group, so that adding cannot fail. */
static int make_room(struct uwc_call_tree *tree, size_t nodes)
{
	if (tree->nodes.count + nodes > MAX_NODES)
		return UNWCORE_E_LIMIT;
	/* A chain takes at most one slot, since every node below a new one is a first child. */
	if ((2 * (tree->used_slots + UWC_MAX_PLANS) > tree->slot_count && !grow_slots(tree)) ||
	    !reserve_nodes(tree, nodes) || !UWC_ARRAY_RESERVE(NULL, tree->tallies, UWC_MAX_PLANS))
		return UNWCORE_E_NO_MEMORY;
	return 0;
}

static uint32_t new_node(struct uwc_call_tree *tree, uint32_t parent, uint32_t label)
{
	tree->nodes.items[tree->nodes.count] = (struct uwc_call_node){ label, .parent = parent };
	return (uint32_t)tree->nodes.count++;
}

static uint32_t new_tally(struct uwc_call_tree *tree)
{
	tree->tallies.items[tree->tallies.count] = (struct uwc_tally){ 0 };
	return (uint32_t)tree->tallies.count++;
}

int uwc_call_tree_init(struct uwc_call_tree *tree)
{
	int error = make_room(tree, 1);

	if (error >= 0) {
		new_node(tree, UWC_ROOT_NODE, 0);
		new_tally(tree);
	}
	return error;
}

void uwc_call_tree_free(struct uwc_call_tree *tree)
{
	for (size_t i = 0; i < UWC_RECENT_PATHS; i++)
		free(tree->paths[i].frames.items);
	free(tree->steps.items);
	free(tree->nodes.items);
	free(tree->tallies.items);
	free(tree->slots);
}

static inline uint32_t find_or_add_child(struct uwc_call_tree *tree, uint32_t hash, uint32_t parent,
					 uint32_t label)
{
	uint32_t *first = &tree->nodes.items[parent].first_child;

	if (!*first)
		return *first = new_node(tree, parent, label);
	if (tree->nodes.items[*first].label == label)
		return *first;

	struct uwc_call_slot *slot = find_slot(tree, hash, parent, label);

	if (!slot->child) {
		*slot = (struct uwc_call_slot){ hash, parent, label,
						new_node(tree, parent, label) };
		tree->used_slots++;
	}
	return slot->child;
}

int uwc_call_tree_descend(struct uwc_call_tree *tree, struct uwc_call_cursor *cursor,
			  uint32_t label)
{
	int error = make_room(tree, 1);

	cursor->hash = extend_hash(cursor->hash, label);
	if (error >= 0)
		cursor->node = find_or_add_child(tree, cursor->hash, cursor->node, label);
	return error;
}

/* Counts the sample's outer frames that are those of the path. */
static uint32_t count_shared(const struct uwc_call_path *path,
			     const struct uwc_replay_sample *sample)
{
	size_t most = UWC_MIN(path->frames.count, sample->frame_count), shared = 0;
	struct uwc_frame_location *const *location = sample->locations + sample->frame_count;

	while (shared < most && path->frames.items[shared].location == *--location)
		shared++;
	return (uint32_t)shared;
}

/* Lists a step for each of a frame's labels, and extends *hash by them. */
static inline bool plan_steps(struct uwc_call_tree *tree, uint32_t *hash, const char *labels,
			      size_t count, uint32_t depth)
{
	if (!UWC_ARRAY_RESERVE(NULL, tree->steps, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		uint32_t label;

		memcpy(&label, labels + i * sizeof(label), sizeof(label));
		*hash = extend_hash(*hash, label);
		__builtin_prefetch(home_of(tree, *hash));
		tree->steps.items[tree->steps.count++] =
			(struct uwc_call_step){ label, *hash, depth };
	}
	return true;
}

static inline bool is_cut(const struct uwc_labeller *labeller,
			  const struct uwc_frame_location *caller,
			  const struct uwc_frame_location *callee)
{
	return (caller->has_piece | callee->has_piece) &&
	       !(caller->flags & UWC_LOCATION_CALLS_HIDDEN) &&
	       labeller->continues(labeller->context, caller, callee);
}

/* The labels of the last shared frame depend on its callee, in the old chain and in the new. */
static uint32_t without_cut_frame(const struct uwc_call_path *path,
				  const struct uwc_replay_sample *sample,
				  const struct uwc_labeller *labeller, uint32_t shared)
{
	const struct uwc_path_frame *old = path->frames.items;
	uint32_t count = sample->frame_count;

	if (!shared)
		return 0;

	const struct uwc_frame_location *last = old[shared - 1].location;

	return shared -
	       ((shared < count && is_cut(labeller, last, sample->locations[count - 1 - shared])) ||
		(shared < path->frames.count && is_cut(labeller, last, old[shared].location)));
}

/*
 * Lists the steps of the plan's frames that are not shared. Without a labeller it is quicker, but
 * gives up and returns 1 if it meets a piece of a function.
 */
static UWC_ALWAYS_INLINE int plan_frames(struct uwc_call_tree *tree, struct uwc_call_plan *plan,
					 uint32_t hash, const struct uwc_labeller *labeller)
{
	const struct uwc_replay_sample *sample = plan->sample;
	struct uwc_path_frame *frames = plan->path->frames.items;

	for (uint32_t depth = plan->shared, count = sample->frame_count; depth < count; depth++) {
		uint32_t index = count - 1 - depth, label = 0;
		const struct uwc_frame_location *location = sample->locations[index];
		size_t label_count = location->text_size / sizeof(label);
		const char *labels = label_count == 1 ? location->short_text : location->text;

		if (!labeller && location->has_piece)
			return 1;
		if (labeller) {
			bool cut =
				index && is_cut(labeller, location, sample->locations[index - 1]);

			label_count -= cut;
			if (labeller->label) {
				label = labeller->label(labeller->context, sample, index, cut);
				labels = (const char *)&label;
				label_count = label != 0;
			}
			plan->has_empty_frame |= !label_count;
		}
		if (!(label_count == 1 ? plan_steps(tree, &hash, labels, 1, depth)
				       : plan_steps(tree, &hash, labels, label_count, depth)))
			return UNWCORE_E_NO_MEMORY;
		frames[depth].location = location;
		frames[depth].hash = hash;
	}
	return 0;
}

int uwc_call_tree_plan(struct uwc_call_tree *tree, struct uwc_call_cursor base,
		       const struct uwc_replay_sample *sample, uint64_t weight,
		       const struct uwc_labeller *labeller)
{
	struct uwc_call_path *path = &tree->paths[(uint32_t)sample->record.tid % UWC_RECENT_PATHS];
	struct uwc_call_plan *plan = &tree->plans[tree->plan_count];
	uint32_t shared = path->base == base.node ? count_shared(path, sample) : 0;
	size_t first_step = tree->steps.count;

	shared = without_cut_frame(path, sample, labeller, shared);
	*plan = (struct uwc_call_plan){ sample, path, base.node, shared, .weight = weight };
	path->frames.count = shared;
	if (!UWC_ARRAY_RESERVE(NULL, path->frames, sample->frame_count - shared))
		return UNWCORE_E_NO_MEMORY;

	uint32_t hash = shared ? path->frames.items[shared - 1].hash : base.hash;
	int status = labeller->label ? 1 : plan_frames(tree, plan, hash, NULL);

	if (status > 0) {
		tree->steps.count = first_step;
		status = plan_frames(tree, plan, hash, labeller);
	}
	if (status < 0)
		return status;
	path->base = base.node;
	path->frames.count = sample->frame_count;
	plan->end_step = (uint32_t)tree->steps.count;
	tree->plan_count++;
	return 0;
}

/* Gives each frame of the plan that has no step the node of its caller. */
static void fill_empty_frames(const struct uwc_call_tree *tree, const struct uwc_call_plan *plan,
			      size_t step)
{
	struct uwc_path_frame *frames = plan->path->frames.items;

	for (uint32_t depth = plan->shared; step < plan->end_step; step++) {
		for (; depth < tree->steps.items[step].depth; depth++)
			frames[depth].node = depth ? frames[depth - 1].node : plan->base;
		depth = tree->steps.items[step].depth + 1;
	}
}

/*
 * Prefetches the node to which each step probably leads, and the nodes after it, which are mostly
 * its descendants. It looks at two slots, and avoids branches since they would be mispredicted.
 */
static UWC_ALWAYS_INLINE void prefetch_nodes(const struct uwc_call_tree *tree)
{
	for (size_t i = 0; i < tree->steps.count; i++) {
		uint32_t hash = tree->steps.items[i].hash;
		const struct uwc_call_slot *slot = home_of(tree, hash);

		slot += (slot->hash != hash) & (slot + 1 < tree->slots + tree->slot_count);

		size_t child = slot->child & -(uint32_t)(slot->hash == hash);

		__builtin_prefetch(&tree->nodes.items[child]);
		__builtin_prefetch(
			&tree->nodes.items[UWC_MIN(child + NODES_PER_LINE, tree->nodes.count)]);
	}
}

int uwc_call_tree_add_planned(struct uwc_call_tree *tree, uwc_chain_visitor *visit, void *context)
{
	struct uwc_call_plan *end = tree->plans + tree->plan_count;
	int error = make_room(tree, tree->steps.count);
	size_t next_step = 0;

	if (error < 0)
		return error;
	prefetch_nodes(tree);
	for (struct uwc_call_plan *plan = tree->plans; plan < end; plan++) {
		struct uwc_path_frame *frames = plan->path->frames.items;
		uint32_t node = plan->shared ? frames[plan->shared - 1].node : plan->base;

		for (size_t end_step = plan->end_step; next_step < end_step; next_step++) {
			struct uwc_call_step step = tree->steps.items[next_step];

			node = find_or_add_child(tree, step.hash, node, step.label);
			frames[step.depth].node = node;
		}
		if (plan->has_empty_frame)
			fill_empty_frames(tree, plan, plan > tree->plans ? plan[-1].end_step : 0);
		if (!tree->nodes.items[node].tally)
			tree->nodes.items[node].tally = new_tally(tree);
		plan->tally = tree->nodes.items[node].tally;
		__builtin_prefetch(&tree->tallies.items[plan->tally]);
		if (visit)
			visit(context, plan);
	}
	for (const struct uwc_call_plan *plan = tree->plans; plan < end; plan++) {
		struct uwc_tally *tally = &tree->tallies.items[plan->tally];

		tally->weight = uwc_saturating_add(tally->weight, plan->weight);
		tally->samples++;
	}
	tree->plan_count = tree->steps.count = 0;
	return 0;
}
