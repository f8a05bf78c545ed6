/* SPDX-License-Identifier: MIT */
/* Applies the filters to time instead of samples, and says what a recording lacks. */
#include "cli/waiting.h"

#include "cli/run.h"
#include "cli/terminal.h"
#include "input/perfdata/switches.h"

#define RECORD_AS_ROOT                                                                             \
	"perf record -e context-switches/period=1/ -e cpu-clock --switch-events --call-graph dwarf"
#define RECORD_AS_USER                                                                             \
	"perf record -e cpu-clock:u --switch-events --call-graph dwarf --user-callchains"

static const struct filter *filter_of(const void *run)
{
	return &((const struct command_run *)run)->options->filter;
}

/* A sample that the other filters refuse may still begin a wait that they take. */
static enum uwc_selection select_thread(void *run, const struct uwc_replay_sample *sample,
					const struct unwcore_sample *raw)
{
	(void)raw;
	return filter_takes_thread(filter_of(run), &sample->record) ? UWC_SELECTED : UWC_SKIPPED;
}

static bool takes_timed(void *run, const struct uwc_replay_sample *sample)
{
	return !(filter_refusals(filter_of(run), sample) &
		 ~(1U << FILTER_EVENT | 1U << FILTER_TIME));
}

static bool prefers_event(void *run, const char *name)
{
	return filter_takes_event(filter_of(run), name);
}

/* Of the ranges that reach past `from`, the part from there on of the one that starts first. */
static struct number_range next_range(const time_list *times, uint64_t start_time, uint64_t from)
{
	struct number_range next = { UINT64_MAX, UINT64_MAX };

	for (size_t i = 0; i < times->count; i++) {
		struct number_range range = filter_times_of(&times->items[i], start_time);

		range.first = UWC_MAX(range.first, from);
		if (range.first < range.last && range.first < next.first)
			next = range;
	}
	return next;
}

static uint64_t clip(void *run, uint64_t start_time, uint64_t *from, uint64_t to)
{
	const time_list *times = &filter_of(run)->times;
	struct number_range range = next_range(times, start_time, *from);
	uint64_t inside = 0;

	for (*from = range.first; range.first < to;
	     range = next_range(times, start_time, range.last))
		inside += UWC_MIN(range.last, to) - range.first;
	return inside;
}

static const char *weight_name(const struct options *options)
{
	return options->weight == WEIGHT_WALL ? "wall" : "off-cpu";
}

void waiting_prepare(struct command_run *run)
{
	const struct options *options = run->options;
	struct uwc_replay_settings *settings = &run->settings;

	settings->weight =
		options->weight == WEIGHT_WALL ? UNWCORE_WEIGHT_WALL : UNWCORE_WEIGHT_OFF_CPU;
	if (filter_is_empty(&options->filter))
		return;
	settings->select = select_thread;
	settings->takes_timed = takes_timed;
	settings->prefers_event = prefers_event;
	settings->clip = options->filter.times.count ? clip : NULL;
}

void waiting_check_format(const struct options *options, const struct format *format)
{
	if (weighs_time(options) && !format->profile)
		fail_usage(
			"--weight %s needs an output that adds up, such as --format folded, not %s",
			weight_name(options), format->name);
}

void waiting_fail(const struct command_run *run)
{
	if (run->summary.causes.is_by_unwcore)
		fail("%s: --weight %s needs to know when threads leave a CPU and come back; record with --wall",
		     run->recording, weight_name(run->options));
	fail("%s: --weight %s needs to know when threads leave a CPU and come back. As root, "
	     "record with '" RECORD_AS_ROOT "'. An ordinary user gets the waits without their "
	     "stacks from '" RECORD_AS_USER "'",
	     run->recording, weight_name(run->options));
}

bool waiting_has_switch_samples(const struct options *options, const unwcore_reader *reader)
{
	struct unwcore_event event = { .size = sizeof(event) };

	for (uint32_t i = 0; unwcore_reader_get_event(reader, i, &event) >= 0; i++) {
		enum uwc_event_role role = uwc_reader_event_role(reader, i);

		if ((role == UWC_ROLE_CONTEXT_SWITCH || role == UWC_ROLE_SCHED_SWITCH) &&
		    filter_takes_event(&options->filter, event.name))
			return true;
	}
	return false;
}

static void add_time(uint64_t *total, const struct uwc_replay_sample *sample)
{
	*total = uwc_saturating_add(*total, sample->record.period);
}

void time_totals_add(struct time_totals *totals, const struct uwc_replay_sample *sample)
{
	if (sample->timed_flags & UWC_TIMED_UNPLACED)
		add_time(&totals->sums_left_out, sample);
	if (!sample->is_selected)
		return;
	add_time(&totals->all, sample);
	add_time(&totals->by_state[sample->state], sample);
	if (sample->timed_flags & UWC_TIMED_NO_STACK)
		add_time(sample->state ? &totals->waits_without_stack : &totals->runs_without_stack,
			 sample);
	if (sample->timed_flags & UWC_TIMED_FIRST_WAIT)
		add_time(&totals->first_waits, sample);
	if (sample->timed_flags & UWC_TIMED_UPPER_BOUND)
		add_time(&totals->upper_bounds, sample);
}

/* Says nothing of a share that would be printed as 0. */
static void say_share(const struct time_totals *totals, uint64_t part, const char *what,
		      struct uwc_text *text)
{
	if (percent(part, totals->all) >= 0.05)
		uwc_text_printf(text, "  %.1f%% %s\n", percent(part, totals->all), what);
}

static const char *why_waits_lack_stacks(const struct time_totals *totals, bool is_by_unwcore)
{
	if (totals->waits_without_stack == totals->all - totals->by_state[UNWCORE_THREAD_RUNNING])
		return is_by_unwcore
			       ? "is waiting without a stack, since no switch was sampled; that takes "
				 "kernel.perf_event_paranoid=1, and a wait that begins during the recording"
			       : "is waiting without a stack, since no switch was sampled; as root, add "
				 "-e context-switches/period=1/";
	/* Lost records also leave waits without samples, and they leave upper bounds. */
	if (!is_by_unwcore && totals->first_waits < totals->waits_without_stack / 2 &&
	    !totals->upper_bounds)
		return "is waiting without a stack, since only some switches were sampled; record "
		       "with -e context-switches/period=1/";
	return "is waiting without a stack: before a thread's first run, or after a switch that was "
	       "not sampled";
}

void time_totals_say(const struct time_totals *totals, bool is_by_unwcore, struct uwc_text *text)
{
	const char *lead_in = ":";

	if (totals->all) {
		uwc_text_string(text, "  ");
		add_duration(text, totals->all, 0);
		uwc_text_string(text, " of the threads' time");
	}
	for (uint32_t state = 0; state < UWC_THREAD_STATES; state++) {
		if (!totals->by_state[state])
			continue;
		uwc_text_printf(text, "%s %.1f%% %s", lead_in,
				percent(totals->by_state[state], totals->all),
				uwc_state_names[state].word);
		lead_in = ",";
	}
	uwc_text_string(text, totals->all ? "\n" : "");
	say_share(totals, totals->waits_without_stack, why_waits_lack_stacks(totals, is_by_unwcore),
		  text);
	say_share(totals, totals->runs_without_stack,
		  "is [running] without a stack, for want of a sample of cpu-clock or cycles there",
		  text);
	say_share(totals, totals->upper_bounds,
		  is_by_unwcore
			  ? "is of waits that may have been shorter, since records were lost"
			  : "is of waits that may have been shorter, since records were lost or "
			    "--switch-events was not given",
		  text);
	if (totals->sums_left_out) {
		uwc_text_string(text, "  --time leaves out ");
		add_duration(text, totals->sums_left_out, 0);
		uwc_text_string(text, " that perf's --off-cpu recorded without times\n");
	}
}
