/* SPDX-License-Identifier: MIT */
/* Parses and applies the sample filters. */
#include "cli/filter.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/strings.h"
#include "cli/clock.h"
#include "replay/profile/call_tree.h"
#include "replay/profile/event_name.h"

#define MICROSECOND 1000

static bool take_number(const char **text, uint64_t *value)
{
	const char *start = *text;

	for (*value = 0; isdigit((unsigned char)**text); ++*text)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, **text - '0', value))
			return false;
	return *text > start;
}

static bool take_char(const char **text, char wanted)
{
	if (**text != wanted)
		return false;
	++*text;
	return true;
}

/* Returns the nanoseconds in the unit that `text` starts with, by default a second. */
static uint64_t take_unit(const char **text)
{
	static const struct {
		const char *name;
		uint64_t nanoseconds;
	} units[] = { { "s", NANOSECONDS }, { "ms", 1000000 }, { "us", MICROSECOND }, { "ns", 1 } };

	for (size_t i = 0; i < UWC_COUNT(units); i++) {
		if (uwc_starts_with(*text, units[i].name)) {
			*text += strlen(units[i].name);
			return units[i].nanoseconds;
		}
	}
	return NANOSECONDS;
}

/*
 * Parses a number with an optional fraction and unit. The script format prints whole microseconds,
 * so an absolute end in seconds covers all of its microsecond.
 */
static bool take_time(const char **text, bool is_end, uint64_t *time, bool *is_relative)
{
	*is_relative = take_char(text, '+');
	if (!take_number(text, time))
		return false;

	size_t digits = take_char(text, '.') ? strspn(*text, "0123456789") : 0;
	const char *fraction = *text;

	*text += digits;

	uint64_t unit = take_unit(text);
	bool covers_microsecond = is_end && !*is_relative && unit == NANOSECONDS && digits <= 6;

	if (*time >= UINT64_MAX / unit)
		return false;
	*time *= unit;
	for (size_t i = 0; i < digits; i++)
		*time += (unit /= 10) * (uint64_t)(fraction[i] - '0');
	if (covers_microsecond)
		*time += MICROSECOND - 1;
	return true;
}

static bool add_range(range_list *list, struct number_range range)
{
	must_allocate(UWC_ARRAY_ADD(NULL, *list, range));
	return range.first <= range.last;
}

bool filter_add_numbers(range_list *list, const char *argument)
{
	do {
		struct number_range range;

		if (!take_number(&argument, &range.first))
			return false;
		range.last = range.first;
		if (take_char(&argument, '-') && !take_number(&argument, &range.last))
			return false;
		if (!add_range(list, range))
			return false;
	} while (take_char(&argument, ','));
	return !*argument;
}

bool filter_add_times(time_list *list, const char *argument)
{
	struct time_range range = { .last = UINT64_MAX };

	if (*argument != ',' &&
	    !take_time(&argument, false, &range.first, &range.is_first_relative))
		return false;
	if (!take_char(&argument, ',') ||
	    (*argument && !take_time(&argument, true, &range.last, &range.is_last_relative)))
		return false;
	must_allocate(UWC_ARRAY_ADD(NULL, *list, range));
	return !*argument &&
	       (range.first <= range.last || range.is_first_relative != range.is_last_relative);
}

struct number_range filter_times_of(const struct time_range *range, uint64_t start_time)
{
	struct number_range times = { range->first, range->last };

	/* A sample that came too late to be put in order can be older than the start. */
	if (range->is_first_relative && range->first)
		times.first = uwc_saturating_add(start_time, range->first);
	if (range->is_last_relative)
		times.last = uwc_saturating_add(start_time, range->last);
	return times;
}

bool filter_has_relative_time(const struct filter *filter)
{
	for (size_t i = 0; i < filter->times.count; i++)
		if (filter->times.items[i].is_first_relative ||
		    filter->times.items[i].is_last_relative)
			return true;
	return false;
}

static bool has_time(const time_list *list, const struct uwc_replay_sample *sample)
{
	for (size_t i = 0; i < list->count; i++) {
		struct number_range times = filter_times_of(&list->items[i], sample->start_time);

		if (sample->record.time >= times.first && sample->record.time <= times.last)
			return true;
	}
	return !list->count;
}

static bool has_number(const range_list *list, uint64_t value)
{
	for (size_t i = 0; i < list->count; i++)
		if (value >= list->items[i].first && value <= list->items[i].last)
			return true;
	return !list->count;
}

/* A name may itself hold commas, so this compares after each comma and does not split the list. */
static bool has_name(const string_list *list, const char *name, size_t size)
{
	for (size_t i = 0; i < list->count; i++) {
		for (const char *item = list->items[i]; item; item = strchr(item, ',')) {
			item += *item == ',';
			if (!strncmp(item, name, size) && (!item[size] || item[size] == ','))
				return true;
		}
	}
	return !list->count;
}

static bool has_string(const string_list *list, const char *name)
{
	return has_name(list, name, strlen(name));
}

bool filter_is_empty(const struct filter *filter)
{
	return !filter->pids.count && !filter->tids.count && !filter->cpus.count &&
	       !filter->times.count && !filter->comms.count && !filter->events.count;
}

bool filter_takes_thread(const struct filter *filter, const struct unwcore_record *record)
{
	return has_number(&filter->pids, (uint32_t)record->pid) &&
	       has_number(&filter->tids, (uint32_t)record->tid);
}

unsigned filter_refusals(const struct filter *filter, const struct uwc_replay_sample *sample)
{
	const struct unwcore_record *record = &sample->record;

	return !has_number(&filter->pids, (uint32_t)record->pid) << FILTER_PID |
	       !has_number(&filter->tids, (uint32_t)record->tid) << FILTER_TID |
	       (filter->comms.count && !has_string(&filter->comms, record->comm)) << FILTER_COMM |
	       !filter_takes_event(filter, sample->event->name) << FILTER_EVENT |
	       !has_number(&filter->cpus, record->cpu) << FILTER_CPU |
	       !has_time(&filter->times, sample) << FILTER_TIME |
	       sample->is_out_of_focus << FILTER_FOCUS | sample->is_ignored << FILTER_IGNORE;
}

bool filter_takes_sample(const struct filter *filter, const struct uwc_replay_sample *sample)
{
	return !filter_refusals(filter, sample);
}

/* The length without modifiers, as in "cycles:ppp" and "cpu-clock/freq=99/u". */
static size_t bare_event_size(const char *name)
{
	const char *colon = strrchr(name, ':');

	if (colon && !colon[1 + strspn(colon + 1, "ukhIGHpPSDWebRX")])
		return (size_t)(colon - name);
	return strcspn(name, "/");
}

static bool has_event(const string_list *list, const char *name)
{
	return has_string(list, name) || has_name(list, name, bare_event_size(name));
}

/* Whether the list has "PMU/EVENT/" or "PMU/EVENT", whatever the event's terms and modifiers. */
static bool has_pmu_and_event(const string_list *list, const struct uwc_core_event_name *core)
{
	char name[sizeof(core->pmu) + sizeof(core->event) + 1];
	size_t size = (size_t)snprintf(name, sizeof(name), "%s/%s/", core->pmu, core->event);

	return has_name(list, name, size) || has_name(list, name, size - 1);
}

bool filter_names_core(const struct filter *filter, const char *name)
{
	struct uwc_core_event_name core;

	return filter->events.count && uwc_parse_core_event_name(name, &core) &&
	       (has_event(&filter->events, name) || has_pmu_and_event(&filter->events, &core));
}

bool filter_takes_event(const struct filter *filter, const char *name)
{
	struct uwc_core_event_name core;

	if (!filter->events.count || has_event(&filter->events, name))
		return true;
	return uwc_parse_core_event_name(name, &core) &&
	       (has_event(&filter->events, core.without_pmu) ||
		has_pmu_and_event(&filter->events, &core));
}
