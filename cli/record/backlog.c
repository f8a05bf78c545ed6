/* SPDX-License-Identifier: MIT */
/* Two buffers that take turns, so that no byte is moved twice. */
#include "cli/record/backlog.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PIPE_BYTES (1 << 20)
#define SAMPLES_UP_TO (40 * MIB)
#define OTHER_RECORDS_UP_TO (48 * MIB)

/* At 999 Hz, one busy thread with a deep stack reaches these after 0.4, 1.4 and 11 seconds. */
static const struct {
	size_t below;
	size_t dump_limit;
} levels[] = { { 24 * MIB, SIZE_MAX }, { 32 * MIB, 8 * KIB }, { SAMPLES_UP_TO, KIB / 2 } };

static size_t waiting_bytes(const struct backlog *backlog)
{
	return backlog->newer.size + backlog->sending.size - backlog->sent;
}

int backlog_open(struct backlog *backlog)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) || fcntl(ends[1], F_SETFL, O_NONBLOCK))
		fail("cannot make a pipe: %s", strerror(errno));
	/* If this is refused, emptying the backlog merely takes more writes. */
	fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
	*backlog = (struct backlog){ .fd = ends[1] };
	/* Growing a buffer takes longer than the rings can wait. Untouched pages cost nothing. */
	must_allocate(uwc_text_room(&backlog->newer, OTHER_RECORDS_UP_TO + MIB) &&
		      uwc_text_room(&backlog->sending, OTHER_RECORDS_UP_TO + MIB));
	return ends[0];
}

static void swap_buffers(struct backlog *backlog)
{
	struct uwc_text emptied = backlog->sending;

	emptied.size = backlog->sent = 0;
	backlog->sending = backlog->newer;
	backlog->newer = emptied;
}

/* While the replay keeps reading, a write without a bound could outlast the rings. */
void backlog_send(struct backlog *backlog)
{
	must_allocate(!backlog->newer.out_of_memory);
	if (backlog_is_empty(backlog))
		return;
	if (backlog->sent == backlog->sending.size)
		swap_buffers(backlog);

	size_t size = UWC_MIN(backlog->sending.size - backlog->sent, PIPE_BYTES);
	ssize_t written = write(backlog->fd, backlog->sending.bytes + backlog->sent, size);

	/* Any other error means that the replay has ended, and it says why. */
	if (written >= 0 || errno != EAGAIN)
		backlog->sent += written < 0 ? size : (size_t)written;
}

bool backlog_is_empty(const struct backlog *backlog)
{
	return !waiting_bytes(backlog);
}

void backlog_close(struct backlog *backlog)
{
	close(backlog->fd);
	uwc_text_free(&backlog->newer);
	uwc_text_free(&backlog->sending);
	*backlog = (struct backlog){ .fd = -1 };
}

size_t backlog_dump_limit(const struct backlog *backlog)
{
	for (size_t i = 0; i < UWC_COUNT(levels); i++)
		if (waiting_bytes(backlog) < levels[i].below)
			return levels[i].dump_limit;
	return 0;
}

bool backlog_takes(const struct backlog *backlog, bool is_sample)
{
	return waiting_bytes(backlog) < (is_sample ? SAMPLES_UP_TO : OTHER_RECORDS_UP_TO);
}
