/* SPDX-License-Identifier: MIT */
/*
 * The flamegraph format: one SVG file, with the roots at the top. The widest frames are drawn
 * here, for viewers that run no script. flamegraph.js draws them again from a finer tree.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/run.h"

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

/* The totals of all the samples that pass through a node. */
struct node_totals {
	uint64_t weight;
	uint64_t samples;
	uint64_t stitched; /* weights */
	uint64_t inferred;
	/* As shares of the graph's width. */
	double left;
	double width;
};

struct flame_graph {
	struct command_run *run;
	struct uwc_profile *profile;
	UWC_ARRAY(struct node_totals) totals; /* by node */
	struct uwc_text *svg;
	struct uwc_text scratch;
};

static const struct frame_kind {
	char letter;
	const char *word;
	unsigned hue, hue_range, saturation, lightness;
} kinds[] = {
	{ UWC_LABEL_USER, "user", 12, 22, 92, 68 },
	{ UWC_LABEL_INLINED, "inlined", 45, 8, 88, 76 },
	{ UWC_LABEL_KERNEL, "kernel", 200, 18, 72, 72 },
	{ UWC_LABEL_JIT, "JIT", 110, 40, 48, 68 },
	{ UWC_LABEL_REASON, "incomplete", 342, 1, 70, 78 },
	{ UWC_LABEL_COMM, "thread", 220, 1, 14, 84 },
	{ UWC_LABEL_EVENT, "event", 220, 1, 14, 76 },
};

/* Unless guesses are marked, they share a node with the sure frames, so it counts their share. */
static void count_guesses(void *context, const struct uwc_call_plan *plan)
{
	struct flame_graph *graph = context;
	const struct uwc_call_tree *tree = &graph->profile->tree;
	const struct uwc_path_frame *path = plan->path->frames.items;
	size_t count = plan->sample->frame_count;

	for (size_t depth = 0; depth < count; depth++) {
		const struct unwcore_frame *frame = &plan->sample->frames[count - 1 - depth];

		if (!uwc_frame_is_guess(frame))
			continue;
		EXTEND(graph->totals, tree->nodes.count);
		/* A frame has a node for each of its inlined functions too. */
		for (uint32_t node = path[depth].node,
			      caller = depth ? path[depth - 1].node : plan->base;
		     node != caller; node = tree->nodes.items[node].parent) {
			struct node_totals *totals = &graph->totals.items[node];
			uint64_t *sum = frame->method == UNWCORE_METHOD_STITCHED
						? &totals->stitched
						: &totals->inferred;

			*sum = uwc_saturating_add(*sum, plan->weight);
		}
	}
}

static void merge_guesses(void *context, uint32_t from, uint32_t to)
{
	struct node_totals *totals = ((struct flame_graph *)context)->totals.items;

	totals[to].stitched = uwc_saturating_add(totals[to].stitched, totals[from].stitched);
	totals[to].inferred = uwc_saturating_add(totals[to].inferred, totals[from].inferred);
}

static void begin(struct command_run *run)
{
	struct flame_graph *graph = allocate(1, sizeof(*graph));

	*graph = (struct flame_graph){ run, &run->profile, .svg = &run->output.buffer };
	run->profile.visit = count_guesses;
	run->profile.merged = merge_guesses;
	run->state = run->profile.context = graph;
}

/* Weights of different events do not compare, so events share the width by their samples. */
static void measure(struct flame_graph *graph)
{
	const struct uwc_call_node *nodes = graph->profile->tree.nodes.items;
	struct node_totals *totals = graph->totals.items;

	for (size_t i = graph->totals.count - 1; i > 0; i--) {
		struct node_totals *parent = &totals[nodes[i].parent];
		const struct uwc_tally *own = uwc_call_tree_tally(&graph->profile->tree, i);

		totals[i].weight = uwc_saturating_add(totals[i].weight, own->weight);
		totals[i].samples += own->samples;
		parent->weight = uwc_saturating_add(parent->weight, totals[i].weight);
		parent->samples += totals[i].samples;
	}
	totals[UWC_ROOT_NODE].width = 1;
	for (size_t i = 0; i < graph->totals.count; i++) {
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

/* Raises `least` until at most `most` frames are that wide, but no further than 5% of the graph. */
static double least_width(const struct flame_graph *graph, double least, size_t most)
{
	for (;;) {
		size_t count = 0;

		for (size_t i = 1; i < graph->totals.count; i++)
			count += graph->totals.items[i].width >= least;
		if (count <= most || least > 0.05)
			return least;
		least *= 1.5;
	}
}

/* A walk over the nodes that are at least `least` wide, each before its children. */
struct graph_walk {
	double least;
	uint32_t node;
	uint32_t depth; /* 1 for events */
};

static bool step(const struct flame_graph *graph, struct graph_walk *walk)
{
	const struct uwc_call_node *nodes = graph->profile->tree.nodes.items;
	uint32_t parent = walk->node, next = nodes[parent].first_child;

	for (walk->depth++;; walk->depth--) {
		while (next && graph->totals.items[next].width < walk->least)
			next = nodes[next].next_sibling;
		if (next || parent == UWC_ROOT_NODE)
			break;
		next = nodes[parent].next_sibling;
		parent = nodes[parent].parent;
	}
	walk->node = next;
	output_drain(&graph->run->output);
	return next != UWC_ROOT_NODE;
}

static const struct frame_kind *kind_of(const struct uwc_interned *label)
{
	const struct frame_kind *kind = kinds;

	while (kind->letter != label->bytes[0])
		kind++;
	return kind;
}

static void add_colour(struct uwc_text *svg, const struct frame_kind *kind, unsigned turn,
		       int shade)
{
	uwc_text_printf(svg, "hsl(%u,%u%%,%d%%)", kind->hue + turn % kind->hue_range,
			kind->saturation, (int)kind->lightness + shade);
}

static void add_label_colour(struct uwc_text *svg, const struct uwc_interned *label)
{
	uint32_t hash = (uint32_t)uwc_hash(label->bytes, label->size);

	add_colour(svg, kind_of(label), hash >> 8, (int)(hash % 7) - 3);
}

static void write_legend(struct uwc_text *svg)
{
	static const char *const marks[] = { "inferred", "stitched" };
	const size_t shown_kinds = UWC_COUNT(kinds) - 2;
	size_t x = MARGIN;

	for (size_t i = 0; i < shown_kinds + UWC_COUNT(marks); i++) {
		const struct frame_kind *kind = &kinds[i < shown_kinds ? i : 0];
		const char *word = i < shown_kinds ? kind->word : marks[i - shown_kinds];

		uwc_text_printf(
			svg, "<rect x=\"%zu\" y=\"45\" width=\"22\" height=\"13\" rx=\"2\" fill=\"",
			x);
		add_colour(svg, kind, kind->hue_range / 2, 0);
		uwc_text_string(svg, "\"/>");
		if (i >= shown_kinds)
			uwc_text_printf(
				svg,
				"<rect class=\"%s\" x=\"%zu\" y=\"45\" width=\"22\" height=\"13\"/>",
				word, x);
		uwc_text_printf(svg, "<text class=\"faint\" x=\"%zu\" y=\"56\">%s</text>\n", x + 28,
				word);
		x += 46 + 7 * strlen(word);
	}
}

static void write_top(struct flame_graph *graph, uint32_t rows)
{
	struct uwc_text *svg = graph->svg;

	uwc_text_printf(svg,
			"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
			"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
			"<style>\n%s</style>\n",
			WIDTH, TOP + rows * ROW + MARGIN, flamegraph_css);
	uwc_text_string(
		svg,
		"<defs>\n"
		"<pattern id=\"stripes\" width=\"6\" height=\"6\" patternUnits=\"userSpaceOnUse\" "
		"patternTransform=\"rotate(45)\"><rect width=\"2.5\" height=\"6\"/></pattern>\n"
		"<pattern id=\"dots\" width=\"4\" height=\"4\" patternUnits=\"userSpaceOnUse\">"
		"<circle cx=\"2\" cy=\"2\" r=\"1\"/></pattern>\n"
		"</defs>\n"
		"<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
}

static void write_header(struct flame_graph *graph)
{
	const struct summary *summary = &graph->run->summary;
	const char *title = graph->run->options->title;
	struct uwc_text *svg = graph->svg, *escaped = &graph->scratch;

	uwc_text_printf(svg,
			"<g id=\"header\">\n<rect class=\"paper\" width=\"100%%\" height=\"%d\"/>\n"
			"<text id=\"heading\" x=\"%d\" y=\"29\">",
			TOP - 4, MARGIN);
	escaped->size = 0;
	uwc_text_escaped(escaped, title ? title : "Flame graph");
	uwc_text_xml(svg, escaped->bytes, escaped->size);
	uwc_text_printf(svg, "<tspan class=\"faint\" dx=\"14\">%" PRIu64 " samples, ",
			summary->samples);
	summary_say_shares(summary, svg);
	uwc_text_string(svg, "</tspan></text>\n");
	write_legend(svg);
	uwc_text_printf(svg, "<text id=\"details\" x=\"%d\" y=\"82\"></text>\n</g>\n", MARGIN);
}

static void write_tooltip(struct flame_graph *graph, uint32_t node, uint64_t event_weight)
{
	const struct uwc_interned *label = uwc_profile_label(graph->profile, node);
	const struct node_totals *totals = &graph->totals.items[node];
	struct uwc_text *svg = graph->svg;

	uwc_text_string(svg, "<title>");
	uwc_text_xml(svg, label->bytes + 1, label->size - 1);
	uwc_text_printf(svg, " (%" PRIu64 " sample%s, %.2f%%", totals->samples,
			totals->samples == 1 ? "" : "s",
			100 * (double)totals->weight / (double)event_weight);
	if (label->bytes[0] != UWC_LABEL_USER)
		uwc_text_printf(svg, ", %s", kind_of(label)->word);
	if (totals->inferred)
		uwc_text_printf(svg, ", %.1f%% inferred",
				percent(totals->inferred, totals->weight));
	if (totals->stitched)
		uwc_text_printf(svg, ", %.1f%% stitched",
				percent(totals->stitched, totals->weight));
	uwc_text_string(svg, ")</title>");
}

/* Writes as much of the label as fits, and never cuts a UTF-8 character. */
static void write_caption(struct uwc_text *svg, const struct uwc_interned *label, double x,
			  uint32_t y, double width)
{
	const char *name = label->bytes + 1;
	size_t size = label->size - 1, room = width > 8 ? (size_t)((width - 8) / CHARACTER) : 0;
	size_t shown = size <= room ? size : room - 1;

	if (room < 3)
		return;
	while ((name[shown] & 0xc0) == 0x80)
		shown--;
	uwc_text_printf(svg, "<text x=\"%.1f\" y=\"%u\">", x + 4, y + ROW - 6);
	uwc_text_xml(svg, name, shown);
	uwc_text_string(svg, shown < size ? "&#8230;</text>" : "</text>");
}

static void open_box(struct uwc_text *svg, double x, uint32_t y, double width)
{
	uwc_text_printf(svg, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" ", x, y, width,
			ROW - 1);
}

static void write_frame(struct flame_graph *graph, const struct graph_walk *walk,
			uint64_t event_weight)
{
	const struct uwc_interned *label = uwc_profile_label(graph->profile, walk->node);
	const struct node_totals *totals = &graph->totals.items[walk->node];
	double x = MARGIN + totals->left * (WIDTH - 2 * MARGIN);
	double width = totals->width * (WIDTH - 2 * MARGIN) - 0.5;
	double stitched = width * (double)totals->stitched / (double)totals->weight;
	uint32_t y = TOP + (walk->depth - 1) * ROW;
	struct uwc_text *svg = graph->svg;

	uwc_text_printf(svg, "<g class=\"%s\">", kind_of(label)->word);
	write_tooltip(graph, walk->node, event_weight);
	open_box(svg, x, y, width);
	uwc_text_string(svg, "fill=\"");
	add_label_colour(svg, label);
	uwc_text_string(svg, "\"/>");
	if (totals->stitched) {
		open_box(svg, x, y, stitched);
		uwc_text_string(svg, "class=\"stitched\"/>");
	}
	if (totals->inferred) {
		open_box(svg, x + stitched, y,
			 width * (double)totals->inferred / (double)totals->weight);
		uwc_text_string(svg, "class=\"inferred\"/>");
	}
	write_caption(svg, label, x, y, width);
	uwc_text_string(svg, "</g>\n");
}

static void write_frames(struct flame_graph *graph)
{
	double least = least_width(graph, 1.0 / (WIDTH - 2 * MARGIN), MAX_DRAWN_FRAMES);
	uint64_t event_weight = 1;
	uint32_t rows = 0;

	for (struct graph_walk walk = { .least = least }; step(graph, &walk);)
		if (walk.depth > rows)
			rows = walk.depth;
	write_top(graph, rows);
	uwc_text_string(graph->svg, "<g id=\"frames\">\n");
	for (struct graph_walk walk = { .least = least }; step(graph, &walk);) {
		if (walk.depth == 1)
			event_weight = graph->totals.items[walk.node].weight;
		write_frame(graph, &walk, event_weight);
	}
	uwc_text_string(graph->svg, "</g>\n");
}

static void write_label_data(struct flame_graph *graph, const struct uwc_interned *label)
{
	struct uwc_text *json = &graph->scratch;

	json->size = 0;
	uwc_text_char(json, '[');
	uwc_text_json(json, label->bytes + 1);
	uwc_text_printf(json, ",\"%s\",\"", kind_of(label)->word);
	add_label_colour(json, label);
	uwc_text_string(json, "\"]");
	uwc_text_xml(graph->svg, json->bytes, json->size);
}

/*
 * A JSON list of frames, each before its children: [label, depth, weight, samples], and then the
 * stitched and inferred weights if there are any. A label is [name, kind, colour] where it is
 * first used, and later its number among those.
 */
static void write_data(struct flame_graph *graph)
{
	uint32_t *numbers = allocate(graph->profile->labels.strings.count, sizeof(*numbers)),
		 used = 0;
	struct uwc_text *svg = graph->svg;

	uwc_text_printf(
		svg,
		"<metadata id=\"data\">{\"margin\":%d,\"top\":%d,\"row\":%d,\"character\":%g,"
		"\"frames\":[",
		MARGIN, TOP, ROW, CHARACTER);
	for (struct graph_walk walk = { .least = least_width(graph, 1e-6, MAX_ZOOMABLE_FRAMES) };
	     step(graph, &walk);) {
		const struct node_totals *totals = &graph->totals.items[walk.node];
		uint64_t values[] = { walk.depth - 1, totals->weight, totals->samples,
				      totals->stitched, totals->inferred };
		size_t count = totals->inferred ? 5 : totals->stitched ? 4 : 3;
		const struct uwc_interned *label = uwc_profile_label(graph->profile, walk.node);
		uint32_t *number = &numbers[label->number];

		uwc_text_string(svg, used ? ",\n[" : "[");
		if (*number) {
			uwc_text_decimal(svg, *number - 1, 0, ' ');
		} else {
			*number = ++used;
			write_label_data(graph, label);
		}
		for (size_t i = 0; i < count; i++) {
			uwc_text_char(svg, ',');
			uwc_text_decimal(svg, values[i], 0, ' ');
		}
		uwc_text_char(svg, ']');
	}
	uwc_text_string(svg, "]}</metadata>\n");
	free(numbers);
}

static void end(struct command_run *run)
{
	struct flame_graph *graph = run->state;

	EXTEND(graph->totals, run->profile.tree.nodes.count);
	must(uwc_labels_finish(&run->profile, &run->events));
	must(uwc_profile_sort_children(&run->profile));
	measure(graph);
	write_frames(graph);
	write_header(graph);
	write_data(graph);
	uwc_text_printf(graph->svg, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flamegraph_js);
	must_allocate(!graph->scratch.out_of_memory);
	uwc_text_free(&graph->scratch);
	free(graph->totals.items);
	free(graph);
}

const struct format flamegraph_format = {
	.name = "flamegraph",
	.profile =
		&(const struct unwcore_profile_options){
			.format = UNWCORE_PROFILE_FOLDED,
			.flags = UNWCORE_PROFILE_ANNOTATE | UWC_PROFILE_VERBATIM,
		},
	.begin = begin,
	.end = end,
};
