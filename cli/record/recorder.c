/* SPDX-License-Identifier: MIT */
/* Sets a recording up, and runs the loop that waits for rings, the pipe and signals. */
#include "cli/record/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/progress.h"
#include "cli/record/collector.h"
#include "cli/record/existing.h"
#include "cli/record/interrupts.h"
#include "cli/record/overload.h"
#include "cli/record/preamble.h"
#include "cli/resources.h"

#define MILLISECOND INT64_C(1000000)
/* A round ends when a ring has filled by a quarter, but within these bounds. */
#define SHORTEST_ROUND_MILLISECONDS 10
#define LONGEST_ROUND_MILLISECONDS 100

enum {
	POLLED_SIGNALS,
	POLLED_PIPE,
	POLLED_RINGS
};

struct live_recorder {
	const struct options *options;
	struct chosen_events events;
	struct rings rings;
	struct recorded_tasks tasks;
	struct program program;
	struct interrupts interrupts;
	struct backlog backlog;
	struct collector collector;
	struct overload overloads[EVENT_ROLES];
	int_list pids; /* of -p; a program then only sets the duration */
	atomic_bool has_failed;
	bool has_left_children; /* they were still running when the program exited */
	int replay_ended;	/* an eventfd */
	pthread_t thread;
};

/* For wait_after_failure(), which takes no context. */
static struct live_recorder *running;

static bool is_attached(const struct live_recorder *recorder)
{
	return recorder->pids.count > 0;
}

static int_list parse_pids(const string_list *arguments)
{
	int_list pids = { 0 };

	for (size_t i = 0; i < arguments->count; i++) {
		char *copy = strdup(arguments->items[i]);

		must_allocate(copy);
		for (char *rest = copy; rest;) {
			int pid = (int)option_number("-p", strsep(&rest, ","), 1, INT32_MAX);

			must_allocate(UWC_ARRAY_ADD(NULL, pids, process_of_thread(pid)));
		}
		free(copy);
	}
	return pids;
}

static bool has_kernel_frames(const struct live_recorder *recorder)
{
	return !recorder->events.by_role[recorder->events.count - 1].attr.exclude_kernel;
}

struct live_recorder *recorder_open(const struct options *options)
{
	struct live_recorder *recorder = allocate(1, sizeof(*recorder));
	int_list cpus = online_cpus();

	recorder->options = options;
	recorder->pids = parse_pids(&options->recorded_pids);
	choose_events(options, &cpus, &recorder->events);
	if (options->operand_count)
		program_fork(&recorder->program, options->operands);
	plan_descriptors();
	rings_open(&recorder->rings, &recorder->events, &cpus);
	if (is_attached(recorder))
		tasks_attach(&recorder->tasks, &recorder->pids, &recorder->events,
			     &recorder->rings);
	else
		tasks_follow_program(&recorder->tasks, recorder->program.pid, &recorder->events,
				     &recorder->rings);
	free(cpus.items);

	int input = backlog_open(&recorder->backlog);

	recorder->replay_ended = eventfd(0, EFD_CLOEXEC);
	if (recorder->replay_ended < 0 || dup2(input, STDIN_FILENO) < 0)
		fail("cannot record: %s", strerror(errno));
	close(input);
	interrupts_begin(&recorder->interrupts);
	recorder->collector.events = &recorder->events;
	recorder->collector.rings = &recorder->rings;
	recorder->collector.backlog = &recorder->backlog;
	recorder->collector.saver = saver_start(options, has_kernel_frames(recorder));
	collector_init(&recorder->collector);
	return recorder;
}

void recorder_configure_store(struct live_recorder *recorder, struct unwcore_store_options *wanted)
{
	saver_configure_store(recorder->collector.saver, wanted);
}

static bool is_over(struct live_recorder *recorder)
{
	return recorder->has_failed || recorder->program.has_ended ||
	       interrupts_end_recording(&recorder->interrupts, &recorder->program) ||
	       (is_attached(recorder) && tasks_have_ended(&recorder->tasks));
}

static int pipe_if_needed(const struct live_recorder *recorder)
{
	return backlog_is_empty(&recorder->backlog) ? -1 : recorder->backlog.fd;
}

/* Returns whether a ring of samples wants draining. */
static bool wait_for_work(struct live_recorder *recorder, struct pollfd *polled, int64_t deadline)
{
	const struct rings *rings = &recorder->rings;
	int64_t left = deadline - monotonic_nanoseconds();
	bool has_samples = false;

	polled[POLLED_SIGNALS] = (struct pollfd){ recorder->interrupts.fd, POLLIN, 0 };
	polled[POLLED_PIPE] = (struct pollfd){ pipe_if_needed(recorder), POLLOUT, 0 };
	for (size_t i = 0; i < rings->all.count; i++)
		polled[POLLED_RINGS + i] = (struct pollfd){ rings->all.items[i].fd, POLLIN, 0 };
	poll(polled, POLLED_RINGS + rings->all.count, left > 0 ? (int)(left / MILLISECOND) + 1 : 0);
	for (size_t i = 0; i < rings->all.count; i++)
		has_samples |= polled[POLLED_RINGS + i].revents &&
			       rings->all.items[i].role != EVENT_SIDE_BAND;
	return has_samples;
}

static void empty_rings(struct live_recorder *recorder, int64_t now)
{
	for (enum event_role role = EVENT_MAIN; role < recorder->events.count; role++)
		overload_check(&recorder->overloads[role], role, &recorder->rings, &recorder->tasks,
			       now);
	collect_all(&recorder->collector);
}

static void record(struct live_recorder *recorder)
{
	struct collector *collector = &recorder->collector;
	struct pollfd *polled = allocate(POLLED_RINGS + recorder->rings.all.count, sizeof(*polled));
	int64_t start = monotonic_nanoseconds(), round_start = start;

	while (!is_over(recorder)) {
		int64_t deadline = round_start + LONGEST_ROUND_MILLISECONDS * MILLISECOND;
		bool has_samples = wait_for_work(recorder, polled, deadline);
		int64_t now = monotonic_nanoseconds();
		bool ends_round = now >= deadline ||
				  (has_samples &&
				   now >= round_start + SHORTEST_ROUND_MILLISECONDS * MILLISECOND);

		if (has_samples || ends_round)
			empty_rings(recorder, now);
		else
			collect_side_band(collector);
		if (ends_round) {
			collector_end_round(collector);
			round_start = monotonic_nanoseconds();
			progress_show_recording(collector->samples, now - start);
		}
		/* Side-band records wait for the round, so that each does not wake the replay. */
		if (has_samples || ends_round || polled[POLLED_PIPE].revents)
			backlog_send(&recorder->backlog);
		if (polled[POLLED_SIGNALS].revents)
			interrupts_handle(&recorder->interrupts, &recorder->program);
	}
	free(polled);
	progress_clear();
	recorder->has_left_children = !is_attached(recorder) && recorder->program.has_ended &&
				      !tasks_have_ended(&recorder->tasks);
	tasks_enable(&recorder->tasks, false);
	collector_finish(collector, &recorder->tasks);
}

/* Sends the rest of the backlog, and tends to signals until the replay and the program are done. */
static void wind_down(struct live_recorder *recorder)
{
	struct pollfd polled[] = { { .fd = recorder->interrupts.fd, .events = POLLIN },
				   { .fd = recorder->replay_ended, .events = POLLIN },
				   { .fd = recorder->backlog.fd, .events = POLLOUT } };
	struct pollfd *replay = &polled[1], *pipe = &polled[2];

	while (replay->fd >= 0 || program_is_running(&recorder->program)) {
		poll(polled, UWC_COUNT(polled), -1);
		interrupts_handle(&recorder->interrupts, &recorder->program);
		if (replay->revents)
			replay->fd = -1;
		if (!pipe->revents)
			continue;
		backlog_send(&recorder->backlog);
		if (backlog_is_empty(&recorder->backlog)) {
			backlog_close(&recorder->backlog);
			pipe->fd = -1;
		}
	}
}

static void *run(void *recorder)
{
	record(recorder);
	wind_down(recorder);
	return NULL;
}

/*
 * If the recorder left at once, the shell would take the terminal back from a program that is still
 * using it, and a script would go on too early. The recorder's thread still passes signals on.
 */
static int wait_after_failure(int status)
{
	struct program program = { .pid = running->program.pid, .name = running->program.name };

	running->has_failed = true;
	program_check(&program);
	if (status != STATUS_DONE && program_is_running(&program))
		complain("the recording has ended; waiting for %s to exit", program.name);
	program_wait(&program);
	progress_clear();
	return status != STATUS_DONE ? status : program_exit_status(&program);
}

void recorder_start(struct live_recorder *recorder, unwcore_store *store)
{
	struct uwc_text *out = &recorder->backlog.newer;

	saver_serve_store(recorder->collector.saver, store);
	add_preamble(out, &recorder->events, recorder->options,
		     saver_start_date(recorder->collector.saver));
	if (has_kernel_frames(recorder))
		add_kernel_mappings(out, &recorder->events);
	if (is_attached(recorder)) {
		uint64_t start_time = (uint64_t)monotonic_nanoseconds();

		tasks_enable(&recorder->tasks, true);
		add_running_processes(&recorder->collector, &recorder->pids, start_time);
	}
	end_record(out, begin_record(out, UWC_RECORD_FINISHED_INIT, 0));
	backlog_send(&recorder->backlog);
	if (!recorder->options->quiet)
		progress_enable_for_recording();
	if (recorder->program.pid)
		program_release(&recorder->program);

	int error = pthread_create(&recorder->thread, NULL, run, recorder);

	if (error)
		fail("cannot start a thread: %s", strerror(error));
	running = recorder;
	if (!is_attached(recorder))
		before_early_exit(wait_after_failure);
}

static void report_dumps(const struct live_recorder *recorder)
{
	const struct collector *collector = &recorder->collector;
	const struct chosen_event *event = &recorder->events.by_role[EVENT_MAIN];

	if (event->has_short_dumps)
		complain("dumps were limited to %" PRIu32 " bytes, so that the ring buffers held "
			 "enough of them; %s",
			 event->attr.sample_stack_user,
			 recorder->rings.are_cramped ? "raise 'ulimit -l', or lower -F"
						     : "lower -F");
	if (collector->shortened_dumps)
		complain("the dumps of %" PRIu64 " of %" PRIu64 " samples were shortened, since "
			 "the recorder fell behind; lower -F%s",
			 collector->shortened_dumps, collector->samples,
			 strcmp(recorder->options->format, "perf") != 0
				 ? ", or write a perf.data and replay that"
				 : "");
}

static void report(const struct live_recorder *recorder)
{
	const struct options *options = recorder->options;

	report_dumps(recorder);
	if (recorder->has_left_children)
		complain("the recording ended with %s, whose children were still running; keep "
			 "them in the foreground, or record them with -p",
			 recorder->program.name);
	else if (!recorder->collector.samples)
		complain("no sample was taken: %s%s",
			 options->event ? "the event was too rare" : "the program hardly ran",
			 is_attached(recorder) ? ""
					       : ", or the command has privileges, as sudo does");
	if (recorder->events.is_kernel_denied || (options->wall && !has_kernel_frames(recorder)))
		complain("time in the kernel was not sampled%s; that takes "
			 "'sudo sysctl kernel.perf_event_paranoid=1'",
			 options->wall ? ", and waits have no stacks" : "");
	if (options->output)
		complain("wrote %s", options->output);
	program_report(&recorder->program);
}

int recorder_finish(struct live_recorder *recorder)
{
	/* If the replay has ended early, the pipe must not stay full. */
	close(STDIN_FILENO);
	eventfd_write(recorder->replay_ended, 1);
	pthread_join(recorder->thread, NULL);
	before_early_exit(NULL);
	saver_finish(recorder->collector.saver);
	if (!recorder->options->quiet)
		report(recorder);

	int status = program_exit_status(&recorder->program);

	program_reap(&recorder->program);
	tasks_free(&recorder->tasks);
	free(recorder->pids.items);
	rings_close(&recorder->rings);
	backlog_close(&recorder->backlog);
	close(recorder->replay_ended);
	free(recorder);
	return status;
}
