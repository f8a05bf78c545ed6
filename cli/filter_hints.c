/* SPDX-License-Identifier: MIT */
/*
 * Samples are grouped by the set of filters that refuse them. The samples of a group pass all the
 * other filters, so their values are a hint that works with the rest of the command line as it is.
 */
#include "cli/filter_hints.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/clock.h"
#include "cli/formats/format.h"
#include "cli/shell_word.h"
#include "replay/profile/call_tree.h"

#define MAX_VALUES_SHOWN 20

static const char *const option_names[FILTER_KINDS] = {
	[FILTER_PID] = "--pid",	    [FILTER_TID] = "--tid", [FILTER_COMM] = "--comm",
	[FILTER_EVENT] = "--event", [FILTER_CPU] = "--cpu", [FILTER_TIME] = "--time",
};

struct counted_value {
	const char *text;
	uint64_t samples;
};

/* The distinct arguments that one option could take, in the order in which they were seen. */
struct seen_values {
	struct uwc_interner texts;
	UWC_ARRAY(struct counted_value) counted;
};

struct refused_samples {
	struct seen_values values[FILTER_KINDS]; /* but for times */
	struct number_range times;
	bool are_times_relative; /* as the user's are */
	bool has_times;
};

static void count_text(struct seen_values *values, const char *text)
{
	uint32_t number = uwc_intern(&values->texts, text, strlen(text));

	must_allocate(number != UWC_NOT_INTERNED);
	EXTEND(values->counted, (size_t)number + 1);
	values->counted.items[number].text = values->texts.strings.items[number]->bytes;
	values->counted.items[number].samples++;
}

static void count_number(struct seen_values *values, uint32_t number)
{
	char text[sizeof("4294967295")];

	snprintf(text, sizeof(text), "%" PRIu32, number);
	count_text(values, text);
}

static void note_time(struct refused_samples *refused, const struct uwc_replay_sample *sample)
{
	uint64_t time = sample->record.time;

	refused->has_times |= time != 0;
	if (refused->are_times_relative)
		time -= UWC_MIN(time, sample->start_time);
	refused->times.first = UWC_MIN(refused->times.first, time);
	refused->times.last = UWC_MAX(refused->times.last, time);
}

void filter_hints_add(struct filter_hints *hints, const struct filter *filter,
		      const struct uwc_replay_sample *sample)
{
	/* A timed sample is selected whatever --event names. */
	hints->has_passing_sample |= sample->is_selected && uwc_is_timed(sample);
	if (hints->has_passing_sample)
		return;

	const struct unwcore_record *record = &sample->record;
	unsigned kinds =
		filter_refusals(filter, sample) & ~((unsigned)uwc_is_timed(sample) << FILTER_EVENT);
	struct refused_samples *refused = hints->refused[kinds];

	hints->has_passing_sample = !kinds;
	if (!refused) {
		refused = hints->refused[kinds] = allocate(1, sizeof(*refused));
		refused->times.first = UINT64_MAX;
		refused->are_times_relative = filter_has_relative_time(filter);
	}
	if (kinds & 1 << FILTER_PID)
		count_number(&refused->values[FILTER_PID], (uint32_t)record->pid);
	if (kinds & 1 << FILTER_TID)
		count_number(&refused->values[FILTER_TID], (uint32_t)record->tid);
	if (kinds & 1 << FILTER_COMM)
		count_text(&refused->values[FILTER_COMM], record->comm);
	if (kinds & 1 << FILTER_EVENT)
		count_text(&refused->values[FILTER_EVENT], sample->event->name);
	if (kinds & 1 << FILTER_CPU && record->cpu != UNWCORE_CPU_UNKNOWN)
		count_number(&refused->values[FILTER_CPU], record->cpu);
	note_time(refused, sample);
}

static int compare_busiest_first(const void *left, const void *right)
{
	const struct counted_value *a = left, *b = right;

	if (a->samples != b->samples)
		return a->samples > b->samples ? -1 : 1;
	return strverscmp(a->text, b->text);
}

/*
 * Appends the busiest values as one argument, and returns how many are left out. The busiest values
 * of two options may have no sample in common, so with `keeps_first` the first sample's is kept.
 */
static size_t add_values(struct uwc_text *text, struct seen_values *values, bool keeps_first)
{
	size_t count = values->counted.count, shown = UWC_MIN(count, MAX_VALUES_SHOWN);
	struct uwc_text list = { 0 };

	qsort(values->counted.items + keeps_first, count - keeps_first,
	      sizeof(struct counted_value), compare_busiest_first);
	for (size_t i = 0; i < shown; i++)
		uwc_text_printf(&list, "%s%s", i ? "," : "", values->counted.items[i].text);
	write_shell_word(text, must_string(&list));
	uwc_text_free(&list);
	return count - shown;
}

static void add_seconds(struct uwc_text *text, uint64_t time)
{
	uwc_text_printf(text, "%" PRIu64 ".%06" PRIu64, time / NANOSECONDS,
			time % NANOSECONDS / 1000);
}

static void add_times(struct uwc_text *text, const struct refused_samples *refused)
{
	bool is_relative = refused->are_times_relative;

	uwc_text_string(text, is_relative ? "+" : "");
	add_seconds(text, refused->times.first);
	uwc_text_string(text, is_relative ? ",+" : ",");
	/* A relative end is exact, so it is rounded up. */
	add_seconds(text, uwc_saturating_add(refused->times.last, is_relative ? 999 : 0));
}

static bool has_values(const struct refused_samples *refused, enum filter_kind kind)
{
	return kind == FILTER_TIME ? refused->has_times : refused->values[kind].counted.count;
}

static void say_group(struct refused_samples *refused, unsigned kinds, struct uwc_text *text)
{
	const char *lead_in = " with";
	size_t left_out = 0;

	uwc_text_string(text, "  there are samples");
	for (enum filter_kind kind = 0; kind < FILTER_KINDS; kind++) {
		if (!(kinds & 1 << kind) || !has_values(refused, kind))
			continue;
		uwc_text_printf(text, "%s %s ", lead_in, option_names[kind]);
		lead_in = "";
		if (kind == FILTER_TIME)
			add_times(text, refused);
		else
			left_out += add_values(text, &refused->values[kind], kinds != 1U << kind);
	}
	if (left_out)
		uwc_text_printf(text, " (and %zu more)", left_out);
	if (kinds & 1 << FILTER_CPU && !has_values(refused, FILTER_CPU))
		uwc_text_string(text, " without --cpu (it needs perf record --sample-cpu)");
	if (kinds & 1 << FILTER_TIME && !has_values(refused, FILTER_TIME))
		uwc_text_string(text, " without --time (their times were not recorded)");
	if (kinds & 1 << FILTER_FOCUS)
		uwc_text_string(text, " without --focus");
	if (kinds & 1 << FILTER_IGNORE)
		uwc_text_string(text, " without --ignore");
	uwc_text_char(text, '\n');
	if (kinds == 1 << FILTER_TIME && refused->has_times && !refused->are_times_relative)
		uwc_text_string(text,
				"  to count from the recording's start, put + before each time, "
				"as in --time +1,+2\n");
}

bool filter_hints_print(const struct filter_hints *hints, bool with_heading)
{
	struct uwc_text text = { 0 };

	if (hints->has_passing_sample)
		return false;
	for (int changes = 1; !text.size && changes <= FILTER_KINDS; changes++)
		for (unsigned kinds = 0; kinds < UWC_COUNT(hints->refused); kinds++)
			if (hints->refused[kinds] && __builtin_popcount(kinds) == changes)
				say_group(hints->refused[kinds], kinds, &text);
	if (!text.size)
		return false;
	if (with_heading)
		complain("no sample passes the filters");
	fputs(must_string(&text), stderr);
	uwc_text_free(&text);
	return true;
}

void filter_hints_free(struct filter_hints *hints)
{
	for (size_t i = 0; i < UWC_COUNT(hints->refused); i++) {
		for (size_t kind = 0; hints->refused[i] && kind < FILTER_KINDS; kind++) {
			uwc_interner_free(&hints->refused[i]->values[kind].texts);
			free(hints->refused[i]->values[kind].counted.items);
		}
		free(hints->refused[i]);
	}
}
