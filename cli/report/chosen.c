/* SPDX-License-Identifier: MIT */
/* Which frames the pattern of --callers, --callees or --source stands for. */
#include <stdlib.h>

#include "base/strings.h"
#include "cli/report/report.h"
#include "cli/terminal.h"
#include "replay/escape.h"
#include "replay/profile/functions.h"

#define MOST_SUGGESTIONS 8
#define WIDEST_SUGGESTION 100

/* From the worst to the best. Only the best that occurs counts. */
enum name_fit {
	FIT_NONE,
	FIT_SUGGESTION, /* the name has the pattern's text somewhere, in either case */
	FIT_PATTERN,
	FIT_WHOLE_NAME
};

struct frame_choice {
	const struct frame_pattern *pattern;
	struct uwc_profile_frames *frames;
	/* These two go by the number of a text. */
	bool *is_sampled;
	enum name_fit *fits;
	enum name_fit best;
};

/* Labels also exist for samples that the filters have left out, so this goes by the nodes. */
static void mark_sampled(struct frame_choice *choice, const struct uwc_profile *profile)
{
	for (uint32_t node = 1; node < profile->tree.nodes.count; node++) {
		const struct uwc_profile_frame *frame =
			uwc_frame_of_node(profile, choice->frames, node);

		if (uwc_is_in_chain(frame))
			choice->is_sampled[chosen_text(choice->pattern, frame)->number] = true;
	}
}

static void note_fit(struct frame_choice *choice, uint32_t text, enum name_fit fit)
{
	if (!choice->is_sampled[text])
		return;
	choice->fits[text] = UWC_MAX(choice->fits[text], fit);
	choice->best = UWC_MAX(choice->best, fit);
}

/* `label` is the frame's unfinished label, which has the names that --focus would see. */
static enum name_fit fit_of_function(const struct frame_pattern *pattern, const char *shown_name,
				     const char *label, struct uwc_text *name)
{
	struct spelt_function function = { .name = shown_name };

	if (uwc_is_function_record(label)) {
		struct uwc_profile_function record = uwc_read_function(label);

		name->size = 0;
		uwc_text_frame_name(name, record.name);
		function.name = must_string(name);
		function.mangled = record.flags & UWC_FUNCTION_MANGLED ? record.identity : NULL;
	} else if (uwc_starts_with(shown_name, UWC_GUESS_PREFIX)) {
		function.name += strlen(UWC_GUESS_PREFIX);
	}
	if (pattern_is_one_name(pattern) &&
	    (!strcmp(pattern->text, shown_name) || !strcmp(pattern->text, function.name)))
		return FIT_WHOLE_NAME;
	if (pattern_matches(pattern, &function))
		return FIT_PATTERN;
	return strcasestr(shown_name, pattern->text) ? FIT_SUGGESTION : FIT_NONE;
}

static void fit_functions(struct frame_choice *choice, const string_list *labels)
{
	struct uwc_text name = { 0 };

	for (size_t i = 0; i < labels->count; i++) {
		const struct uwc_interned *shown = choice->frames->by_label[i].name;

		note_fit(choice, shown->number,
			 fit_of_function(choice->pattern, shown->bytes, labels->items[i], &name));
	}
	uwc_text_free(&name);
}

static void fit_modules(struct frame_choice *choice, const struct uwc_module_infos *modules)
{
	struct uwc_text path = { 0 };

	for (size_t i = 0; i < modules->all.count; i++, path.size = 0) {
		struct spelt_function function = { .module = modules->all.items[i] };

		uwc_text_escaped(&path, function.module->path);

		uint32_t text = uwc_intern(&choice->frames->texts, must_string(&path), path.size);

		must_allocate(text != UWC_NOT_INTERNED);
		note_fit(choice, text,
			 pattern_matches(choice->pattern, &function) ? FIT_PATTERN
								     : FIT_SUGGESTION);
	}
	uwc_text_free(&path);
}

static int compare_lengths(const void *left, const void *right)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;

	return strlen(a) != strlen(b) ? (strlen(a) > strlen(b)) - (strlen(a) < strlen(b))
				      : strcmp(a, b);
}

/* Appends the shortest of the chosen names. Returns how many were chosen. */
static size_t list_names(struct uwc_text *text, const struct uwc_interner *texts,
			 const bool *is_chosen)
{
	string_list names = { 0 };

	for (size_t i = 0; i < texts->strings.count; i++)
		if (is_chosen[i])
			must_allocate(UWC_ARRAY_ADD(NULL, names, texts->strings.items[i]->bytes));
	if (names.count)
		qsort(names.items, names.count, sizeof(names.items[0]), compare_lengths);
	for (size_t i = 0; i < UWC_MIN(names.count, MOST_SUGGESTIONS); i++) {
		uwc_text_string(text, i ? ", '" : "'");
		add_shortened(text, names.items[i], WIDEST_SUGGESTION);
		uwc_text_char(text, '\'');
	}
	if (names.count > MOST_SUGGESTIONS)
		uwc_text_printf(text, " and %zu more", names.count - MOST_SUGGESTIONS);
	free(names.items);
	return names.count;
}

static void tell_choice(const struct frame_choice *choice, const bool *is_chosen, bool is_quiet)
{
	const struct frame_pattern *pattern = choice->pattern;
	struct uwc_text names = { 0 };
	size_t count = list_names(&names, &choice->frames->texts, is_chosen);

	if (choice->best <= FIT_SUGGESTION)
		fail("no sample has a %s '%s'%s%s",
		     pattern_is_one_name(pattern) ? "function named" : "frame that matches",
		     pattern->argument, count ? "; there are " : "", must_string(&names));
	if (pattern_is_one_name(pattern) && choice->best == FIT_PATTERN && count > 1 && !is_quiet)
		complain("'%s' stands for %s", pattern->argument, must_string(&names));
	uwc_text_free(&names);
}

bool *list_and_choose_frames(struct command_run *run, const struct frame_pattern *pattern,
			     struct uwc_profile_frames *frames)
{
	struct uwc_profile *profile = &run->profile;
	const struct uwc_module_infos *modules = &run->locations.modules;
	string_list labels = { 0 };

	for (size_t i = 0; i < profile->labels.strings.count; i++)
		must_allocate(UWC_ARRAY_ADD(NULL, labels, profile->labels.strings.items[i]->bytes));
	must(uwc_profile_list_frames(profile, &run->events, frames));

	size_t most_texts = frames->texts.strings.count + modules->all.count + 1;
	bool *is_chosen = allocate(most_texts, sizeof(bool));
	struct frame_choice choice = { pattern, frames, allocate(most_texts, sizeof(bool)),
				       .fits = allocate(most_texts, sizeof(enum name_fit)) };

	mark_sampled(&choice, profile);
	if (pattern->kind == PATTERN_MODULE)
		fit_modules(&choice, modules);
	else
		fit_functions(&choice, &labels);
	for (size_t i = 0; i < most_texts; i++)
		is_chosen[i] = choice.best != FIT_NONE && choice.fits[i] == choice.best;
	tell_choice(&choice, is_chosen, run->options->quiet);
	free(choice.is_sampled);
	free(choice.fits);
	free(labels.items);
	return is_chosen;
}
