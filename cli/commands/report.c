/* SPDX-License-Identifier: MIT */
/* unwcore report: what is hot, who calls it, and which of its lines. */
#include "cli/report/report.h"
#include "cli/endings.h"

#include <stdlib.h>

#include "cli/commands/commands.h"

#define MAX_DEPTH 64

/* A section's rows, grouped by parent, and the heaviest first in each group. */
struct sorted_rows {
	const struct report_request *request;
	struct report_section *section;
	struct sorted_row *items;
	size_t count;
};

struct sorted_row {
	uint64_t parent; /* its number plus one, or 0 */
	uint64_t first_weight;
	uint64_t second_weight;
	struct shown_row shown;
};

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_rows(const void *left, const void *right)
{
	const struct sorted_row *a = left, *b = right;
	int order = compare_numbers(a->parent, b->parent);

	if (!order)
		order = compare_numbers(b->first_weight, a->first_weight);
	if (!order)
		order = compare_numbers(b->second_weight, a->second_weight);
	if (!order)
		order = strcmp(a->shown.name, b->shown.name);
	return order ? order
		     : strcmp(a->shown.row->frame->module->bytes,
			      b->shown.row->frame->module->bytes);
}

/* Shows the rows whose `parent` is this, each followed by its own. Returns how many it left out. */
static size_t show_children(const struct sorted_rows *sorted, uint64_t parent, unsigned level)
{
	struct report_section *section = sorted->section;
	size_t first = parent ? UWC_ARRAY_UP_TO(*sorted, parent - 1) : 0;
	size_t count = UWC_ARRAY_UP_TO(*sorted, parent) - first;
	size_t shown_count = UWC_MIN(count, sorted->request->most_rows);

	for (size_t i = first; i < first + shown_count; i++) {
		struct shown_row shown = sorted->items[i].shown;

		shown.level = level;
		must_allocate(UWC_ARRAY_ADD(NULL, section->shown, shown));
		if (level + 1 < sorted->request->depth)
			show_children(sorted, (uint64_t)(shown.row - section->rows.all.items) + 1,
				      level + 1);
	}
	return count - shown_count;
}

static void order_rows(const struct report_request *request, struct report_section *section,
		       struct uwc_arena *names)
{
	size_t count = section->rows.all.count;
	struct sorted_rows sorted = { request, section, allocate(count + 1, sizeof(*sorted.items)),
				      count };
	struct uwc_text name = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct report_row *row = &section->rows.all.items[i];

		name.size = 0;
		row_add_name(&name, row, request->kind);
		must_string(&name);
		sorted.items[i] = (struct sorted_row){
			.parent = row->parent == NO_ROW ? 0 : (uint64_t)row->parent + 1,
			.first_weight =
				request->sorts_by_total ? row->total.weight : row->self.weight,
			.second_weight =
				request->sorts_by_total ? row->self.weight : row->total.weight,
			.shown = { row, .name = uwc_arena_string(names, name.bytes, name.size) },
		};
		must_allocate(sorted.items[i].shown.name);
	}
	qsort(sorted.items, count, sizeof(*sorted.items), compare_rows);
	section->left_out = show_children(&sorted, 0, 0);
	free(sorted.items);
	uwc_text_free(&name);
}

static bool wants_json(const struct options *options)
{
	const char *promised = format_of_ending(options->output);

	return options->json || (promised && !strcmp(promised, "json"));
}

static void end(struct command_run *run)
{
	const struct report_request *request = run->state;
	struct uwc_profile *profile = &run->profile;
	struct uwc_profile_frames frames = { 0 };
	struct uwc_arena names = { 0 };
	section_list sections = { 0 };
	bool *is_chosen = NULL;

	if (request->pattern && run->summary.samples)
		is_chosen = list_and_choose_frames(run, request->pattern, &frames);
	else
		must(uwc_profile_list_frames(profile, &run->events, &frames));

	struct row_query query = { profile,
				   &frames,
				   .kind = request->kind,
				   .relation = request->relation,
				   .pattern = request->pattern,
				   .is_chosen = is_chosen,
				   .depth = request->depth };

	for (size_t i = 0; i < profile->event_nodes.count; i++) {
		if (!(query.event_node = profile->event_nodes.items[i]))
			continue;

		struct report_section section = {
			uwc_frame_of_node(profile, &frames, query.event_node)->name->bytes,
			.counts_time = run_counts_time(run, i),
			.times = &run->summary.times,
		};

		rows_add_up(&query, &section.rows);
		order_rows(request, &section, &names);
		must_allocate(UWC_ARRAY_ADD(NULL, sections, section));
	}
	(wants_json(run->options) ? write_json : write_tables)(run, request, &sections);
	for (size_t i = 0; i < sections.count; i++) {
		free(sections.items[i].rows.all.items);
		free(sections.items[i].shown.items);
	}
	free(sections.items);
	free(is_chosen);
	uwc_arena_clear(&names);
	uwc_profile_frames_free(&frames);
}

static enum row_kind kind_named(const char *word)
{
	static const char *const words[] = {
		[ROW_FUNCTION] = "function", [ROW_MODULE] = "module", [ROW_THREAD] = "thread",
		[ROW_FILE] = "file",	     [ROW_LINE] = "line",
	};

	for (size_t i = 0; i < UWC_COUNT(words); i++)
		if (!strcmp(word, words[i]))
			return (enum row_kind)i;
	fail_usage("--by takes function, module, thread, file or line, not '%s'", word);
}

static void take_function(const struct options *options, struct report_request *request)
{
	const struct {
		const char *option, *argument;
	} given[] = { [ROWS_OF_CHOSEN] = { "source", options->source },
		      [ROWS_OF_CALLERS] = { "callers", options->callers },
		      [ROWS_OF_CALLEES] = { "callees", options->callees } };

	for (size_t i = 0; i < UWC_COUNT(given); i++) {
		if (!given[i].argument)
			continue;
		if (request->pattern)
			fail_usage("give only one of --callers, --callees and --source");
		request->pattern = pattern_new(given[i].option, given[i].argument);
		request->relation = (enum row_relation)i;
	}
	if (options->depth &&
	    (request->kind == ROW_THREAD || !(options->callers || options->callees)))
		fail_usage("--depth needs --callers or --callees, and no --by thread");
	if (options->source && request->kind != ROW_LINE)
		fail_usage("--source lists lines, so it takes no other --by");
}

static struct report_request read_request(const struct options *options)
{
	uint64_t top = options->top ? option_number("--top", options->top, 0, UINT32_MAX) : 0;
	struct report_request request = {
		.kind = options->by	  ? kind_named(options->by)
			: options->source ? ROW_LINE
					  : ROW_FUNCTION,
		.depth =
			options->depth ? option_number("--depth", options->depth, 1, MAX_DEPTH) : 1,
		.most_rows = top ? top : SIZE_MAX,
		.fits_height = !options->top,
	};

	take_function(options, &request);
	if (options->sort && strcmp(options->sort, "self") != 0 &&
	    strcmp(options->sort, "total") != 0)
		fail_usage("--sort takes self or total, not '%s'", options->sort);
	request.sorts_by_total =
		options->sort ? !strcmp(options->sort, "total")
			      : (request.pattern || weighs_time(options)) && !wants_json(options);
	if ((request.kind == ROW_FILE || request.kind == ROW_LINE) && options->no_symbols)
		fail_usage("files and lines need the symbols that --no-symbols leaves out");
	return request;
}

static enum status run_report(const struct options *options)
{
	struct report_request request = read_request(options);
	bool has_sources = request.kind == ROW_FILE || request.kind == ROW_LINE;
	struct unwcore_profile_options profile = {
		.format = UNWCORE_PROFILE_FOLDED,
		.flags = UWC_PROFILE_MODULES | (has_sources ? UWC_PROFILE_SOURCES : 0) |
			 (request.kind == ROW_THREAD ? UNWCORE_PROFILE_SPLIT_THREADS : 0),
	};
	struct format format = { wants_json(options) ? "json" : "text", .has_lines = has_sources,
				 .profile = &profile, .end = end };
	struct command_run run = { options, &format, .state = &request };
	enum status status = run_recordings(&run);

	pattern_free(request.pattern);
	return status;
}

const struct command report_command = {
	.name = "report",
	.summary = "show what is hot, who calls it, and which of its lines",
	.operands = "[FILE|DIR|-]...",
	.about = "Shows a table of self and total weight. Self is that of the samples in the\n"
		 "function itself, and total also has those in what it calls.\n",
	.examples = "  unwcore report\n"
		    "  unwcore report --by module perf.data\n"
		    "  unwcore report --callers malloc --depth 3\n"
		    "  unwcore report --source parse_line\n",
	.groups = OPTIONS_REPORT | OPTIONS_PROFILE | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_SKEW |
		  OPTIONS_CHAINS | OPTIONS_NAMES | OPTIONS_FILTER | OPTIONS_RUN | OPTIONS_CORE,
	.run = run_report,
};
