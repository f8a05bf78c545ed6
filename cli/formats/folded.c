/* SPDX-License-Identifier: MIT */
/* The folded format: a line for each distinct stack, root first, with its weight. */
#include "cli/formats/stacks.h"
#include <stdlib.h>

#define BLOCK_NODES 256

/* A walk of the nodes below one, each before its children. */
struct walk {
	uint32_t next; /* 0 at the end */
	size_t depth;
	uint32_t *resumed; /* for each depth above: the next sibling there */
	size_t capacity;
};

struct visit {
	const struct interned *label;
	const struct tally *tally;
	size_t depth;
};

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

static void write_line(struct output *output, const struct text *stack, uint64_t weight)
{
	text_add(&output->buffer, stack->bytes, stack->size - 1);
	text_char(&output->buffer, ' ');
	text_decimal(&output->buffer, weight, 0, ' ');
	text_char(&output->buffer, '\n');
	output_drain(output);
}

/* Lists the next nodes, and asks for their labels and tallies. Returns how many there were. */
static size_t visit_block(const struct stacks *stacks, struct walk *walk, struct visit *visits)
{
	const struct node *nodes = stacks->tree.nodes;
	size_t count = 0;

	RESERVE(walk->resumed, walk->capacity, walk->depth + BLOCK_NODES);
	for (; walk->next && count < BLOCK_NODES; count++) {
		const struct node *node = &nodes[walk->next];

		visits[count] =
			(struct visit){ stacks_label(stacks, walk->next),
					tree_tally(&stacks->tree, walk->next), walk->depth };
		__builtin_prefetch(visits[count].label);
		__builtin_prefetch(visits[count].tally);
		__builtin_prefetch(&nodes[node->next_sibling]);
		__builtin_prefetch(&nodes[node->next_sibling].tally);
		walk->resumed[walk->depth++] = node->next_sibling;
		walk->next = node->first_child;
		while (!walk->next && walk->depth)
			walk->next = walk->resumed[--walk->depth];
	}
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(visits[i].label->bytes);
	return count;
}

static void write_stacks(struct stacks *stacks, uint32_t top)
{
	struct walk walk = { .next = stacks->tree.nodes[top].first_child };
	struct text *stack = &stacks->scratch;
	struct visit visits[BLOCK_NODES];
	size_t capacity = 1;
	size_t *starts = allocate(capacity, sizeof(*starts)); /* in `stack`, by depth */

	for (size_t count; (count = visit_block(stacks, &walk, visits));) {
		for (const struct visit *visit = visits; visit < visits + count; visit++) {
			RESERVE(starts, capacity, visit->depth + 2);
			stack->size = starts[visit->depth];
			push_label(stack, visit->label);
			starts[visit->depth + 1] = stack->size;
			if (visit->tally->samples)
				write_line(&stacks->run->output, stack, visit->tally->weight);
		}
	}
	free(starts);
	free(walk.resumed);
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
	.condense = stacks_condense,
	.foresee = stacks_foresee,
	.collect = collect,
	.end = end,
};
