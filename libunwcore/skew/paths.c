/* SPDX-License-Identifier: MIT */
/*
 * Mass flows from the start through a graph of (instruction, frame shape) nodes, which is built as
 * the mass reaches it. It stops where it has become negligible, so straight code is followed far
 * and code that branches much is not.
 */
#include "skew/paths.h"

#include <stdlib.h>

#include "code/sites.h"

enum {
	MAX_NODES = 512,
	BUCKETS = 2 * MAX_NODES,
	MAX_MOVES = 4 * MAX_NODES,
	MAX_CASES = 64, /* of a jump table that is followed */
	/* A callee's own paths give the mass of its return; those of its callees do not. */
	LEVELS = 2,
	LEVEL_SHIFT = 8,
};

#define NEGLIGIBLE 0.003F
/* A call with less mass is not worth looking into. */
#define FAINT 0.03F
/* A word that the loader fills may be bound lazily or elsewhere, or be changed later. */
#define SLOT_HOLDS 0.9F

struct node {
	uint64_t vaddr;
	/* The instruction that began this frame. Frames that began apart may save differently. */
	uint64_t opened;
	struct uwc_shape shape;
	struct uwc_mass total;
	struct uwc_mass waiting;
	struct uwc_fixup fixup;
	struct uwc_mass resumes; /* after a call */
	struct uwc_shape after;
	uint64_t destination; /* of a branch, or 0 */
	uint8_t steps;
	bool decoded;
	bool queued;
};

struct graph {
	struct uwc_explorer *explorer;
	struct uwc_code *code;
	struct uwc_place place;
	unsigned flags;
	unsigned level;
	struct uwc_mass returns;
	struct uwc_mass lost;
	uint8_t return_steps;
	bool escapes;
	unsigned count;
	unsigned queue_start;
	unsigned queue_end;
	uint16_t queue[MAX_NODES];
	uint16_t buckets[BUCKETS]; /* a node's index plus one */
	struct node nodes[MAX_NODES];
};

struct uwc_explorer {
	struct uwc_stash *stash;
	struct graph graphs[LEVELS];
	struct uwc_ending endings[2 * MAX_NODES];
	uint64_t opened[2 * MAX_NODES];
};

static const struct uwc_paths no_paths;

struct uwc_explorer *uwc_explorer_new(struct uwc_stash *stash)
{
	struct uwc_explorer *explorer = malloc(sizeof(*explorer));

	if (explorer)
		explorer->stash = stash;
	return explorer;
}

void uwc_explorer_free(struct uwc_explorer *explorer)
{
	free(explorer);
}

static const struct uwc_paths *paths_at_level(struct uwc_explorer *explorer, struct uwc_code *code,
					      const struct uwc_place *place,
					      const struct uwc_rule *rule, unsigned flags,
					      unsigned level);

static struct uwc_place place_of(const struct graph *graph, uint64_t vaddr)
{
	return (struct uwc_place){ .arch = graph->place.arch,
				   .module = graph->place.module,
				   .vaddr = vaddr };
}

static struct uwc_mass return_of_callee(const struct graph *graph, uint64_t callee)
{
	struct uwc_place entry = place_of(graph, callee);

	if (!callee || graph->level + 1 == LEVELS)
		return UWC_MASS_RETURN_UNSEEN;
	return paths_at_level(graph->explorer, graph->code, &entry, NULL,
			      UWC_PATHS_ENTRY | UWC_PATHS_NEAR, LEVELS - 1)
		->returns;
}

static void decode(struct graph *graph, struct node *node)
{
	struct uwc_place place = place_of(graph, node->vaddr);
	struct uwc_stash *stash = graph->explorer->stash;
	struct uwc_fixup *fixup = &node->fixup;

	node->decoded = true;
	if (!uwc_fixups_get(&stash->fixups, graph->code, &place, node->vaddr, fixup)) {
		fixup->flow = UWC_FLOW_TRAP;
		return;
	}
	node->destination = uwc_stash_destination(stash, place.module, fixup);
	if (fixup->flow == UWC_FLOW_CALL) {
		node->after = node->shape;
		node->resumes = return_of_callee(
			graph, node->total.part[UWC_USUAL] < FAINT ? 0 : node->destination);
	} else {
		node->after = uwc_shape_after(stash, graph->code, &place, node->shape, fixup);
	}
}

/* NULL if the graph is full. */
static struct node *node_at(struct graph *graph, uint64_t vaddr, struct uwc_shape shape,
			    uint64_t opened)
{
	unsigned at = uwc_mix(vaddr) >> 48;
	struct node *node;

	for (; graph->buckets[at % BUCKETS]; at++) {
		node = &graph->nodes[graph->buckets[at % BUCKETS] - 1];
		if (node->vaddr == vaddr && node->opened == opened &&
		    uwc_shape_equal(node->shape, shape))
			return node;
	}
	if (graph->count == MAX_NODES)
		return NULL;
	node = &graph->nodes[graph->count++];
	*node = (struct node){
		.vaddr = vaddr, .opened = opened, .shape = shape, .steps = UINT8_MAX
	};
	graph->buckets[at % BUCKETS] = graph->count;
	return node;
}

static void arrive(struct graph *graph, struct node *node, struct uwc_mass mass, unsigned steps)
{
	unsigned law = graph->flags & UWC_PATHS_NEAR ? UWC_USUAL : UWC_LONG;
	float enough = graph->flags & UWC_PATHS_NEAR ? 4 * NEGLIGIBLE : NEGLIGIBLE;

	uwc_mass_add(&node->total, mass);
	uwc_mass_add(&node->waiting, mass);
	node->steps = UWC_MIN(node->steps, steps);
	if (!node->queued && node->waiting.part[law] >= enough) {
		node->queued = true;
		graph->queue[graph->queue_end++ % MAX_NODES] = node - graph->nodes;
	}
}

static void go_to(struct graph *graph, const struct node *from, uint64_t vaddr,
		  struct uwc_mass mass)
{
	int32_t frameless = graph->place.arch->call_push;
	uint64_t opened = from->shape.depth == frameless ? from->vaddr : from->opened;
	struct node *node;

	/* Only what follows a call that never returns pops its own return address. */
	if (uwc_shape_has_depth(from->after) && from->after.depth < frameless)
		return;
	node = node_at(graph, vaddr, from->after, from->after.depth == frameless ? 0 : opened);
	if (node)
		arrive(graph, node, mass, from->steps + 1U);
	else
		uwc_mass_add(&graph->lost, mass);
}

static void lose(struct graph *graph, struct uwc_mass mass)
{
	uwc_mass_add(&graph->lost, mass);
	uwc_mass_add(&graph->returns, uwc_mass_times(mass, UWC_MASS_RETURN_UNSEEN));
}

/* Where a jump through a table can go. More than MAX_CASES stands for too many. */
struct cases {
	struct uwc_stash_key key;
	size_t count;
	uint64_t vaddrs[];
};

/* NULL if out of memory. */
static const struct cases *cases_of(const struct graph *graph, const struct uwc_place *jump)
{
	struct uwc_stash_key key = { .kind = UWC_STASH_CASES,
				     .module = jump->module,
				     .vaddr = jump->vaddr };
	struct cases *cases = uwc_stash_find(graph->explorer->stash, &key);
	uint64_t vaddrs[MAX_CASES + 1];
	size_t count;

	if (cases)
		return cases;
	count = uwc_code_jump_targets(graph->code, jump, vaddrs, UWC_COUNT(vaddrs));
	cases = uwc_stash_add(graph->explorer->stash, &key,
			      sizeof(*cases) + count * sizeof(vaddrs[0]));
	if (cases) {
		cases->count = count;
		memcpy(cases->vaddrs, vaddrs, count * sizeof(vaddrs[0]));
	}
	return cases;
}

static void jump_indirectly(struct graph *graph, struct node *node, struct uwc_mass mass)
{
	struct uwc_place place = place_of(graph, node->vaddr);
	const struct cases *cases;
	size_t count;

	if (node->destination) {
		go_to(graph, node, node->destination, uwc_mass_scaled(mass, SLOT_HOLDS));
		lose(graph, uwc_mass_scaled(mass, 1 - SLOT_HOLDS));
		graph->escapes |=
			!uwc_stash_is_bound(graph->explorer->stash, place.module, &node->fixup);
		return;
	}
	cases = node->fixup.target ? NULL : cases_of(graph, &place);
	count = cases ? cases->count : 0;
	if (count && count <= MAX_CASES) {
		for (size_t i = 0; i < count; i++)
			go_to(graph, node, cases->vaddrs[i],
			      uwc_mass_scaled(mass, 1.0F / (float)count));
		return;
	}
	/* With its frame still up, the jump stays in the function. */
	if (node->shape.depth != graph->place.arch->call_push) {
		mass = uwc_mass_scaled(mass, 0.5F);
		uwc_mass_add(&node->total, uwc_mass_times(mass, UWC_MASS_INSIDE_UNSEEN));
	} else {
		graph->escapes = true;
	}
	lose(graph, mass);
}

static void run(struct graph *graph, struct node *node)
{
	struct uwc_mass mass = uwc_mass_times(node->waiting, UWC_MASS_STEP);
	const struct uwc_fixup *fixup = &node->fixup;
	uint64_t next;

	node->waiting = UWC_MASS_NONE;
	node->queued = false;
	if (!node->decoded)
		decode(graph, node);
	next = node->vaddr + fixup->length;
	if (fixup->flags & (UWC_INSN_CONDITIONAL | UWC_INSN_REPEATS)) {
		mass = uwc_mass_scaled(mass, 0.5F);
		go_to(graph, node, fixup->flags & UWC_INSN_REPEATS ? node->vaddr : next, mass);
	}
	switch (fixup->flow) {
	case UWC_FLOW_JUMP:
		if (fixup->flags & UWC_INSN_INDIRECT)
			jump_indirectly(graph, node, mass);
		else
			go_to(graph, node, node->destination, mass);
		break;
	case UWC_FLOW_CALL:
		if (node->resumes.part[UWC_LONG] > 0)
			go_to(graph, node, next, uwc_mass_times(mass, node->resumes));
		break;
	case UWC_FLOW_RETURN:
		if (uwc_shape_has_depth(node->shape) &&
		    node->shape.depth != graph->place.arch->call_push)
			break;
		uwc_mass_add(&graph->returns, mass);
		if (!graph->return_steps || node->steps + 1 < graph->return_steps)
			graph->return_steps = UWC_MIN(node->steps + 1, UINT8_MAX);
		break;
	case UWC_FLOW_TRAP:
		break;
	default:
		go_to(graph, node, next, mass);
	}
}

static void flow(struct graph *graph, struct uwc_shape shape)
{
	graph->returns = graph->lost = UWC_MASS_NONE;
	graph->return_steps = 0;
	graph->escapes = false;
	graph->count = graph->queue_start = graph->queue_end = 0;
	memset(graph->buckets, 0, sizeof(graph->buckets));
	arrive(graph, node_at(graph, graph->place.vaddr, shape, 0), UWC_MASS_WHOLE, 0);
	while (graph->queue_start < graph->queue_end && graph->queue_start < MAX_MOVES)
		run(graph, &graph->nodes[graph->queue[graph->queue_start++ % MAX_NODES]]);
	for (unsigned i = 0; i < graph->count; i++)
		lose(graph, uwc_mass_times(graph->nodes[i].waiting, UWC_MASS_STEP));
}

/* Adds to the ending that covers the node, and returns the new count. */
static unsigned add_ending(const struct graph *graph, unsigned count, const struct node *node,
			   struct uwc_ending ending)
{
	struct uwc_explorer *explorer = graph->explorer;
	bool merges = ending.kind == UWC_STAYS && !(graph->flags & UWC_PATHS_EACH_STOP) &&
		      uwc_shape_is_known(node->shape);

	for (unsigned i = 0; merges && i < count; i++) {
		struct uwc_ending *old = &explorer->endings[i];

		if (old->kind == UWC_STAYS && explorer->opened[i] == node->opened &&
		    uwc_shape_equal(old->shape, node->shape)) {
			uwc_mass_add(&old->mass, ending.mass);
			/* By a call, every register that the frame saves has been saved. */
			if (node->fixup.flow == UWC_FLOW_CALL)
				old->vaddr = node->vaddr;
			return count;
		}
	}
	explorer->opened[count] = node->opened;
	explorer->endings[count] = ending;
	return count + 1;
}

static unsigned gather_endings(const struct graph *graph)
{
	unsigned count = 0;

	for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
		struct uwc_ending ending = { .mass = node->total,
					     .shape = node->shape,
					     .kind = UWC_STAYS,
					     .steps = node->steps,
					     .vaddr = node->vaddr };

		count = add_ending(graph, count, node, ending);
		if (node->fixup.flow != UWC_FLOW_CALL)
			continue;
		ending.mass = uwc_mass_times(node->total, UWC_MASS_STEP);
		ending.kind = UWC_CALLS;
		ending.steps = UWC_MIN(node->steps + 1, UINT8_MAX);
		ending.vaddr += node->fixup.length;
		ending.call_length = node->fixup.length;
		count = add_ending(graph, count, node, ending);
	}
	return count;
}

static const struct uwc_paths *paths_at_level(struct uwc_explorer *explorer, struct uwc_code *code,
					      const struct uwc_place *place,
					      const struct uwc_rule *rule, unsigned flags,
					      unsigned level)
{
	struct uwc_stash_key key = { .kind = level ? UWC_STASH_RETURNS : UWC_STASH_PATHS,
				     .module = place->module,
				     .vaddr = place->vaddr,
				     .detail = (2 * level + place->is_return) << LEVEL_SHIFT |
					       flags };
	struct uwc_paths *paths = uwc_stash_find(explorer->stash, &key);
	struct graph *graph = &explorer->graphs[level];
	unsigned count;

	if (paths)
		return paths;
	graph->explorer = explorer;
	graph->code = code;
	graph->place = *place;
	graph->flags = flags;
	graph->level = level;
	flow(graph, flags & UWC_PATHS_ENTRY ? uwc_shape_at_depth(place->arch->call_push)
					    : uwc_shape_at(explorer->stash, code, place, rule));
	count = level + 1 == LEVELS ? 0 : gather_endings(graph);
	paths = uwc_stash_add(explorer->stash, &key,
			      sizeof(*paths) + count * sizeof(paths->endings[0]));
	if (!paths)
		return &no_paths;
	paths->returns = graph->returns;
	paths->lost = graph->lost;
	paths->return_steps = graph->return_steps;
	paths->escapes = graph->escapes;
	paths->count = count;
	memcpy(paths->endings, explorer->endings, count * sizeof(paths->endings[0]));
	return paths;
}

const struct uwc_paths *uwc_paths_from(struct uwc_explorer *explorer, struct uwc_code *code,
				       const struct uwc_place *place, const struct uwc_rule *rule,
				       unsigned flags)
{
	return paths_at_level(explorer, code, place, rule, flags & ~UWC_PATHS_RETURNS,
			      flags & UWC_PATHS_RETURNS ? 1 : 0);
}

bool uwc_paths_escape(struct uwc_explorer *explorer, struct uwc_code *code,
		      const struct uwc_place *entry)
{
	return paths_at_level(explorer, code, entry, NULL, UWC_PATHS_ENTRY | UWC_PATHS_NEAR,
			      LEVELS - 1)
		->escapes;
}
