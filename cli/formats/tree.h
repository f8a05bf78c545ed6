/* SPDX-License-Identifier: MIT */
/* A call tree, in which chains share their outer frames. Its labels are the user's numbers. */
#pragma once

#include "cli/format.h"

#define TREE_ROOT 0 /* also "none" among children and siblings */
#define TREE_PATH_BITS 6

/* A child comes after its parent in the array. */
struct node {
	uint32_t label;
	uint32_t parent;
	uint32_t first_child;
	uint32_t next_sibling; /* 0 until the user links them */
	uint32_t tally;	       /* 0, an empty one, if no chain ends here */
};

/* Of the samples whose chains end at a node. */
struct tally {
	uint64_t weight;
	uint64_t samples;
};

/* A node, and a hash of the labels that lead to it. */
struct tree_place {
	uint32_t node;
	uint32_t hash;
};

/* The previous chain of some threads, from its outermost frame. */
struct tree_path {
	/* The chain that was added last: for each frame, the node of its innermost label. */
	uint32_t base;
	uint32_t *nodes;
	size_t count;
	size_t capacity;
	/* The chain that was planned last. */
	uint32_t planned_base;
	const struct site **sites;
	uint32_t *hashes;
	size_t planned_count;
};

/* A chain that is planned. Its outer frames up to `shared` are those of its path. */
struct tree_plan {
	struct tree_path *path;
	uint32_t base;
	uint32_t shared;
	uint32_t step_count;
	uint32_t tally; /* once it is added */
	uint64_t weight;
};

struct tree {
	struct node *nodes;
	size_t count;
	size_t capacity;
	struct tally *tallies;
	size_t tally_count;
	size_t tally_capacity;
	/* Children other than the first, placed by the hashes of their paths. */
	struct tree_slot {
		uint32_t hash;
		uint32_t parent;
		uint32_t label;
		uint32_t child;
	} * slots;
	size_t slot_count;
	size_t used_slots;
	struct tree_path paths[1 << TREE_PATH_BITS];

	struct tree_plan plans[MAX_COLLECTED];
	size_t plan_count;
	size_t next_plan;
	/* The labels of the plans' other frames. */
	struct tree_step {
		uint32_t label;
		uint32_t hash;
		uint32_t depth; /* of its frame */
	} * steps;
	size_t step_count;
	size_t step_capacity;
	size_t next_step;
};

/* The label of frame `index`. */
typedef uint32_t tree_labeller(void *context, const struct sample *sample, size_t index);

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);
/* Finds or adds a child. A zeroed place is the root. */
struct tree_place tree_child(struct tree *tree, struct tree_place parent, uint32_t label);
/*
 * Plans to add the sample's chain below `base`. With no labeller, each site's text is its labels,
 * outermost first. Plan up to MAX_COLLECTED chains and then add them all, so that their cache
 * misses overlap.
 */
void tree_plan(struct tree *tree, struct tree_place base, const struct sample *sample,
	       uint64_t weight, tree_labeller *labeller, void *context);
/*
 * Adds the oldest planned chain. The tallies are up to date once all are added. The path lasts
 * until the next call.
 */
const struct tree_path *tree_add(struct tree *tree);

static inline const struct tally *tree_tally(const struct tree *tree, size_t node)
{
	return &tree->tallies[tree->nodes[node].tally];
}
