// SPDX-License-Identifier: MIT
// Samples a program that runs freely, for programs too large to step all the way.
#include "timer.h"

#include <signal.h>
#include <sys/wait.h>

#include "util.h"

/* False if a signal came instead. It is sent again, for when the program runs freely. */
static bool step(const struct tracee *tracee, struct thread *thread)
{
	struct shadow unused = { 0 };
	int status = 0;

	if (!tracee_step(thread->tid, 0) || waitpid(thread->tid, &status, 0) < 0 ||
	    !WIFSTOPPED(status))
		die("the program ended during a skid");
	if (WSTOPSIG(status) != SIGTRAP) {
		kill(thread->tid, WSTOPSIG(status));
		return false;
	}
	thread_advance(thread, tracee, &unused);
	shadow_free(&unused);
	thread->top = NULL;
	/* An interrupt can come between any two rounds of a long `rep`. */
	thread->repeats = 0;
	return true;
}

/* An interrupt that is due comes before a system call or a signal does. */
static void take_sample(const struct tracee *tracee, struct thread *thread,
			struct recorder *recorder)
{
	thread->branch_count = 0;
	recorder_scan_maps(recorder);
	recorder_observe(recorder, thread);
	while (recorder_awaits_interrupt(recorder) && thread->next != INSN_SYSCALL &&
	       step(tracee, thread))
		recorder_observe(recorder, thread);
	recorder_interrupt(recorder, thread);
}

void sample_by_timer(const struct options *options, const struct tracee *tracee,
		     struct thread *thread, struct recorder *recorder)
{
	uint64_t random = options->seed;

	for (uint64_t samples = 0; samples < options->max_samples; samples++) {
		/* An uneven timer cannot fall into step with a loop of the program. */
		uint64_t wait = options->timer / 2 + random_below(&random, options->timer);

		if (!tracee_run_for(tracee, wait) || !thread_load(thread, tracee))
			break;
		take_sample(tracee, thread, recorder);
	}
}
