/* SPDX-License-Identifier: MIT */
/*
 * The call tree by names that the folded and flamegraph formats share. Below its root come events,
 * then thread names, then if asked the reason why a chain is incomplete, then frames.
 */
#pragma once

#include "cli/formats/tree.h"
#include "cli/intern.h"
#include "cli/run.h"
#include <pthread.h>

/* A label is one of these letters and then its text, already escaped. */
enum label_kind {
	LABEL_EVENT = 'e',
	LABEL_COMM = 'c',
	LABEL_REASON = 'r',
	LABEL_USER = 'u',
	LABEL_KERNEL = 'k',
	LABEL_JIT = 'j',
	LABEL_INLINED = 'i'
};

/* The first member of a format's state, so that the functions below can be the format's. */
struct stacks {
	struct run *run;
	bool tells_kinds; /* if not, there are no reasons, and every frame is LABEL_USER */
	bool is_folded;	  /* labels must be safe in a folded line */
	pthread_mutex_t lock;
	struct interner labels;
	struct tree tree;
	struct stack_base {
		const struct event *event;
		const char *comm;
		uint32_t end;
		struct tree_place place;
	} bases[1 << TREE_PATH_BITS];
	struct text scratch;
};

void stacks_init(struct stacks *stacks, struct run *run, bool tells_kinds, bool is_folded);
void stacks_free(struct stacks *stacks);
void stacks_begin_recording(void *state, unwcore_reader *reader);
void stacks_describe(void *state, const struct site *site, const struct unwcore_name *names,
		     size_t count, struct text *text);
void stacks_condense(void *state, struct site *const *sites, size_t count, struct text *texts);
/* Plans the sample's chain. The format's collect() adds it to the tree. */
void stacks_foresee(void *state, const struct sample *sample);
/* Links siblings, in the order of their texts. Nothing can be added afterwards. */
void stacks_sort(struct stacks *stacks);

static inline const struct interned *stacks_label(const struct stacks *stacks, uint32_t node)
{
	return &stacks->labels.items[stacks->tree.nodes[node].label];
}
