/* SPDX-License-Identifier: MIT */
/* Whether a recorded kernel, or a module of it, is the one that this machine runs. */
#include <endian.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/path.h"
#include "elf/build_id.h"
#include "find/kernel.h"

#define MAX_NOTE_BYTES 4096

/* Returns the size of the build-id among the notes in a file of /sys, or 0. */
static size_t read_id_note(const char *path, uint8_t build_id[UNWCORE_MAX_BUILD_ID])
{
	uint8_t bytes[MAX_NOTE_BYTES];
	int fd = uwc_open_regular(path);

	if (fd < 0)
		return 0;

	int64_t size = uwc_read_at(fd, bytes, sizeof(bytes), 0);
	struct uwc_cursor notes =
		uwc_cursor_over(bytes, UWC_MAX(size, 0), BYTE_ORDER == BIG_ENDIAN);

	close(fd);
	return uwc_build_id_in_notes(notes, sizeof(uint32_t), build_id, UNWCORE_MAX_BUILD_ID);
}

/* A module is recorded as "[snd_pcm]" or as ".../snd-pcm.ko.xz". */
size_t uwc_read_running_id(const struct unwcore_module_id *id,
			   uint8_t build_id[UNWCORE_MAX_BUILD_ID])
{
	const char *base = uwc_base_name(id->path);
	char name[NAME_MAX + 1], path[PATH_MAX];

	if (uwc_is_kernel_proper(id))
		return read_id_note("/sys/kernel/notes", build_id);
	base += base[0] == '[';
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(base, "]."), base);
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", name);
	return read_id_note(path, build_id);
}

bool uwc_is_running_kernel(const struct unwcore_module_id *id)
{
	uint8_t running[UNWCORE_MAX_BUILD_ID];
	size_t size = uwc_unpadded_id_size(id->build_id, id->build_id_size);
	struct timespec now, uptime;

	if (size)
		return uwc_read_running_id(id, running) == size &&
		       memcmp(running, id->build_id, size) == 0;
	/* Without an id, only a recording that this machine made since it booted. */
	return id->recording_end && clock_gettime(CLOCK_BOOTTIME, &uptime) == 0 &&
	       clock_gettime(CLOCK_REALTIME, &now) == 0 &&
	       id->recording_end >= uwc_nanoseconds(now) - uwc_nanoseconds(uptime);
}

size_t uwc_running_build_id(const struct uwc_finder *finder, const struct unwcore_module_id *id,
			    uint8_t *build_id)
{
	return !(finder->options->flags & UNWCORE_STORE_NO_HOST_FILES) && uwc_is_running_kernel(id)
		       ? uwc_read_running_id(id, build_id)
		       : 0;
}
