/* SPDX-License-Identifier: MIT */
/* Draws the progress bar. */
#include "cli/progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"

#define FIRST_DELAY_NANOSECONDS 500000000
#define REDRAW_NANOSECONDS 100000000
#define BAR_WIDTH 30
#define LINE_WIDTH 72

static int64_t next_drawing; /* 0 while disabled */
static atomic_bool is_shown;

int64_t monotonic_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return uwc_nanoseconds(now);
}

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

void progress_clear(void)
{
	if (atomic_exchange(&is_shown, false))
		fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
}
