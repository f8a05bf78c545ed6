/* SPDX-License-Identifier: MIT */
/* Draws the progress bar, and the status of a recording. */
#include "cli/progress.h"

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "cli/clock.h"

#define FIRST_DELAY_NANOSECONDS 500000000
#define REDRAW_NANOSECONDS 100000000
#define BAR_WIDTH 30
#define LINE_WIDTH 72
#define STATUS_NANOSECONDS 500000000
#define STATUS_WIDTH 32
#define USUAL_COLUMNS 80

static int64_t next_drawing; /* 0 while disabled */
static atomic_bool is_shown;
static int64_t next_status; /* 0 while disabled */
static atomic_bool is_status_shown;

void progress_enable(void)
{
	if (isatty(STDERR_FILENO))
		next_drawing = monotonic_nanoseconds() + FIRST_DELAY_NANOSECONDS;
}

void progress_update(uint64_t samples, uint64_t bytes_read, uint64_t bytes_total)
{
	if (!next_drawing || monotonic_nanoseconds() < next_drawing)
		return;
	next_drawing = monotonic_nanoseconds() + REDRAW_NANOSECONDS;
	atomic_store(&is_shown, true);
	if (!bytes_total) {
		fprintf(stderr, "\r%" PRIu64 " MiB, %" PRIu64 " samples", bytes_read >> 20,
			samples);
		return;
	}

	double share = bytes_read < bytes_total ? (double)bytes_read / (double)bytes_total : 1;
	char bar[BAR_WIDTH + 1] = "";

	for (int i = 0; i < BAR_WIDTH; i++)
		bar[i] = i < share * BAR_WIDTH ? '#' : '-';
	fprintf(stderr, "\r[%s] %3.0f%%, %" PRIu64 " samples", bar, 100 * share, samples);
}

void progress_enable_for_recording(void)
{
	const char *terminal = getenv("TERM");

	if (isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb")))
		next_status = monotonic_nanoseconds() + STATUS_NANOSECONDS;
}

/*
 * False in a background job, while an editor or a prompt reads single keys and so draws the screen
 * itself, and after Ctrl-S, when a write would keep the recorder from its ring buffers.
 */
static bool is_terminal_free(void)
{
	struct pollfd terminal = { .fd = STDERR_FILENO, .events = POLLOUT };
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct termios modes;

	return (foreground <= 0 || foreground == getpgrp()) && !tcgetattr(STDERR_FILENO, &modes) &&
	       modes.c_lflag & ICANON && poll(&terminal, 1, 0) > 0;
}

/* At the right edge, and with the cursor put back, it spares what the program is writing. */
static void draw_status(const char *text)
{
	struct winsize window = { 0 };

	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);

	int columns = window.ws_col ? window.ws_col : USUAL_COLUMNS;

	if (columns > STATUS_WIDTH && is_terminal_free())
		fprintf(stderr, "\0337\033[%dG%*s\0338", columns - STATUS_WIDTH, STATUS_WIDTH,
			text);
}

void progress_show_recording(uint64_t samples, int64_t nanoseconds)
{
	int64_t seconds = nanoseconds / NANOSECONDS;
	char text[2 * STATUS_WIDTH];

	if (!next_status || monotonic_nanoseconds() < next_status)
		return;
	next_status = monotonic_nanoseconds() + STATUS_NANOSECONDS;
	snprintf(text, sizeof(text), "[%" PRIu64 " samples, %" PRId64 ":%02" PRId64 "]", samples,
		 seconds / 60, seconds % 60);
	atomic_store(&is_status_shown, true);
	draw_status(text);
}

void progress_clear(void)
{
	if (atomic_exchange(&is_status_shown, false))
		draw_status("");
	if (atomic_exchange(&is_shown, false))
		fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
}
