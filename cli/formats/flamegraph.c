/* SPDX-License-Identifier: MIT */
/*
 * The flamegraph format: one SVG file, with the roots at the top. The widest frames are drawn
 * here, for viewers that run no script. flamegraph.js draws them again from a finer tree.
 */
#include "cli/formats/stacks.h"
#include <inttypes.h>
#include <stdlib.h>

/* The narrowest frames are left out beyond these. */
#define MAX_DRAWN_FRAMES 6000
#define MAX_ZOOMABLE_FRAMES 200000

/* In pixels. The script stretches the width to that of the window. */
#define WIDTH 1200
#define MARGIN 12
#define TOP 96
#define ROW 18
#define CHARACTER 6.7

/* Made from flamegraph.js and flamegraph.css. */
extern const char flamegraph_js[];
extern const char flamegraph_css[];

/* Of all the samples that pass through a node. */
struct totals {
	uint64_t weight;
	uint64_t samples;
	uint64_t stitched; /* weights */
	uint64_t inferred;
	/* As shares of the graph's width. */
	double left;
	double width;
};

struct graph {
	struct stacks stacks;
	struct totals *totals;
	size_t count;
	size_t capacity;
	struct text *svg;
};

static const struct kind {
	char letter;
	const char *word;
	unsigned hue, hue_range, saturation, lightness;
} kinds[] = {
	{ LABEL_USER, "user", 12, 22, 92, 68 },		{ LABEL_INLINED, "inlined", 45, 8, 88, 76 },
	{ LABEL_KERNEL, "kernel", 200, 18, 72, 72 },	{ LABEL_JIT, "JIT", 110, 40, 48, 68 },
	{ LABEL_REASON, "incomplete", 342, 1, 70, 78 }, { LABEL_COMM, "thread", 220, 1, 14, 84 },
	{ LABEL_EVENT, "event", 220, 1, 14, 76 },
};

static void *begin(struct run *run)
{
	struct graph *graph = allocate(1, sizeof(*graph));

	stacks_init(&graph->stacks, run, true, false);
	graph->svg = &run->output.buffer;
	return graph;
}

static void cover_tree(struct graph *graph)
{
	size_t count = graph->stacks.tree.count;

	RESERVE(graph->totals, graph->capacity, count);
	memset(graph->totals + graph->count, 0, (count - graph->count) * sizeof(*graph->totals));
	graph->count = count;
}

/* A function keeps one node however it was found, so the node counts its uncertain share. */
static void collect(void *state, const struct sample *sample)
{
	struct graph *graph = state;
	const struct tree_path *path = tree_add(&graph->stacks.tree);
	uint64_t weight = weight_of(graph->stacks.run, sample);

	cover_tree(graph);
	for (size_t depth = 0; depth < path->count; depth++) {
		uint16_t method = sample->frames[path->count - 1 - depth].method;
		uint32_t caller = depth ? path->nodes[depth - 1] : path->base;

		if (method < UNWCORE_METHOD_SCAN)
			continue;
		for (uint32_t node = path->nodes[depth]; node != caller;
		     node = graph->stacks.tree.nodes[node].parent) {
			struct totals *totals = &graph->totals[node];
			uint64_t *sum = method == UNWCORE_METHOD_STITCHED ? &totals->stitched
									  : &totals->inferred;

			*sum = saturating_add(*sum, weight);
		}
	}
}

/* Weights of different events do not compare, so events share the width by their samples. */
static void measure(struct graph *graph)
{
	const struct node *nodes = graph->stacks.tree.nodes;
	struct totals *totals = graph->totals;

	for (size_t i = graph->count - 1; i > 0; i--) {
		struct totals *parent = &totals[nodes[i].parent];
		const struct tally *own = tree_tally(&graph->stacks.tree, i);

		totals[i].weight = saturating_add(totals[i].weight, own->weight);
		totals[i].samples += own->samples;
		parent->weight = saturating_add(parent->weight, totals[i].weight);
		parent->samples += totals[i].samples;
	}
	totals[TREE_ROOT].width = 1;
	for (size_t i = 0; i < graph->count; i++) {
		double left = totals[i].left;

		for (uint32_t child = nodes[i].first_child; child;
		     child = nodes[child].next_sibling) {
			double share =
				i ? (double)totals[child].weight / (double)totals[i].weight
				  : (double)totals[child].samples / (double)totals[i].samples;

			totals[child].left = left;
			totals[child].width = totals[i].width * share;
			left += totals[child].width;
		}
	}
}

/* The least width, from `least` up, that leaves at most `most` frames, or one chain's worth. */
static double least_width(const struct graph *graph, double least, size_t most)
{
	for (;;) {
		size_t count = 0;

		for (size_t i = 1; i < graph->count; i++)
			count += graph->totals[i].width >= least;
		if (count <= most || least > 0.05)
			return least;
		least *= 1.5;
	}
}

/* Visits the nodes of at least some width, each before its children. Starts zeroed but for it. */
struct walk {
	double least;
	uint32_t node;
	uint32_t depth; /* 1 for events */
};

static bool step(const struct graph *graph, struct walk *walk)
{
	const struct node *nodes = graph->stacks.tree.nodes;
	uint32_t parent = walk->node, next = nodes[parent].first_child;

	for (walk->depth++;; walk->depth--) {
		while (next && graph->totals[next].width < walk->least)
			next = nodes[next].next_sibling;
		if (next || parent == TREE_ROOT)
			break;
		next = nodes[parent].next_sibling;
		parent = nodes[parent].parent;
	}
	walk->node = next;
	output_drain(&graph->stacks.run->output);
	return next != TREE_ROOT;
}

static const struct kind *kind_of(const struct interned *label)
{
	const struct kind *kind = kinds;

	while (kind->letter != label->bytes[0])
		kind++;
	return kind;
}

static void add_colour(struct text *svg, const struct kind *kind, unsigned turn, int shade)
{
	text_printf(svg, "hsl(%u,%u%%,%d%%)", kind->hue + turn % kind->hue_range, kind->saturation,
		    (int)kind->lightness + shade);
}

static void add_label_colour(struct text *svg, const struct interned *label)
{
	add_colour(svg, kind_of(label), label->hash >> 8, (int)(label->hash % 7) - 3);
}

static void add_name(struct graph *graph, const char *name)
{
	struct text *escaped = &graph->stacks.scratch;

	escaped->size = 0;
	text_escaped(escaped, name);
	text_xml(graph->svg, escaped->bytes, escaped->size);
}

static void write_heading(struct graph *graph)
{
	const struct run *run = graph->stacks.run;
	struct text *svg = graph->svg;

	text_printf(svg, "<text id=\"heading\" x=\"%d\" y=\"29\">", MARGIN);
	add_name(graph, run->title ? run->title : "Flame graph");
	text_printf(svg,
		    "<tspan class=\"faint\" dx=\"14\">%" PRIu64 " samples, %.1f%% complete"
		    "</tspan></text>\n",
		    run->summary.samples,
		    percent(run->summary.ends[UNWCORE_END_COMPLETE], run->summary.samples));
}

static void write_legend(struct text *svg)
{
	static const char *const marks[] = { "inferred", "stitched" };
	const size_t shown_kinds = COUNT_OF(kinds) - 2;
	size_t x = MARGIN;

	for (size_t i = 0; i < shown_kinds + COUNT_OF(marks); i++) {
		const struct kind *kind = &kinds[i < shown_kinds ? i : 0];
		const char *word = i < shown_kinds ? kind->word : marks[i - shown_kinds];

		text_printf(svg,
			    "<rect x=\"%zu\" y=\"45\" width=\"22\" height=\"13\" rx=\"2\" fill=\"",
			    x);
		add_colour(svg, kind, kind->hue_range / 2, 0);
		text_string(svg, "\"/>");
		if (i >= shown_kinds)
			text_printf(
				svg,
				"<rect class=\"%s\" x=\"%zu\" y=\"45\" width=\"22\" height=\"13\"/>",
				word, x);
		text_printf(svg, "<text class=\"faint\" x=\"%zu\" y=\"56\">%s</text>\n", x + 28,
			    word);
		x += 46 + 7 * strlen(word);
	}
}

static void write_top(struct graph *graph, uint32_t rows)
{
	struct text *svg = graph->svg;

	text_printf(svg,
		    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
		    "<style>\n%s</style>\n",
		    WIDTH, TOP + rows * ROW + MARGIN, flamegraph_css);
	text_string(
		svg,
		"<defs>\n"
		"<pattern id=\"stripes\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\" "
		"patternTransform=\"rotate(45)\"><rect width=\"2.5\" height=\"6\"/></pattern>\n"
		"<pattern id=\"dots\" width=\"4\" height=\"4\" patternUnits=\"userSpaceOnUse\">"
		"<circle cx=\"2\" cy=\"2\" r=\"1\"/></pattern>\n"
		"</defs>\n"
		"<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
}

static void write_header(struct graph *graph)
{
	text_printf(graph->svg,
		    "<g id=\"header\">\n<rect class=\"paper\" width=\"100%%\" height=\"%d\"/>\n",
		    TOP - 4);
	write_heading(graph);
	write_legend(graph->svg);
	text_printf(graph->svg, "<text id=\"details\" x=\"%d\" y=\"82\"></text>\n</g>\n", MARGIN);
}

static void write_tooltip(struct graph *graph, uint32_t node, uint64_t event_weight)
{
	const struct interned *label = stacks_label(&graph->stacks, node);
	const struct totals *totals = &graph->totals[node];
	struct text *svg = graph->svg;

	text_string(svg, "<title>");
	text_xml(svg, label->bytes + 1, label->size - 1);
	text_printf(svg, " (%" PRIu64 " sample%s, %.2f%%", totals->samples,
		    totals->samples == 1 ? "" : "s",
		    100 * (double)totals->weight / (double)event_weight);
	if (label->bytes[0] != LABEL_USER)
		text_printf(svg, ", %s", kind_of(label)->word);
	if (totals->inferred)
		text_printf(svg, ", %.1f%% inferred", percent(totals->inferred, totals->weight));
	if (totals->stitched)
		text_printf(svg, ", %.1f%% stitched", percent(totals->stitched, totals->weight));
	text_string(svg, ")</title>");
}

/* As much of the label as fits, cut between characters. */
static void write_caption(struct text *svg, const struct interned *label, double x, uint32_t y,
			  double width)
{
	const char *name = label->bytes + 1;
	size_t size = label->size - 1, room = width > 8 ? (size_t)((width - 8) / CHARACTER) : 0;
	size_t shown = size <= room ? size : room - 1;

	if (room < 3)
		return;
	while ((name[shown] & 0xc0) == 0x80)
		shown--;
	text_printf(svg, "<text x=\"%.1f\" y=\"%u\">", x + 4, y + ROW - 6);
	text_xml(svg, name, shown);
	text_string(svg, shown < size ? "&#8230;</text>" : "</text>");
}

static void open_box(struct text *svg, double x, uint32_t y, double width)
{
	text_printf(svg, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" ", x, y, width,
		    ROW - 1);
}

static void write_frame(struct graph *graph, const struct walk *walk, uint64_t event_weight)
{
	const struct interned *label = stacks_label(&graph->stacks, walk->node);
	const struct totals *totals = &graph->totals[walk->node];
	double x = MARGIN + totals->left * (WIDTH - 2 * MARGIN);
	double width = totals->width * (WIDTH - 2 * MARGIN) - 0.5;
	double stitched = width * (double)totals->stitched / (double)totals->weight;
	uint32_t y = TOP + (walk->depth - 1) * ROW;
	struct text *svg = graph->svg;

	text_printf(svg, "<g class=\"%s\">", kind_of(label)->word);
	write_tooltip(graph, walk->node, event_weight);
	open_box(svg, x, y, width);
	text_string(svg, "fill=\"");
	add_label_colour(svg, label);
	text_string(svg, "\"/>");
	if (totals->stitched) {
		open_box(svg, x, y, stitched);
		text_string(svg, "class=\"stitched\"/>");
	}
	if (totals->inferred) {
		open_box(svg, x + stitched, y,
			 width * (double)totals->inferred / (double)totals->weight);
		text_string(svg, "class=\"inferred\"/>");
	}
	write_caption(svg, label, x, y, width);
	text_string(svg, "</g>\n");
}

static void write_frames(struct graph *graph)
{
	double least = least_width(graph, 1.0 / (WIDTH - 2 * MARGIN), MAX_DRAWN_FRAMES);
	uint64_t event_weight = 1;
	uint32_t rows = 0;

	for (struct walk walk = { .least = least }; step(graph, &walk);)
		if (walk.depth > rows)
			rows = walk.depth;
	write_top(graph, rows);
	text_string(graph->svg, "<g id=\"frames\">\n");
	for (struct walk walk = { .least = least }; step(graph, &walk);) {
		if (walk.depth == 1)
			event_weight = graph->totals[walk.node].weight;
		write_frame(graph, &walk, event_weight);
	}
	text_string(graph->svg, "</g>\n");
}

static void write_label_data(struct graph *graph, const struct interned *label)
{
	struct text *json = &graph->stacks.scratch;

	json->size = 0;
	text_char(json, '[');
	text_json(json, label->bytes + 1);
	text_printf(json, ",\"%s\",\"", kind_of(label)->word);
	add_label_colour(json, label);
	text_string(json, "\"]");
	text_xml(graph->svg, json->bytes, json->size);
}

/*
 * A JSON list of frames, each before its children: [label, depth, weight, samples], and then the
 * stitched and inferred weights if there are any. A label is [name, kind, colour] where it is
 * first used, and later its number among those.
 */
static void write_data(struct graph *graph)
{
	uint32_t *numbers = allocate(graph->stacks.labels.count, sizeof(*numbers)), used = 0;
	struct text *svg = graph->svg;

	text_printf(svg,
		    "<metadata id=\"data\">{\"margin\":%d,\"top\":%d,\"row\":%d,\"character\":%g,"
		    "\"frames\":[",
		    MARGIN, TOP, ROW, CHARACTER);
	for (struct walk walk = { .least = least_width(graph, 1e-6, MAX_ZOOMABLE_FRAMES) };
	     step(graph, &walk);) {
		const struct totals *totals = &graph->totals[walk.node];
		uint64_t values[] = { walk.depth - 1, totals->weight, totals->samples,
				      totals->stitched, totals->inferred };
		size_t count = totals->inferred ? 5 : totals->stitched ? 4 : 3;
		uint32_t *number = &numbers[graph->stacks.tree.nodes[walk.node].label];

		text_string(svg, used ? ",\n[" : "[");
		if (*number) {
			text_decimal(svg, *number - 1, 0, ' ');
		} else {
			*number = ++used;
			write_label_data(graph, stacks_label(&graph->stacks, walk.node));
		}
		for (size_t i = 0; i < count; i++) {
			text_char(svg, ',');
			text_decimal(svg, values[i], 0, ' ');
		}
		text_char(svg, ']');
	}
	text_string(svg, "]}</metadata>\n");
	free(numbers);
}

static void end(void *state)
{
	struct graph *graph = state;

	cover_tree(graph);
	stacks_sort(&graph->stacks);
	measure(graph);
	write_frames(graph);
	write_header(graph);
	write_data(graph);
	text_printf(graph->svg, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flamegraph_js);
	stacks_free(&graph->stacks);
	free(graph->totals);
	free(graph);
}

const struct format flamegraph_format = {
	.name = "flamegraph",
	.merges = true,
	.begin = begin,
	.begin_recording = stacks_begin_recording,
	.describe = stacks_describe,
	.condense = stacks_condense,
	.foresee = stacks_foresee,
	.collect = collect,
	.end = end,
};
