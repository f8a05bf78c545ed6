/* SPDX-License-Identifier: MIT */
/*
 * Different labels can end up with one text, as those of a constructor's variants do. Siblings with
 * such labels become one node, and then so may their children.
 */
#include "replay/profile/profile.h"

/* Joins two sorted lists of siblings below `parent`. */
static void join_children(struct uwc_profile *profile, uint32_t parent, uint32_t a, uint32_t b)
{
	struct uwc_call_node *nodes = profile->tree.nodes.items;
	uint32_t *link = &nodes[parent].first_child;

	while (a || b) {
		bool takes_a =
			!b || (a && uwc_compare_labels(uwc_profile_label(profile, a)->bytes,
						       uwc_profile_label(profile, b)->bytes) <= 0);
		uint32_t *list = takes_a ? &a : &b;

		*link = *list;
		nodes[*list].parent = parent;
		link = &nodes[*list].next_sibling;
		*list = *link;
	}
}

/* Leaves `from` empty and unlinked. */
static void merge_node(struct uwc_profile *profile, uint32_t from, uint32_t to)
{
	struct uwc_call_node *nodes = profile->tree.nodes.items;
	const struct uwc_tally *added = uwc_call_tree_tally(&profile->tree, from);

	if (nodes[to].tally) {
		struct uwc_tally *sum = &profile->tree.tallies.items[nodes[to].tally];

		sum->weight = uwc_saturating_add(sum->weight, added->weight);
		sum->samples += added->samples;
	} else {
		nodes[to].tally = nodes[from].tally;
	}
	join_children(profile, to, nodes[to].first_child, nodes[from].first_child);
	nodes[from].first_child = nodes[from].next_sibling = nodes[from].tally = 0;
	if (profile->merged)
		profile->merged(profile->context, from, to);
}

int uwc_profile_merge_siblings(struct uwc_profile *profile, uwc_node_list *parents)
{
	struct uwc_call_node *nodes = profile->tree.nodes.items;

	while (parents->count) {
		uint32_t *link = &nodes[parents->items[--parents->count]].first_child, next;

		while (*link && (next = nodes[*link].next_sibling)) {
			if (uwc_profile_label(profile, *link) != uwc_profile_label(profile, next)) {
				link = &nodes[*link].next_sibling;
				continue;
			}

			/* The older one stays, so that children still come after their parent. */
			uint32_t kept = UWC_MIN(*link, next), after = nodes[next].next_sibling;

			merge_node(profile, UWC_MAX(*link, next), kept);
			nodes[kept].next_sibling = after;
			*link = kept;
			if (!UWC_ARRAY_ADD(NULL, *parents, kept))
				return UNWCORE_E_NO_MEMORY;
		}
	}
	return 0;
}
