/* SPDX-License-Identifier: MIT */
/* Turns sites into labels, and samples into paths of the tree. */
#include "cli/formats/stacks.h"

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

/* In a site's text, before each label, until the labels are condensed to their numbers. */
struct label_head {
	uint32_t size;
	uint32_t hash;
};

static struct label_head finish_label(const struct stacks *stacks, struct text *text, size_t start)
{
	size_t size = text->size - start;

	if (stacks->is_folded)
		hide_count(text->bytes + start, size);
	return (struct label_head){ (uint32_t)size, intern_hash(text->bytes + start, size) };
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
		struct label_head head = { 0 };
		size_t start = text->size + sizeof(head);

		text_add(text, &head, sizeof(head));
		text_char(text,
			  (char)(stacks->tells_kinds ? kind_of(site, &names[count]) : LABEL_USER));
		add_frame_text(stacks, site, &names[count], text);
		head = finish_label(stacks, text, start);
		memcpy(text->bytes + start - sizeof(head), &head, sizeof(head));
	}
}

void stacks_condense(void *state, struct site *const *sites, size_t count, struct text *texts)
{
	struct stacks *stacks = state;
	struct label_head head;
	size_t from = 0, to = 0;

	pthread_mutex_lock(&stacks->lock);
	for (size_t at = 0; at < texts->size; at += sizeof(head) + head.size) {
		memcpy(&head, texts->bytes + at, sizeof(head));
		intern_fetch(&stacks->labels, head.hash);
	}
	for (size_t i = 0; i < count; i++) {
		size_t first = to;

		for (size_t end = from + sites[i]->text_size; from < end; from += head.size) {
			memcpy(&head, texts->bytes + from, sizeof(head));
			from += sizeof(head);

			uint32_t label = intern_hashed(&stacks->labels, texts->bytes + from,
						       head.size, head.hash);

			memcpy(texts->bytes + to, &label, sizeof(label));
			to += sizeof(label);
		}
		sites[i]->text_size = (uint32_t)(to - first);
	}
	pthread_mutex_unlock(&stacks->lock);
	texts->size = to;
}

static struct tree_place named_child(struct stacks *stacks, struct tree_place parent,
				     enum label_kind kind, const char *name)
{
	struct text *text = &stacks->scratch;

	text_char(text, (char)kind);
	text_string(text, kind == LABEL_REASON ? "[" : "");
	add_name(stacks, text, name);
	text_string(text, kind == LABEL_REASON ? "]" : "");

	struct label_head head = finish_label(stacks, text, 0);

	pthread_mutex_lock(&stacks->lock);
	uint32_t label = intern_hashed(&stacks->labels, text->bytes, head.size, head.hash);

	pthread_mutex_unlock(&stacks->lock);
	text->size = 0;
	return tree_child(&stacks->tree, parent, label);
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
