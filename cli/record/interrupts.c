/* SPDX-License-Identifier: MIT */
/* Blocks the signals in all threads, and reads them from a signalfd. */
#include "cli/record/interrupts.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/errors.h"

#define GRACE_NANOSECONDS INT64_C(2000000000)

static bool is_ignored(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

/*
 * What the parent ignores, as nohup does, stays ignored. But a script's background job ignores
 * SIGINT too, and "kill -INT" is the usual way to end a recording there.
 */
void interrupts_begin(struct interrupts *interrupts)
{
	static const int passed_on[] = { SIGHUP, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	sigset_t taken;

	sigemptyset(&taken);
	sigaddset(&taken, SIGCHLD);
	sigaddset(&taken, SIGINT);
	for (size_t i = 0; i < UWC_COUNT(passed_on); i++)
		if (!is_ignored(passed_on[i]))
			sigaddset(&taken, passed_on[i]);
	sigprocmask(SIG_BLOCK, &taken, NULL);
	interrupts->ignored_sigint = is_ignored(SIGINT);
	interrupts->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (interrupts->fd < 0)
		fail("signalfd: %s", strerror(errno));
}

static bool is_past_grace(const struct interrupts *interrupts)
{
	return interrupts->requested_at &&
	       monotonic_nanoseconds() - interrupts->requested_at > GRACE_NANOSECONDS;
}

/* Java prints its threads on SIGQUIT, and goes on. */
static bool asks_for_end(int number, const struct program *program)
{
	return number == SIGINT || number == SIGTERM || number == SIGHUP ||
	       (number == SIGQUIT && !program_is_running(program));
}

/*
 * A key's signal goes to our whole process group. But a program such as `timeout` makes a group of
 * its own, which without the recorder would be the one in the foreground.
 */
static void pass_on(const struct program *program, int number, bool is_from_key)
{
	pid_t group = getpgid(program->pid);

	if (!is_from_key)
		kill(program->pid, number);
	else if (group != getpgrp())
		kill(group == program->pid ? -group : program->pid, number);
}

static void act_on(struct interrupts *interrupts, struct program *program, int number,
		   bool is_from_terminal)
{
	bool is_from_key = is_from_terminal && (number == SIGINT || number == SIGQUIT);

	if (number == SIGINT && interrupts->ignored_sigint) {
		if (is_from_terminal)
			return;
		number = SIGTERM;
	}
	if (program_is_running(program)) {
		pass_on(program, number, is_from_key);
	} else if (asks_for_end(number, program) && is_past_grace(interrupts)) {
		/* Only the output is left to wait for, and the user has asked again. */
		fail("interrupted before the output was complete");
	}
	if (asks_for_end(number, program) && !interrupts->requested_at)
		interrupts->requested_at = monotonic_nanoseconds();
}

void interrupts_handle(struct interrupts *interrupts, struct program *program)
{
	struct signalfd_siginfo signal;

	while (read(interrupts->fd, &signal, sizeof(signal)) == sizeof(signal))
		if (signal.ssi_signo != SIGCHLD)
			act_on(interrupts, program, (int)signal.ssi_signo,
			       signal.ssi_code == SI_KERNEL);
	program_check(program);
}

bool interrupts_end_recording(const struct interrupts *interrupts, const struct program *program)
{
	return program_is_running(program) ? is_past_grace(interrupts)
					   : interrupts->requested_at != 0;
}
