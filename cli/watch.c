/* SPDX-License-Identifier: MIT */
/* Compares the recording's size and date with those at the start. */
#include "cli/watch.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/errors.h"
#include "cli/open.h"
#include "replay/escape.h"

static const char *path;
static struct stat before;
static struct uwc_text prefix; /* made beforehand, since a signal handler cannot allocate */

static bool look(struct stat *status)
{
	return path && !stat_recording(path, status) && S_ISREG(status->st_mode);
}

void watch_begin(const char *recording)
{
	path = recording;
	if (!look(&before))
		before = (struct stat){ 0 };
	prefix.size = 0;
	uwc_text_string(&prefix, "unwcore: ");
	uwc_text_escaped(&prefix, watch_name());
	uwc_text_string(&prefix, ": ");
	must_allocate(!prefix.out_of_memory);
}

const char *watch_name(void)
{
	return recording_name(path);
}

/* Another file that takes the name, as the next perf record makes, leaves the open one intact. */
bool watch_has_changed(void)
{
	struct stat now;

	return look(&now) && now.st_dev == before.st_dev && now.st_ino == before.st_ino &&
	       (now.st_size != before.st_size || now.st_mtim.tv_sec != before.st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != before.st_mtim.tv_nsec);
}

void watch_report_lost_page(void)
{
	const char *cause = watch_has_changed() ? RECORDING_CHANGED "\n"
						: "the recording or a debug file shrank or became "
						  "unreadable while it was being read\n";
	bool is_written = write(STDERR_FILENO, prefix.bytes, prefix.size) >= 0 &&
			  write(STDERR_FILENO, cause, strlen(cause)) >= 0;

	(void)is_written;
}
