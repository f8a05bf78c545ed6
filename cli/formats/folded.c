/* SPDX-License-Identifier: MIT */
/* The folded format: a line for each distinct stack, root first, with its weight. */
#include "cli/formats/stacks.h"
#include <stdlib.h>

static void *begin(struct run *run)
{
	struct stacks *stacks = allocate(1, sizeof(*stacks));

	stacks_init(stacks, run, run->annotates, true);
	return stacks;
}

static void collect(void *state, const struct sample *sample)
{
	struct stacks *stacks = state;

	(void)sample;
	tree_add(&stacks->tree);
}

/* flamegraph.pl colours a frame by a suffix such as "_[k]". */
static bool has_suffix(const struct interned *label)
{
	return label->bytes[0] == LABEL_KERNEL || label->bytes[0] == LABEL_JIT ||
	       label->bytes[0] == LABEL_INLINED;
}

static void push_label(struct text *stack, const struct interned *label)
{
	text_add(stack, label->bytes + 1, label->size - 1);
	if (has_suffix(label))
		text_add(stack, (char[]){ '_', '[', label->bytes[0], ']' }, 4);
	text_char(stack, ';');
}

static void pop_label(struct text *stack, const struct interned *label)
{
	stack->size -= label->size + (has_suffix(label) ? 4 : 0);
}

static void write_line(struct output *output, const struct text *stack, uint64_t weight)
{
	text_add(&output->buffer, stack->bytes, stack->size - 1);
	text_char(&output->buffer, ' ');
	text_decimal(&output->buffer, weight, 0, ' ');
	text_char(&output->buffer, '\n');
	output_drain(output);
}

static void write_stacks(struct stacks *stacks, uint32_t top)
{
	const struct node *nodes = stacks->tree.nodes;
	struct text *stack = &stacks->scratch;

	for (uint32_t node = nodes[top].first_child; node;) {
		push_label(stack, stacks_label(stacks, node));
		if (nodes[node].tally)
			write_line(&stacks->run->output, stack,
				   tree_tally(&stacks->tree, node)->weight);
		if (nodes[node].first_child) {
			node = nodes[node].first_child;
			continue;
		}
		pop_label(stack, stacks_label(stacks, node));
		while (!nodes[node].next_sibling && nodes[node].parent != top) {
			node = nodes[node].parent;
			pop_label(stack, stacks_label(stacks, node));
		}
		node = nodes[node].next_sibling;
	}
}

static void end(void *state)
{
	struct stacks *stacks = state;

	stacks_sort(stacks);
	/* Where there are several events, each stack starts with its own. */
	uint32_t event = stacks->tree.nodes[TREE_ROOT].first_child;

	write_stacks(stacks, stacks->tree.nodes[event].next_sibling ? TREE_ROOT : event);
	stacks_free(stacks);
	free(stacks);
}

const struct format folded_format = {
	.name = "folded",
	.merges = true,
	.begin = begin,
	.begin_recording = stacks_begin_recording,
	.describe = stacks_describe,
	.foresee = stacks_foresee,
	.collect = collect,
	.end = end,
};
