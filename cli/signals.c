/* SPDX-License-Identifier: MIT */
/* Signal handlers. */
#include "cli/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output.h"

#define PRODUCER_GRACE_SECONDS 3

/* A signal that the parent ignores, as nohup does, stays ignored. */
static void handle(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART }, before;

	if (!sigaction(number, NULL, &before) && before.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

static void die_of(int number)
{
	output_abandon();
	signal(number, SIG_DFL);
	raise(number);
}

static void on_bus_error(int number)
{
	static const char message[] =
		"unwcore: the recording or a debug file shrank or became unreadable while it was being read\n";

	(void)number;
	output_abandon();
	ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);

	(void)written;
	_exit(STATUS_FAILED);
}

static bool ends_program_by_default(int number)
{
	return number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH &&
	       number != SIGTSTP && number != SIGTTIN && number != SIGTTOU;
}

void signals_install(void)
{
	handle(SIGPIPE, SIG_IGN);
	handle(SIGXFSZ, SIG_IGN);
	handle(SIGBUS, on_bus_error);
	for (int number = 1; number <= SIGRTMAX; number++) {
		struct sigaction before;

		/* The handlers of a sanitizer or a preloaded profiler stay. */
		if (ends_program_by_default(number) && !sigaction(number, NULL, &before) &&
		    before.sa_handler == SIG_DFL)
			handle(number, die_of);
	}
}

static void on_end_of_grace(int number)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	(void)number;
	if (poll(&input, 1, 0) < 1 || !(input.revents & POLLHUP))
		die_of(SIGINT);
}

static void on_first_interrupt(int number)
{
	handle(number, die_of);
	handle(SIGALRM, on_end_of_grace);
	alarm(PRODUCER_GRACE_SECONDS);
}

void signals_wait_for_producer(void)
{
	struct stat status;

	if (!fstat(STDIN_FILENO, &status) && S_ISFIFO(status.st_mode))
		handle(SIGINT, on_first_interrupt);
}
