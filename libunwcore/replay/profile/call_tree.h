/* SPDX-License-Identifier: MIT */
/*
 * A call tree, in which chains share their outer frames. A label is any number that its user
 * chooses. The chains main;a;b, main;a;b and main;c give:
 *
 *     root - main - a - b (2 samples)
 *               \
 *                 c (1 sample)
 *
 * Chains are added in groups and in two passes, so that their cache misses overlap: first each is
 * planned, which only lists its labels and prefetches, and then all are added.
 */
#pragma once

#include "replay/location.h"
#include "replay/sample.h"

#define UWC_ROOT_NODE 0 /* also "none" among children and siblings */
#define UWC_RECENT_PATHS 6
#define UWC_MAX_PLANS 32

/* A child comes after its parent in the array. */
struct uwc_call_node {
	uint32_t label;
	uint32_t parent;
	uint32_t first_child;
	uint32_t next_sibling; /* 0 until the children are sorted */
	uint32_t tally;	       /* 0, an empty one, if no chain ends here */
};

/* The totals of the samples whose chains end at one node. */
struct uwc_tally {
	uint64_t weight;
	uint64_t samples;
};

/* A node, and a hash of the labels that lead to it. A zeroed cursor is at the root. */
struct uwc_call_cursor {
	uint32_t node;
	uint32_t hash;
};

struct uwc_path_frame {
	const struct uwc_frame_location *location;
	uint32_t hash; /* of the labels up to the frame's innermost one */
	uint32_t node; /* of that label, or with none the caller's; set when the chain is added */
};

/* The latest chain of a thread, outermost frame first. */
struct uwc_call_path {
	uint32_t base; /* the node above the outermost frame */
	UWC_ARRAY(struct uwc_path_frame) frames;
};

/* A chain that is about to be added. */
struct uwc_call_plan {
	const struct uwc_replay_sample *sample;
	struct uwc_call_path *path;
	uint32_t base;
	uint32_t shared;   /* outer frames that equal those of the path's previous chain */
	uint32_t end_step; /* where the steps for its other frames end */
	uint32_t tally;
	bool has_empty_frame; /* one whose only label was cut */
	uint64_t weight;
};

/* One label of a planned chain. */
struct uwc_call_step {
	uint32_t label;
	uint32_t hash;
	uint32_t depth; /* of its frame */
};

/* An entry in the hash table of children, which lacks each node's first child. */
struct uwc_call_slot {
	uint32_t hash;
	uint32_t parent;
	uint32_t label;
	uint32_t child; /* 0 in an empty slot */
};

struct uwc_call_tree {
	UWC_ARRAY(struct uwc_call_node) nodes;
	UWC_ARRAY(struct uwc_tally) tallies;
	struct uwc_call_slot *slots;
	size_t slot_count;
	size_t used_slots;
	struct uwc_call_path paths[UWC_RECENT_PATHS]; /* by tid, modulo their number */
	struct uwc_call_plan plans[UWC_MAX_PLANS];
	size_t plan_count;
	UWC_ARRAY(struct uwc_call_step) steps;
};

/* How the frames of a chain become labels. */
struct uwc_labeller {
	/*
	 * Returns the one label of frame `index`, or 0 if it has none. If this is NULL, each
	 * location's text is an array of its labels, outermost first.
	 */
	uint32_t (*label)(void *context, const struct uwc_replay_sample *sample, size_t index,
			  bool is_cut);
	/*
	 * Whether the callee goes on with the caller's innermost function, which is then cut from
	 * the caller's frame. It is asked only if either `has_piece`.
	 */
	bool (*continues)(void *context, const struct uwc_frame_location *caller,
			  const struct uwc_frame_location *callee);
	void *context;
};

/* Sees a chain just after it is added, while its path has its nodes. */
typedef void uwc_chain_visitor(void *context, const struct uwc_call_plan *plan);

/* Takes a zeroed tree. After any error below, the tree can only be freed. */
int uwc_call_tree_init(struct uwc_call_tree *tree);
void uwc_call_tree_free(struct uwc_call_tree *tree);
/* Moves the cursor to its child with this label, which is added if need be. */
int uwc_call_tree_descend(struct uwc_call_tree *tree, struct uwc_call_cursor *cursor,
			  uint32_t label);
/* Plans to add the sample's chain below `base`. */
int uwc_call_tree_plan(struct uwc_call_tree *tree, struct uwc_call_cursor base,
		       const struct uwc_replay_sample *sample, uint64_t weight,
		       const struct uwc_labeller *labeller);
/* Adds the planned chains, of which there are at most UWC_MAX_PLANS. `visit` may be NULL. */
int uwc_call_tree_add_planned(struct uwc_call_tree *tree, uwc_chain_visitor *visit, void *context);

static inline const struct uwc_tally *uwc_call_tree_tally(const struct uwc_call_tree *tree,
							  size_t node)
{
	return &tree->tallies.items[tree->nodes.items[node].tally];
}

static inline uint64_t uwc_saturating_add(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}
