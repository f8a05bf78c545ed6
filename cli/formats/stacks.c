/* SPDX-License-Identifier: MIT */
/* Turns sites into labels, and samples into paths of the tree. */
#include "cli/formats/stacks.h"
#include <stdlib.h>

void stacks_init(struct stacks *stacks, struct run *run, bool tells_kinds, bool is_folded)
{
	*stacks = (struct stacks){ .run = run, .tells_kinds = tells_kinds, .is_folded = is_folded };
	pthread_mutex_init(&stacks->lock, NULL);
	tree_init(&stacks->tree);
}

void stacks_free(struct stacks *stacks)
{
	pthread_mutex_destroy(&stacks->lock);
	interner_free(&stacks->labels);
	tree_free(&stacks->tree);
	text_free(&stacks->scratch);
}

/* Thread names are compared as pointers, which another reader may use again. */
void stacks_begin_recording(void *state, unwcore_reader *reader)
{
	struct stacks *stacks = state;

	(void)reader;
	memset(stacks->bases, 0, sizeof(stacks->bases));
}

static void add_name(const struct stacks *stacks, struct text *text, const char *name)
{
	(stacks->is_folded ? text_frame_name : text_escaped)(text, *name ? name : "[unknown]");
}

/* In a folded line, a name that ends with a space and a number would be read as a count. */
static void hide_count(char *label, size_t size)
{
	size_t digits = size;

	while (digits &&
	       ((label[digits - 1] >= '0' && label[digits - 1] <= '9') || label[digits - 1] == '.'))
		digits--;
	if (digits && digits < size && label[digits - 1] == ' ')
		label[digits - 1] = '_';
}

/* Takes the label that begins at `start` off the text. */
static uint32_t take_label(struct stacks *stacks, struct text *text, size_t start)
{
	if (stacks->is_folded)
		hide_count(text->bytes + start, text->size - start);
	pthread_mutex_lock(&stacks->lock);
	uint32_t label = intern(&stacks->labels, text->bytes + start, text->size - start);

	pthread_mutex_unlock(&stacks->lock);
	text->size = start;
	return label;
}

static enum label_kind kind_of(const struct site *site, const struct unwcore_name *name)
{
	if (site->binary->kind == UNWCORE_MODULE_KERNEL)
		return LABEL_KERNEL;
	if (name->flags & UNWCORE_NAME_INLINED)
		return LABEL_INLINED;
	/* perf inject --jit turns JIT code into files. */
	if (site->binary->kind == UNWCORE_MODULE_JIT ||
	    !strncmp(site->binary->base_name, "jitted-", strlen("jitted-")))
		return LABEL_JIT;
	return LABEL_USER;
}

static void add_frame_text(const struct stacks *stacks, const struct site *site,
			   const struct unwcore_name *name, struct text *text)
{
	const char *module = site->binary->base_name;

	if (name->symbol) {
		add_name(stacks, text, name->symbol);
	} else if (stacks->run->options->no_symbols) {
		add_name(stacks, text, module);
		text_string(text, "+0x");
		text_hex(text, site->vaddr, 0);
	} else {
		text_string(text, *module == '[' ? "" : "[");
		add_name(stacks, text, module);
		text_string(text, *module == '[' ? "" : "]");
	}
	if (name->file) {
		const char *slash = strrchr(name->file, '/');

		text_string(text, " (");
		add_name(stacks, text, slash ? slash + 1 : name->file);
		text_char(text, ':');
		text_decimal(text, name->line, 0, ' ');
		text_char(text, ')');
	}
}

/* A site's text is its labels, outermost first. */
void stacks_describe(void *state, const struct site *site, const struct unwcore_name *names,
		     size_t count, struct text *text)
{
	struct stacks *stacks = state;

	while (count--) {
		size_t start = text->size;

		text_char(text,
			  (char)(stacks->tells_kinds ? kind_of(site, &names[count]) : LABEL_USER));
		add_frame_text(stacks, site, &names[count], text);
		uint32_t label = take_label(stacks, text, start);

		text_add(text, &label, sizeof(label));
	}
}

static struct tree_place named_child(struct stacks *stacks, struct tree_place parent,
				     enum label_kind kind, const char *name)
{
	struct text *text = &stacks->scratch;

	text_char(text, (char)kind);
	text_string(text, kind == LABEL_REASON ? "[" : "");
	add_name(stacks, text, name);
	text_string(text, kind == LABEL_REASON ? "]" : "");
	return tree_child(&stacks->tree, parent, take_label(stacks, text, 0));
}

void stacks_foresee(void *state, const struct sample *sample)
{
	struct stacks *stacks = state;
	const struct unwcore_record *record = &sample->record;
	struct stack_base *base = &stacks->bases[(uint32_t)record->tid % COUNT_OF(stacks->bases)];
	uint32_t end = stacks->tells_kinds ? sample->end : UNWCORE_END_COMPLETE;

	if (base->event != sample->event || base->comm != record->comm || base->end != end) {
		struct tree_place place = { TREE_ROOT, 0 };

		place = named_child(stacks, place, LABEL_EVENT, sample->event->name);
		place = named_child(stacks, place, LABEL_COMM, record->comm);
		if (end != UNWCORE_END_COMPLETE)
			place = named_child(stacks, place, LABEL_REASON, unwcore_end_name(end));
		*base = (struct stack_base){ sample->event, record->comm, end, place };
	}
	tree_plan(&stacks->tree, base->place, sample, weight_of(stacks->run, sample), NULL, NULL);
}

struct sibling {
	const char *label;
	uint32_t node;
};

static int compare_siblings(const void *left, const void *right)
{
	const struct sibling *a = left, *b = right;
	int order = strcmp(a->label + 1, b->label + 1);

	return order ? order : a->label[0] - b->label[0];
}

void stacks_sort(struct stacks *stacks)
{
	struct node *nodes = stacks->tree.nodes;
	struct sibling *siblings = NULL;
	size_t capacity = 0;

	for (struct node *parent = nodes; parent < nodes + stacks->tree.count; parent++) {
		size_t count = 0;

		if (!parent->first_child || !nodes[parent->first_child].next_sibling)
			continue;
		for (uint32_t node = parent->first_child; node; node = nodes[node].next_sibling) {
			RESERVE(siblings, capacity, count + 1);
			siblings[count++] =
				(struct sibling){ stacks_label(stacks, node)->bytes, node };
		}
		qsort(siblings, count, sizeof(*siblings), compare_siblings);
		for (parent->first_child = TREE_ROOT; count--;) {
			nodes[siblings[count].node].next_sibling = parent->first_child;
			parent->first_child = siblings[count].node;
		}
	}
	free(siblings);
}
