/* SPDX-License-Identifier: MIT */
/*
 * Most of a chain repeats the thread's previous one, and most nodes have one child. Neither case
 * needs the hash table, which so holds about one entry for each distinct chain. An entry's place
 * follows from the labels alone, so it can be fetched before its parent is known.
 */
#include "cli/formats/tree.h"
#include <stdlib.h>
#include <string.h>

#define MAX_NODES (UINT32_C(1) << 31)
#define NODES_PER_LINE 4

void tree_init(struct tree *tree)
{
	*tree = (struct tree){ .count = 1, .tally_count = 1, .slot_count = 1024 };
	RESERVE(tree->nodes, tree->capacity, tree->count);
	tree->nodes[TREE_ROOT] = (struct node){ 0 };
	RESERVE(tree->tallies, tree->tally_capacity, tree->tally_count);
	tree->tallies[0] = (struct tally){ 0 };
	tree->slots = allocate(tree->slot_count, sizeof(*tree->slots));
}

void tree_free(struct tree *tree)
{
	for (size_t i = 0; i < COUNT_OF(tree->paths); i++) {
		free(tree->paths[i].nodes);
		free(tree->paths[i].sites);
		free(tree->paths[i].hashes);
	}
	free(tree->steps);
	free(tree->nodes);
	free(tree->tallies);
	free(tree->slots);
}

static uint32_t hash_on(uint32_t hash, uint32_t label)
{
	return (uint32_t)((((uint64_t)hash << 32 | label) + 1) * UINT64_C(0x9e3779b97f4a7c15) >>
			  32) ^
	       hash >> 15;
}

/* The upper bits keep the slots in order as the table grows. */
static struct tree_slot *home_of(const struct tree *tree, uint32_t hash)
{
	return &tree->slots[(uint64_t)hash * tree->slot_count >> 32];
}

/* The slot that holds this child, or the empty one where it belongs. */
static struct tree_slot *find_slot(const struct tree *tree, uint32_t hash, uint32_t parent,
				   uint32_t label)
{
	struct tree_slot *slot = home_of(tree, hash);

	while (slot->child && (slot->parent != parent || slot->label != label))
		if (++slot == tree->slots + tree->slot_count)
			slot = tree->slots;
	return slot;
}

static void grow_slots(struct tree *tree)
{
	struct tree_slot *old = tree->slots, *end = old + tree->slot_count;

	tree->slot_count *= 2;
	tree->slots = allocate(tree->slot_count, sizeof(*tree->slots));
	for (const struct tree_slot *slot = old; slot < end; slot++)
		if (slot->child)
			*find_slot(tree, slot->hash, slot->parent, slot->label) = *slot;
	free(old);
}

static uint32_t new_node(struct tree *tree, uint32_t parent, uint32_t label)
{
	if (tree->count == MAX_NODES)
		fail("the call tree has more than %u nodes", MAX_NODES);
	RESERVE(tree->nodes, tree->capacity, tree->count + 1);
	tree->nodes[tree->count] = (struct node){ .label = label, .parent = parent };
	return (uint32_t)tree->count++;
}

static uint32_t later_child(struct tree *tree, uint32_t hash, uint32_t parent, uint32_t label)
{
	struct tree_slot *slot = find_slot(tree, hash, parent, label);

	if (slot->child)
		return slot->child;

	uint32_t child = new_node(tree, parent, label);

	*slot = (struct tree_slot){ hash, parent, label, child };
	if (2 * ++tree->used_slots > tree->slot_count)
		grow_slots(tree);
	return child;
}

static inline uint32_t child_of(struct tree *tree, uint32_t hash, uint32_t parent, uint32_t label)
{
	uint32_t first = tree->nodes[parent].first_child;

	if (first)
		return tree->nodes[first].label == label ? first
							 : later_child(tree, hash, parent, label);
	first = new_node(tree, parent, label);
	tree->nodes[parent].first_child = first;
	return first;
}

struct tree_place tree_child(struct tree *tree, struct tree_place parent, uint32_t label)
{
	uint32_t hash = hash_on(parent.hash, label);

	return (struct tree_place){ child_of(tree, hash, parent.node, label), hash };
}

static void lengthen(struct tree_path *path, size_t count)
{
	size_t capacity = path->capacity;

	RESERVE(path->sites, capacity, count);
	capacity = path->capacity;
	RESERVE(path->hashes, capacity, count);
	RESERVE(path->nodes, path->capacity, count);
}

/* How many outer frames are those of the path. */
static size_t count_shared(const struct tree_path *path, const struct sample *sample)
{
	size_t most = path->planned_count < sample->frame_count ? path->planned_count
								: sample->frame_count;
	struct site *const *site = sample->sites + sample->frame_count;
	size_t shared = 0;

	while (shared < most && path->sites[shared] == *--site)
		shared++;
	return shared;
}

/* Returns the hash of the path with these labels. */
static inline uint32_t plan_steps(struct tree *tree, uint32_t hash, const char *labels, size_t size,
				  uint32_t depth)
{
	size_t count = tree->step_count;

	RESERVE(tree->steps, tree->step_capacity, count + size / sizeof(uint32_t));
	for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
		uint32_t label;

		memcpy(&label, labels + at, sizeof(label));
		hash = hash_on(hash, label);
		__builtin_prefetch(home_of(tree, hash));
		tree->steps[count++] = (struct tree_step){ label, hash, depth };
	}
	tree->step_count = count;
	return hash;
}

void tree_plan(struct tree *tree, struct tree_place base, const struct sample *sample,
	       uint64_t weight, tree_labeller *labeller, void *context)
{
	struct tree_path *path = &tree->paths[(uint32_t)sample->record.tid % COUNT_OF(tree->paths)];
	size_t count = sample->frame_count, first_step = tree->step_count;
	size_t shared = path->planned_base == base.node ? count_shared(path, sample) : 0;
	uint32_t hash = shared ? path->hashes[shared - 1] : base.hash;

	if (count > path->capacity)
		lengthen(path, count);
	for (size_t depth = shared; depth < count; depth++) {
		const struct site *site = sample->sites[count - 1 - depth];
		uint32_t label = labeller ? labeller(context, sample, count - 1 - depth) : 0;

		if (labeller)
			hash = plan_steps(tree, hash, (const char *)&label, sizeof(label), depth);
		else if (site->text_size == sizeof(label))
			hash = plan_steps(tree, hash, site->short_text, sizeof(label), depth);
		else
			hash = plan_steps(tree, hash, site->text, site->text_size, depth);
		path->sites[depth] = site;
		path->hashes[depth] = hash;
	}
	path->planned_base = base.node;
	path->planned_count = count;
	tree->plans[tree->plan_count++] =
		(struct tree_plan){ .path = path,
				    .base = base.node,
				    .shared = (uint32_t)shared,
				    .step_count = (uint32_t)(tree->step_count - first_step),
				    .weight = weight };
}

/* Where a step is likely to lead, and the nodes after it, which are mostly its descendants. */
static ALWAYS_INLINE void fetch_nodes(const struct tree *tree)
{
	for (const struct tree_step *step = tree->steps; step < tree->steps + tree->step_count;
	     step++) {
		const struct tree_slot *slot = home_of(tree, step->hash);

		slot += (slot->hash != step->hash) & (slot + 1 < tree->slots + tree->slot_count);

		uint32_t child = slot->child & -(uint32_t)(slot->hash == step->hash);
		size_t later =
			child + NODES_PER_LINE < tree->count ? child + NODES_PER_LINE : child;

		__builtin_prefetch(&tree->nodes[child]);
		__builtin_prefetch(&tree->nodes[later]);
	}
}

static uint32_t tally_of(struct tree *tree, struct node *node)
{
	if (!node->tally) {
		RESERVE(tree->tallies, tree->tally_capacity, tree->tally_count + 1);
		tree->tallies[tree->tally_count] = (struct tally){ 0 };
		node->tally = (uint32_t)tree->tally_count++;
	}
	__builtin_prefetch(&tree->tallies[node->tally]);
	return node->tally;
}

static void finish_plans(struct tree *tree)
{
	for (size_t i = 0; i < tree->plan_count; i++) {
		struct tally *tally = &tree->tallies[tree->plans[i].tally];

		tally->weight = saturating_add(tally->weight, tree->plans[i].weight);
		tally->samples++;
	}
	tree->next_plan = tree->plan_count = tree->next_step = tree->step_count = 0;
}

const struct tree_path *tree_add(struct tree *tree)
{
	if (!tree->next_plan && tree->step_count)
		fetch_nodes(tree);

	struct tree_plan *plan = &tree->plans[tree->next_plan++];
	struct tree_path *path = plan->path;
	uint32_t node = plan->shared ? path->nodes[plan->shared - 1] : plan->base;

	path->base = plan->base;
	path->count = plan->shared;
	for (size_t i = 0; i < plan->step_count; i++) {
		struct tree_step step = tree->steps[tree->next_step + i];

		node = child_of(tree, step.hash, node, step.label);
		path->nodes[step.depth] = node;
		path->count = step.depth + 1;
	}
	plan->tally = tally_of(tree, &tree->nodes[node]);
	tree->next_step += plan->step_count;
	if (tree->next_plan == tree->plan_count)
		finish_plans(tree);
	return path;
}
