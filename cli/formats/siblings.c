/* SPDX-License-Identifier: MIT */
/* Links the children of each node in the order of their labels, in passes that chase no pointer. */
#include "cli/formats/stacks.h"
#include <stdlib.h>

#define DIGIT_BITS 10
#define ITEMS_AHEAD 16
#define FEW_SIBLINGS 12

struct sibling {
	const char *text;
	uint32_t parent;
	uint32_t node;
};

/* Sorts the table's children by parent, with its empty half as scratch, and returns the first. */
static const struct tree_slot *sort_by_parent(struct tree *tree)
{
	struct tree_slot *from = tree->slots, *to = tree->slots + tree->slot_count / 2;
	const size_t mask = (1 << DIGIT_BITS) - 1;

	for (size_t i = 0, kept = 0; i < tree->slot_count; i++) {
		from[kept] = from[i];
		kept += from[i].child != 0;
	}
	for (unsigned shift = 0; (uint64_t)tree->count >> shift; shift += DIGIT_BITS) {
		uint32_t starts[(1 << DIGIT_BITS) + 1] = { 0 };
		struct tree_slot *sorted = to;

		for (size_t i = 0; i < tree->used_slots; i++)
			starts[(from[i].parent >> shift & mask) + 1]++;
		for (size_t digit = 0; digit < mask; digit++)
			starts[digit + 1] += starts[digit];
		for (size_t i = 0; i < tree->used_slots; i++)
			to[starts[from[i].parent >> shift & mask]++] = from[i];
		to = from;
		from = sorted;
	}
	return from;
}

/* Lists the children of the nodes that have several. Returns how many there are. */
static size_t list_siblings(struct stacks *stacks, struct sibling *siblings)
{
	const struct tree *tree = &stacks->tree;
	const struct tree_slot *slots = sort_by_parent(&stacks->tree);
	size_t count = 0;

	for (size_t i = 0; i < tree->used_slots; i++) {
		uint32_t parent = slots[i].parent;

		if (i + ITEMS_AHEAD < tree->used_slots)
			__builtin_prefetch(&tree->nodes[slots[i + ITEMS_AHEAD].parent]);
		if (!i || parent != slots[i - 1].parent)
			siblings[count++] =
				(struct sibling){ NULL, parent, tree->nodes[parent].first_child };
		siblings[count++] = (struct sibling){ NULL, parent, slots[i].child };
	}
	for (size_t i = 0; i < count; i++)
		siblings[i].text = stacks_label(stacks, siblings[i].node)->bytes;
	return count;
}

static int compare_siblings(const void *left, const void *right)
{
	const struct sibling *a = left, *b = right;
	int order = strcmp(a->text + 1, b->text + 1);

	return order ? order : a->text[0] - b->text[0];
}

static void sort_siblings(struct sibling *siblings, size_t count)
{
	if (count > FEW_SIBLINGS) {
		qsort(siblings, count, sizeof(*siblings), compare_siblings);
		return;
	}
	for (size_t i = 1; i < count; i++) {
		struct sibling moved = siblings[i];
		size_t at = i;

		for (; at && compare_siblings(&moved, &siblings[at - 1]) < 0; at--)
			siblings[at] = siblings[at - 1];
		siblings[at] = moved;
	}
}

void stacks_sort(struct stacks *stacks)
{
	struct sibling *siblings = allocate(2 * stacks->tree.used_slots, sizeof(*siblings));
	size_t count = list_siblings(stacks, siblings);
	struct node *nodes = stacks->tree.nodes;

	for (size_t first = 0, end = 0; first < count; first = end) {
		for (; end < count && siblings[end].parent == siblings[first].parent; end++) {
			if (end + ITEMS_AHEAD < count) {
				__builtin_prefetch(siblings[end + ITEMS_AHEAD].text);
				__builtin_prefetch(&nodes[siblings[end + ITEMS_AHEAD].node]);
			}
		}
		sort_siblings(siblings + first, end - first);
		nodes[siblings[first].parent].first_child = siblings[first].node;
		for (size_t i = first + 1; i < end; i++)
			nodes[siblings[i - 1].node].next_sibling = siblings[i].node;
	}
	free(siblings);
}
