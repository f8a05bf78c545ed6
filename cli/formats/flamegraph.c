/* SPDX-License-Identifier: MIT */
/* The flamegraph format, which hands the profile's tree to cli/flame. */
#include <stdlib.h>

#include "cli/flame/flame.h"

/* Unless guesses are marked, they share a node with the sure frames, so it counts their weight. */
struct guessed_weights {
	uint64_t stitched;
	uint64_t inferred;
};

struct guess_counter {
	const struct uwc_call_tree *tree;
	UWC_ARRAY(struct guessed_weights) by_node; /* may end before the last node */
};

static void count_guesses(void *context, const struct uwc_call_plan *plan)
{
	struct guess_counter *counter = context;
	const struct uwc_call_tree *tree = counter->tree;
	const struct uwc_path_frame *path = plan->path->frames.items;
	size_t count = plan->sample->frame_count;

	for (size_t depth = 0; depth < count; depth++) {
		const struct unwcore_frame *frame = &plan->sample->frames[count - 1 - depth];

		if (!uwc_frame_is_guess(frame))
			continue;
		EXTEND(counter->by_node, tree->nodes.count);
		/* A frame has a node for each of its inlined functions too. */
		for (uint32_t node = path[depth].node,
			      caller = depth ? path[depth - 1].node : plan->base;
		     node != caller; node = tree->nodes.items[node].parent) {
			struct guessed_weights *weights = &counter->by_node.items[node];
			uint64_t *sum = frame->method == UNWCORE_METHOD_STITCHED
						? &weights->stitched
						: &weights->inferred;

			*sum = uwc_saturating_add(*sum, plan->weight);
		}
	}
}

static void merge_guesses(void *context, uint32_t from, uint32_t to)
{
	struct guess_counter *counter = context;

	if (from >= counter->by_node.count)
		return;
	EXTEND(counter->by_node, (size_t)to + 1);

	struct guessed_weights *weights = counter->by_node.items;

	weights[to].stitched = uwc_saturating_add(weights[to].stitched, weights[from].stitched);
	weights[to].inferred = uwc_saturating_add(weights[to].inferred, weights[from].inferred);
}

static void begin(struct command_run *run)
{
	struct guess_counter *counter = allocate(1, sizeof(*counter));

	counter->tree = &run->profile.tree;
	run->profile.visit = count_guesses;
	run->profile.merged = merge_guesses;
	run->state = run->profile.context = counter;
}

static bool counts_time(const struct command_run *run, uint32_t event_node)
{
	for (size_t i = 0; i < run->profile.event_nodes.count; i++)
		if (run->profile.event_nodes.items[i] == event_node)
			return run_counts_time(run, i);
	return false;
}

static void end(struct command_run *run)
{
	struct guess_counter *counter = run->state;
	const struct uwc_call_tree *tree = counter->tree;
	struct flame_graph *graph = flame_new(run, FLAME_ORDINARY);
	struct uwc_profile_frames frames = { 0 };

	must(uwc_profile_list_frames(&run->profile, &run->events, &frames));
	flame_expect_calls(graph, tree->nodes.count);
	/* The calls get the numbers of the nodes. */
	for (uint32_t node = 1; node < tree->nodes.count; node++) {
		const struct uwc_profile_frame *frame =
			uwc_frame_of_node(&run->profile, &frames, node);
		uint32_t parent = tree->nodes.items[node].parent;

		if (parent == UWC_ROOT_NODE)
			flame_add_event(graph, frame->name->bytes, counts_time(run, node));
		else
			flame_add_call(graph, parent, frame);
		flame_add_samples(graph, node, uwc_call_tree_tally(tree, node));
		if (node < counter->by_node.count)
			flame_set_guesses(graph, node, counter->by_node.items[node].stitched,
					  counter->by_node.items[node].inferred);
	}
	free(counter->by_node.items);
	free(counter);
	/* The graph has its own copy of all this, and drawing can use the memory. */
	uwc_profile_frames_free(&frames);
	uwc_profile_free(&run->profile);
	run->profile = (struct uwc_profile){ 0 };
	flame_write(graph);
}

const struct format flamegraph_format = {
	.name = "flamegraph",
	.profile =
		&(const struct unwcore_profile_options){
			.format = UNWCORE_PROFILE_FOLDED,
			.flags = UNWCORE_PROFILE_ANNOTATE | UWC_PROFILE_VERBATIM |
				 UWC_PROFILE_MODULES,
		},
	.begin = begin,
	.end = end,
};
